#include "algorithms/contraction/tiling.h"
#include "algorithms/contraction/kernel.h"
#include "algorithms/contraction/pairs.h"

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

bool fits_registers(const Tiling& s, Target target) {
  if (s.paired)  // the weights of two input channels, and two factors
    return s.pixels > 0 && s.vectors > 0 && (int64_t{s.pixels} + 2) * s.vectors + 2 <= target.registers;
  // Without an instruction that multiplies and adds, a product takes a register, and that of bytes a constant
  // too.
  if (s.dot == 1 || target.dot_products.empty())
    target.registers -= std::min(s.dot, 1) + (s.dot == 4 && s.vectors > 1 ? 1 : 0);
  return graph_tune::fits_registers(s.pixels, s.vectors, target);
}

// Vector instructions for one multiplication and addition: all, and those that multiply.
std::pair<double, double> instructions_of(int dot, const Target& target) {
  if (dot == 1) return {2, 2};
  if (dot == 0 || (!target.dot_products.empty() && (dot == 4 || target.is_x86()))) return {1, 1};
  return dot == 2 && target.is_x86() ? std::pair(2, 1) : std::pair(3, 2);
}

}  // namespace

Tiling::Tiling(const StageSchedule& schedule)
    : pixels(schedule[kPixels]),
      vectors(schedule[kVectors]),
      spread(std::max(schedule[kSpread], 1)),
      dot(schedule[kDot]),
      narrow(schedule.has(kNarrow) && schedule[kNarrow] != 0),
      paired(schedule[kPaired] != 0),
      unroll(schedule[kUnroll]),
      prefetch(schedule[kPrefetch]),
      pixel_block(schedule[kPixelBlock]),
      channel_block(schedule[kPanelBlock]),
      looks_at_input((schedule[kLookahead] & kLookAtInput) != 0),
      fetches_next_block((schedule[kLookahead] & kLookAtNextBlock) != 0) {}

DType Tiling::packed_type(DType weights) const { return narrow || dot == 1 ? weights : factor_type(dot); }

Tiling Tiling::unblocked() const {
  Tiling whole = *this;
  whole.pixel_block = whole.channel_block = 0;
  return whole;
}

bool flips_sign(int dot, DType data, const Target& target) {
  return dot == 4 && data != (target.is_x86() ? DType::kUint8 : DType::kInt8);
}

std::string why_illegal_tiling(const WorkloadStage& stage, const StageSchedule& schedule,
                               const Target& target) {
  const Tiling s(schedule);
  if (!fits_registers(s, target)) {
    return fmt::format("a tile of {} pixels and {} vectors does not fit {} registers", s.pixels, s.vectors,
                       target.registers);
  }
  if (s.unroll < 1 || s.unroll > 16 || s.prefetch > 8)
    return "unroll must be 1 to 16, and prefetch at most 8";
  if (s.paired &&
      (schedule[kPaired] > 1 || s.dot > 0 || s.narrow || s.spread > 1 || s.unroll % kPairedStep != 0))
    return "pairs are of floats, without a spread, and need an unroll that is a multiple of 4";
  if (s.spread == 1) return "";
  if (s.dot > 0 || !can_spread(s.spread, stage, target))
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
    while (pixels > 0 && !fits_registers(Tiling(seed.with(kPixels, pixels)), target)) --pixels;
    // Smaller tiles of pairs wait for their loads.
    if (seed[kPaired] > 0 && (vectors < 2 || pixels < 4)) return;
    add_seed(seeds, seed.with(kPixels, even_width(line, pixels)));
  };
  const int64_t channels = std::max<int64_t>(1, facts.channels);
  const int64_t most = line <= 3 ? 8 : target.registers / 8 + 2;
  for (int64_t vectors = 1; vectors <= std::min(most, ceil_div(channels, target.lanes)); ++vectors)
    add(vectors, 0);
  // A spread pays where it fills idle lanes, or where one vector would need a load for every multiply-add.
  if (seed[kDot] > 0 || seed[kPaired] > 0 || facts.input_across ||
      (channels % target.lanes == 0 && channels > target.lanes))
    return;
  for (int spread = 2; ceil_div(channels * spread, target.lanes) <= most && can_spread(spread, stage, target);
       spread *= 2)
    add(ceil_div(channels * spread, target.lanes), spread);
}

bool may_pair(int64_t depth, int64_t channels, const Target& target) {
  // Fewer channels do not repay the packing of the pixels.
  return target.has_separate_adders() && depth >= 24 && channels >= 32;
}

double packing_cycles(const TaskShare& task, const Tiling& s) {
  return s.paired ? 8 + 2.3 * real(task.vectors(task.facts.depth)) : 0;
}

std::vector<KnobValues> inner_loop_knobs(const StageSchedule& seed, const StageFacts& facts) {
  const bool loops = facts.depth > 4;
  return {{&kUnroll, seed[kPaired] > 0 ? std::vector{4, 8}
                     : loops           ? std::vector{2, 4}
                                       : std::vector{4}},
          {&kPrefetch,
           loops && facts.packed && facts.weight_bytes > 8192 ? std::vector{0, 1, 2, 4} : std::vector{0}}};
}

double line_cycles(const TaskShare& task, const Tiling& s, double pixels, double steps, double finish,
                   double data_bytes) {
  const double tiles = std::ceil(pixels / s.pixels);
  const double rows = pixels / tiles;
  const int spread = s.spread;
  const double instructions = instructions_of(s.dot, task.target).first;
  const double multiplications = instructions_of(s.dot, task.target).second;
  const bool widens_data = s.dot > 0 && data_bytes * s.dot < 4;
  const auto panel = [&](double vectors) {
    const double weight_loads = vectors * (task.facts.weights_across ? 4 + rows : 1);
    const double prefetches = s.prefetch + (s.fetches_next_block ? 0.3 : 0);
    const double loads =
        rows * (s.dot > 1 && task.facts.input_across ? 2 * s.dot : 1) + weight_loads + prefetches / s.unroll;
    const double conversions = (s.narrow || s.dot == 1 ? 2 * vectors : 0) + (widens_data ? 2 * rows : 0);
    const double arithmetic = rows * vectors * instructions + conversions;
    const double issued = (arithmetic + loads + 3.0 / s.unroll) / (instructions > 1 ? 5 : 4.2);
    const double of_pairs = std::max({0.395 * rows * vectors, loads / 1.85, 3.3});
    const double step =
        (s.paired ? of_pairs
                  : std::max({(rows * vectors * multiplications + conversions / 2) / 2, arithmetic / 3.3,
                              loads / 1.8, issued, instructions > 1 ? 1 : 4.4})) +
        0.015 * loads + 0.1 / s.unroll;
    double results = vectors;
    double additions = 0;  // of neighbouring lanes
    for (int left = spread; left > 1; left /= 2) {
      results = std::ceil(results / 2);
      additions += results;
    }
    return tiles * (steps / std::max(spread, s.dot) * step + 12 +
                    rows * (results * (finish + (s.paired ? 1.2 : 0)) + 2.5 * additions));
  };
  const int64_t vectors = task.vectors(task.facts.channels * spread);
  const int64_t rest = vectors % s.vectors;
  return real(vectors / s.vectors) * panel(s.vectors) + (rest > 0 ? panel(real(rest)) : 0);
}

double weight_bytes(const StageFacts& facts, const Tiling& s) {
  return static_cast<double>(size_of(facts.packed ? s.packed_type(facts.weights_type) : facts.weights_type));
}

double exposed_wait(const TaskShare& task, const Tiling& s, double share) {
  return task.input_in_cache || s.looks_at_input ? share : 1.05 * share;
}

double with_cold_weights(const TaskShare& task, const Tiling& s, double compute, double bytes,
                         double tiles_a_chunk) {
  if (!task.facts.packed) return compute + 0.3 * bytes / task.rates.l3;
  const double turn_lines =
      real(s.unroll) * s.vectors * task.target.lanes * std::max(s.dot, 1) * weight_bytes(task.facts, s) / 64;
  // A lone tile reads its weights in one stream, which the hardware follows.
  const double covered =
      tiles_a_chunk <= 1 && s.prefetch > 0 ? 1 : std::min(1.0, s.prefetch * tiles_a_chunk / turn_lines);
  // Cores that fetch different weights get in each other's way.
  const double rate = task.rates.memory / std::pow(real(std::min<int64_t>(task.channel_splits, 16)), 0.4);
  return overlapped(compute, bytes / rate, 0.75 - 0.55 * covered);
}

}  // namespace graph_tune
