// The cycles of one task: its register tiles, and what its blocking makes it read again.
#include "algorithms/direct/direct.h"

namespace graph_tune::direct {

double cycles(const TaskShare& task) {
  const StageFacts& facts = task.facts;
  const Tiling s(task.schedule, facts.input_type, task.target);
  const bool by_rows = facts.goes_by_rows() && s.dot.paired == 0;
  const int64_t all_panels = ceil_div(task.vectors(facts.channels), s.vectors);
  const double share = task.channel_share(facts.groups > 1 ? facts.groups : all_panels);
  const double pixels = real(facts.pixels()) * task.pixel_share;
  // One call covers an image's rows, or pixels for as long as the weights stay the same.
  const bool per_image = facts.windowed || !facts.packed || facts.input_block > 0 || facts.result_block > 0;
  const double calls =
      std::max(task.strips, per_image ? std::ceil(real(facts.images) * task.pixel_share) : 1);
  const double call_pixels = std::max(1.0, pixels / calls);
  const double line = by_rows ? real(facts.width) : call_pixels;
  const double steps = real(facts.depth) * facts.taps;
  const double loops = facts.depth > 4 ? facts.taps * (3 + (facts.input_block > 0 && s.dot.paired == 0
                                                                ? 0.6 * real(facts.depth) / facts.input_block
                                                                : 0))
                                       : 0;
  const double finish = 0.6 * task.finish_cycles() + loops / (s.pixels * s.vectors);
  double cycles = pixels / line * real(facts.groups) * share *
                  line_cycles(task, s, line, steps, finish, facts.input_element_bytes);
  cycles += pixels * packing_cycles(task, s);
  const bool rounds = rounds_data(facts.input_type, s.dot);
  if (rounds) cycles += pixels * (20 + 5 * real(task.vectors(facts.depth)));
  if (facts.input_across && facts.depth > 8) cycles *= 1.12;

  const double unit = by_rows ? line : s.pixels;
  const double chunks = s.pixel_block > 0 ? std::ceil(call_pixels / unit / s.pixel_block) : 1;
  const double chunk_pixels = call_pixels / chunks;
  const double panels = real(all_panels) * (facts.groups > 1 ? 1 : share);
  const double blocks = s.channel_block > 0 ? std::ceil(panels / s.channel_block) : 1;
  const double weights = real(facts.groups * facts.channels) * steps * weight_bytes(facts, s) * share;
  const double panel_bytes = steps * s.vectors * task.target.lanes * weight_bytes(facts, s) / s.spread;
  const double input = facts.input_bytes * task.pixel_share * (facts.groups > 1 ? share : 1) *
                       (rounds ? static_cast<double>(size_of(s.dot.data)) / 4 : 1);
  const double chunk_input = input / calls / chunks;
  const double chunk_result = facts.result_bytes * task.pixel_share * share / calls / chunks / blocks;
  const double tiles = chunk_pixels / s.pixels;
  cycles += task.reread(weights * (calls * chunks - 1), weights / blocks + chunk_input + chunk_result);
  cycles += task.reread(weights * calls * chunks * std::max(0.0, tiles - 1),
                        panel_bytes * (s.prefetch > 0 ? 2 : 1.3));
  cycles += task.reread(input * (panels - blocks), chunk_input / real(facts.groups) + panel_bytes * 2);
  cycles += task.reread(input * (blocks - 1), input / calls + weights / blocks);
  // A channels-last result is written a panel's width at a time; no prefetcher follows that for long.
  if (facts.result_block == 0 && panels > 1)
    cycles += 0.5 * task.reread(chunk_result * calls * chunks * blocks, chunk_result);
  // Each narrow group visits every cache line of the chunk that it shares with others.
  if (facts.groups > 1 && facts.input_block == 0) {
    const double visits =
        std::max(1.0, 64 / facts.input_element_bytes / real(std::max<int64_t>(1, facts.depth)));
    cycles +=
        2 * visits * task.reread(input + chunk_result * calls * chunks * blocks, chunk_input + chunk_result);
  }
  cycles += calls * (blocks * kCallCycles + chunks * panels * 25);
  // Fetching the next chunk hides part of the wait, while the cache has room for two.
  const bool fetches =
      s.fetches_next_block && facts.waits_for_input() && chunk_input < 0.25 * real(task.target.l2_bytes);
  const double exposed = 0.3 - (fetches ? 0.1 * (chunks - 1) / chunks : 0);
  cycles =
      overlapped(cycles, task.streaming(facts.groups > 1 ? share : 1, share), exposed_wait(task, s, exposed));
  return with_cold_weights(task, s, cycles, weights, tiles, calls * chunks);
}

}  // namespace graph_tune::direct
