#include "algorithms/shared/tiling.h"

#include <fmt/format.h>

namespace graph_tune {

namespace {

// Whether a convolution or matmul can hold that many input channels side by side in a vector.
bool can_spread(int spread, const WorkloadStage& stage, const Target& target) {
  const Operand& weights = *stage.operand(1);
  const Shape& shape = weights.type.shape;
  const int64_t depth = shape[stage.as<op::Conv>() != nullptr ? 1 : shape.size() - 2];
  return weights.constant && target.lanes % spread == 0 && depth % spread == 0 &&
         (stage.block(0) == 0 || stage.block(0) >= spread);
}

}  // namespace

Tiling::Tiling(const StageSchedule& schedule)
    : pixels(schedule[kPixels]),
      vectors(schedule[kVectors]),
      spread(std::max(schedule[kSpread], 1)),
      unroll(schedule[kUnroll]),
      prefetch(schedule[kPrefetch]),
      pixel_block(schedule[kPixelBlock]),
      channel_block(schedule[kPanelBlock]),
      looks_at_input((schedule[kLookahead] & kLookAtInput) != 0),
      fetches_next_block((schedule[kLookahead] & kLookAtNextBlock) != 0) {}

std::string why_illegal_tiling(const WorkloadStage& stage, const StageSchedule& schedule,
                               const Target& target) {
  const Tiling s(schedule);
  if (!fits_registers(s.pixels, s.vectors, target)) {
    return fmt::format("a tile of {} pixels and {} vectors does not fit {} registers", s.pixels, s.vectors,
                       target.registers);
  }
  if (s.unroll < 1 || s.unroll > 16 || s.prefetch > 8)
    return "unroll must be 1 to 16, and prefetch at most 8";
  if (s.spread == 1) return "";
  if (!can_spread(s.spread, stage, target))
    return fmt::format("this step cannot spread {} input channels", s.spread);
  const auto* conv = stage.as<op::Conv>();
  const int64_t channels = conv != nullptr ? stage.type().shape[1] / conv->groups : stage.type().shape.back();
  return channels * s.spread > int64_t{s.vectors} * target.lanes
             ? "with a spread, the tile must hold all output channels"
             : "";
}

void add_register_tiles(std::vector<StageSchedule>& seeds, StageSchedule seed, int64_t line,
                        const WorkloadStage& stage, const StageFacts& facts, const Target& target) {
  const auto add = [&](int64_t vectors, int spread) {
    seed[kVectors] = static_cast<int>(vectors);
    seed[kSpread] = spread;
    int pixels = 14;  // more only cost compile time
    while (!fits_registers(pixels, seed[kVectors], target)) --pixels;
    add_seed(seeds, seed.with(kPixels, even_width(line, pixels)));
  };
  const int64_t channels = std::max<int64_t>(1, facts.channels);
  const int64_t most = line <= 3 ? 8 : target.registers / 8 + 2;
  for (int64_t vectors = 1; vectors <= std::min(most, ceil_div(channels, target.lanes)); ++vectors)
    add(vectors, 0);
  // A spread pays where it fills idle lanes, or where one vector would need a load for every multiply-add.
  if (facts.input_across || (channels % target.lanes == 0 && channels > target.lanes)) return;
  for (int spread = 2; ceil_div(channels * spread, target.lanes) <= most && can_spread(spread, stage, target);
       spread *= 2)
    add(ceil_div(channels * spread, target.lanes), spread);
}

std::vector<KnobValues> inner_loop_knobs(const StageFacts& facts) {
  const bool loops = facts.depth > 4;
  return {{&kUnroll, loops ? std::vector{2, 4} : std::vector{4}},
          {&kPrefetch,
           loops && facts.packed && facts.weight_bytes > 8192 ? std::vector{0, 1, 2, 4} : std::vector{0}}};
}

double line_cycles(const TaskShare& task, const Tiling& s, double pixels, double steps, double finish) {
  const double tiles = std::ceil(pixels / s.pixels);
  const double rows = pixels / tiles;
  const int spread = s.spread;
  const auto panel = [&](double vectors) {
    const double weight_loads = vectors * (task.facts.weights_across ? 1.5 * task.target.lanes : 1);
    const double prefetches = s.prefetch + (s.fetches_next_block ? 0.3 : 0);
    const double loads = rows + weight_loads + prefetches / s.unroll;
    const double issued = (rows * vectors + loads + 3.0 / s.unroll) / 4.2;
    const double step =
        std::max({rows * vectors / 2, loads / 1.8, issued, 4.4}) + 0.015 * loads + 0.1 / s.unroll;
    double results = vectors;
    double additions = 0;  // of neighbouring lanes
    for (int left = spread; left > 1; left /= 2) {
      results = std::ceil(results / 2);
      additions += results;
    }
    return tiles * (steps / spread * step + 12 + rows * (results * finish + 2.5 * additions));
  };
  const int64_t vectors = task.vectors(task.facts.channels * spread);
  const int64_t rest = vectors % s.vectors;
  return real(vectors / s.vectors) * panel(s.vectors) + (rest > 0 ? panel(real(rest)) : 0);
}

double exposed_wait(const TaskShare& task, const Tiling& s, double share) {
  return task.input_in_cache || s.looks_at_input ? share : 1.05 * share;
}

double with_cold_weights(const TaskShare& task, const Tiling& s, double compute, double bytes,
                         double tiles_a_chunk) {
  if (!task.facts.packed) return compute + 0.3 * bytes / task.rates.l3;
  const double turn_lines = real(s.unroll) * s.vectors * task.target.lanes / 16;
  const double covered = std::min(1.0, s.prefetch * tiles_a_chunk / turn_lines);
  // Cores that fetch different weights get in each other's way.
  const double rate = task.rates.memory / std::pow(real(std::min<int64_t>(task.channel_splits, 16)), 0.4);
  return overlapped(compute, bytes / rate, 0.75 - 0.55 * covered);
}

}  // namespace graph_tune
