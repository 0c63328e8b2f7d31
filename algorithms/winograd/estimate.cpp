// The cycles of one task: the transforms, the products, and the traffic between them.
#include "algorithms/winograd/matrices.h"
#include "algorithms/winograd/winograd.h"

namespace graph_tune::winograd {

namespace {

double tile_cycles(const TaskShare& task) {
  const Tiling s(task.schedule, task.facts.input_type, task.target);
  const StageFacts& facts = task.facts;
  const int tile_h = task.schedule[kTileHeight];
  const int tile_w = task.schedule[kTileWidth];
  const auto element_bytes = static_cast<double>(size_of(s.dot.data));
  const bool in_words = !s.dot.sums_floats();
  const double down = real(winograd_positions(tile_h, facts.window[1]));
  const double across = real(winograd_positions(tile_w, facts.window[2]));
  const double positions = down * across;
  const double strip_rows = real(facts.images * facts.rows) * task.pixel_share / task.strips;
  const double tile_rows = task.input_in_cache || task.result_in_cache
                               ? task.strips * std::ceil(strip_rows / tile_h)
                               : real(facts.images * ceil_div(facts.rows, tile_h)) * task.pixel_share;
  const double tiles = std::ceil(tile_rows * real(ceil_div(facts.width, tile_w)));
  const double blocks =
      task.strips * (s.pixel_block > 0 ? std::ceil(tiles / task.strips / (s.pixel_block * s.pixels)) : 1);
  const double block = std::max(1.0, tiles / blocks);
  const int64_t panels = ceil_div(task.vectors(facts.channels), s.vectors);
  const int64_t channel_blocks = s.channel_block > 0 ? ceil_div(panels, s.channel_block) : 1;
  const double share = task.channel_share(channel_blocks);
  const double own_blocks = share * real(channel_blocks);

  const double out_vectors = real(task.vectors(facts.channels)) * share;
  double cycles =
      blocks * positions *
      (share * line_cycles(task, s, block, real(facts.depth), in_words ? 1.2 : 0.6, element_bytes) +
       25 * share * real(panels));
  cycles += tiles * positions * packing_cycles(task, s);
  if (in_words || facts.input_element_bytes < sizeof(float))
    cycles += tiles * real(task.vectors(facts.depth)) * positions * (in_words ? 1.5 : 0.6);
  cycles += tiles * real(task.vectors(facts.depth)) *
            (positions * (facts.input_across           ? 9
                          : facts.window[2].stride > 1 ? 4.2
                                                       : 3.2) +
             30);
  cycles += tiles * out_vectors * (positions * 2.2 + tile_h * tile_w * 0.7 * task.finish_cycles() + 30);
  cycles += own_blocks * (tiles * 25 + blocks * 2 * kCallCycles);

  const double weights = positions * real(facts.depth) * out_vectors * task.target.lanes * element_bytes;
  const double transformed = positions * block * real(facts.depth) * element_bytes;
  const double products = positions * block * out_vectors * task.target.lanes * sizeof(float) / own_blocks;
  const double pass = transformed + products + weights / own_blocks;
  cycles += task.reread(weights * (blocks - 1), weights + transformed + products);
  cycles += task.reread(transformed * blocks * (own_blocks + 1), pass);
  cycles += task.reread(products * blocks * own_blocks * 3, pass);
  // The transforms scatter over all positions, which no prefetcher follows once they are out of the cache.
  const double overflow = std::clamp((transformed + products) / real(task.target.l2_bytes) - 0.6, 0.0, 12.0);
  cycles += 0.035 * std::sqrt(overflow) * (1 + overflow / 6) * blocks * (transformed + products * own_blocks);
  const bool fetches = s.fetches_next_block && blocks > 1 && overflow < 0.5;
  cycles = overlapped(cycles, task.streaming(1, share), exposed_wait(task, s, fetches ? 0.5 : 0.7));
  return with_cold_weights(task, s, cycles, weights, std::ceil(block / s.pixels));
}

double folded_cycles(const TaskShare& task) {
  StageFacts facts = task.facts;
  const double share = task.pixel_share / real(task.channel_splits);
  const double copying = 4 * facts.input_bytes / facts.input_element_bytes / real(facts.depth) * share;
  for (WindowAxis& axis : facts.window) {
    facts.depth *= axis.stride;
    axis = folded_axis(axis);
  }
  facts.input_across = false;
  StageSchedule schedule = task.schedule;
  const int64_t tiles = std::max(kFoldedTilesAtATime, ceil_div(facts.width, schedule[kTileWidth]));
  const auto row = static_cast<int>(ceil_div(tiles, schedule[kPixels]));
  schedule[kPixelBlock] = schedule[kPixelBlock] > 0 ? std::min(schedule[kPixelBlock], row) : row;
  return copying + tile_cycles({facts, schedule, task.target, task.rates, share, 1, task.strips,
                                task.input_in_cache, task.result_in_cache});
}

}  // namespace

double cycles(const TaskShare& task) {
  if (folds_phases(task.facts.window, task.facts.input)) return folded_cycles(task);
  if (task.facts.window[0].size == 1) return tile_cycles(task);
  StageFacts facts = task.facts;
  facts.depth *= facts.window[0].size;
  return tile_cycles({facts, task.schedule, task.target, task.rates, task.pixel_share, task.channel_splits,
                      task.strips, task.input_in_cache, task.result_in_cache});
}

}  // namespace graph_tune::winograd
