#include "algorithms/contraction/tiling.h"

#include <fmt/format.h>

namespace graph_tune {

namespace {

constexpr int kMostSections = 16;

// Whether a convolution or matmul can hold that many input channels side by side in a vector.
bool can_spread(int spread, const WorkloadStage& stage, const Target& target) {
  const Operand& weights = *stage.operand(1);
  const Shape& shape = weights.type.shape;
  const int64_t depth = shape[stage.as<op::Conv>() != nullptr ? 1 : shape.size() - 2];
  return weights.constant && target.lanes % spread == 0 && depth % spread == 0 &&
         (stage.block(0) == 0 || stage.block(0) >= spread);
}

bool fits_registers(const DotProduct& dot, int pixels, int vectors, const Target& target) {
  return pixels > 0 && vectors > 0 &&
         int64_t{pixels} * vectors + dot.registers(pixels, vectors) <= target.registers;
}

// Weights in blocks are a decoder's, whose single tokens do little but read them. Other weights keep their
// sections on every CPU: without them, MiniLM takes a fifth longer for 14 tokens on Zen 5.
bool are_sections_slower(const DotProduct& dot, const Target& target) {
  return dot.blocks.bits > 0 && !target.prefers_several_streams();
}

}  // namespace

Tiling::Tiling(const StageSchedule& schedule, DType data, const Target& target)
    : pixels(schedule[kPixels]),
      vectors(schedule[kVectors]),
      spread(std::max(schedule[kSpread], 1)),
      dot(find_dot_product(schedule, data, target).value()),
      narrow(schedule.has(kNarrow) && schedule[kNarrow] != 0),
      sections(schedule.has(kSections) ? schedule[kSections] : 0),
      unroll(schedule[kUnroll]),
      prefetch(schedule[kPrefetch]),
      pixel_block(schedule[kPixelBlock]),
      channel_block(schedule[kPanelBlock]),
      looks_at_input((schedule[kLookahead] & kLookAtInput) != 0),
      fetches_next_block((schedule[kLookahead] & kLookAtNextBlock) != 0) {}

DType Tiling::packed_type(DType weights) const {
  return narrow || dot.widening == DotProduct::Widening::kWhenRead ? weights : dot.weights;
}

Tiling Tiling::unblocked() const {
  Tiling whole = *this;
  whole.pixel_block = whole.channel_block = 0;
  return whole;
}

std::string why_illegal_tiling(const WorkloadStage& stage, const StageSchedule& schedule,
                               const Target& target) {
  const DType data = stage.input_type(0).dtype;
  if (!find_dot_product(schedule, data, target)) return "no dot product has these values of dot and paired";
  const Tiling s(schedule, data, target);
  if (!fits_registers(s.dot, s.pixels, s.vectors, target)) {
    return fmt::format("a tile of {} pixels and {} vectors does not fit {} registers", s.pixels, s.vectors,
                       target.registers);
  }
  if (s.unroll < 1 || s.unroll > 16 || s.prefetch > kMostPrefetch)
    return fmt::format("unroll must be 1 to 16, and prefetch at most {}", kMostPrefetch);
  if (s.unroll % s.dot.granule != 0)
    return fmt::format("this dot product needs an unroll that is a multiple of {}", s.dot.granule);
  if (s.sections > 0 && (stage.as<op::MatMul>() == nullptr || !stage.operand(1)->constant || s.spread > 1))
    return "sections are for a matmul of constant weights, without a spread";
  if (s.sections > kMostSections || s.sections % s.vectors != 0)
    return fmt::format("sections must be a multiple of vectors, and at most {}", kMostSections);
  if (s.spread == 1) return "";
  if (!s.dot.spreads || !can_spread(s.spread, stage, target))
    return fmt::format("this step cannot spread {} input channels", s.spread);
  const auto* conv = stage.as<op::Conv>();
  const int64_t channels = conv != nullptr ? stage.type().shape[1] / conv->groups : stage.type().shape.back();
  return channels * s.spread > int64_t{s.vectors} * target.lanes
             ? "with a spread, the tile must hold all output channels"
             : "";
}

void add_register_tiles(std::vector<StageSchedule>& seeds, StageSchedule seed, int64_t line,
                        const WorkloadStage& stage, const StageFacts& facts, const Target& target) {
  const DotProduct dot = find_dot_product(seed, facts.input_type, target).value();
  constexpr double kLeastBytesInSections = 1 << 16;
  const bool may_wait_for_weights = stage.as<op::MatMul>() != nullptr && facts.packed &&
                                    facts.weight_bytes >= kLeastBytesInSections &&
                                    facts.channels >= 8 * target.lanes && (facts.pixels_vary || line <= 3);
  const auto add = [&](int64_t vectors, int spread) {
    seed[kVectors] = static_cast<int>(vectors);
    seed[kSpread] = spread;
    // Without pairs, tiles of 1, 2 and 4 vectors can share their weights, and so can those of 3 and 6.
    if (may_wait_for_weights && seed.has(kSections))
      seed[kSections] = spread > 0 ? 0 : 4 % vectors == 0 ? 4 : vectors == 3 ? 6 : seed[kVectors];
    int pixels = 14;  // more only cost compile time
    if (dot.blocks.bits > 0) pixels = 8;
    while (pixels > 0 && !fits_registers(dot, pixels, seed[kVectors], target)) --pixels;
    // Smaller tiles of pairs wait for their loads.
    if (pixels == 0 || (seed[kPaired] > 0 && (vectors < 2 || pixels < 4))) return;
    const StageSchedule tile = seed.with(kPixels, even_width(line, pixels));
    add_seed(seeds, tile);
    // Sections that slow the reading may still win, since they let each size of request have its own tile.
    if (are_sections_slower(dot, target)) add_seed(seeds, tile.with(kSections, 0));
  };
  const int64_t channels = std::max<int64_t>(1, facts.channels);
  const int64_t most = line <= 3 ? 8 : target.registers / 8 + 2;
  for (int64_t vectors = 1; vectors <= std::min(most, ceil_div(channels, target.lanes)); ++vectors)
    add(vectors, 0);
  // A spread pays where it fills idle lanes, or where one vector would need a load for every multiply-add.
  if (!dot.spreads || facts.input_across || (channels % target.lanes == 0 && channels > target.lanes)) return;
  for (int spread = 2; ceil_div(channels * spread, target.lanes) <= most && can_spread(spread, stage, target);
       spread *= 2)
    add(ceil_div(channels * spread, target.lanes), spread);
}

bool may_pair(int64_t depth, int64_t channels, const Target& target) {
  // Fewer channels do not repay the packing of the pixels.
  return target.has_separate_adders() && depth >= 24 && channels >= 32;
}

double packing_cycles(const TaskShare& task, const Tiling& s) {
  return s.dot.paired > 0 ? 8 + 2.3 * real(task.vectors(task.facts.depth)) : 0;
}

std::vector<KnobValues> inner_loop_knobs(const StageSchedule& seed, const StageFacts& facts) {
  const bool loops = facts.depth > 4;
  // A short request may be one or two tiles, which must then prefetch the whole of the next panel. A tile
  // reads one section for each of its vectors, and four of those keep memory busy without that.
  const bool may_be_short = facts.pixels_vary && seed.has(kSections) && seed[kSections] > 0;
  const int most = may_be_short && seed[kVectors] < 4 ? kMostPrefetch : kUsualPrefetch;
  return {{&kUnroll, seed[kUnroll] == 1  ? std::vector{1}
                     : seed[kPaired] > 0 ? std::vector{4, 8}
                     : loops             ? std::vector{2, 4}
                                         : std::vector{4}},
          {&kPrefetch,
           loops && facts.packed && facts.weight_bytes > 8192 ? std::vector{0, 1, 2, most} : std::vector{0}}};
}

double line_cycles(const TaskShare& task, const Tiling& s, double pixels, double steps, double finish,
                   double data_bytes) {
  const double tiles = std::ceil(pixels / s.pixels);
  const double rows = pixels / tiles;
  const int spread = s.spread;
  const DotProduct& dot = s.dot;
  const bool widens_weights = s.narrow || dot.widening == DotProduct::Widening::kWhenRead;
  const bool widens_data = !dot.sums_floats() && data_bytes < static_cast<double>(size_of(dot.data));
  const auto panel = [&](double vectors) {
    const double weight_loads = vectors * (task.facts.weights_across ? 4 + rows : 1);
    const double prefetches = s.prefetch + (s.fetches_next_block ? 0.3 : 0);
    const double loads = rows * (dot.depth > 1 && task.facts.input_across ? 2 * dot.depth : 1) +
                         weight_loads + prefetches / s.unroll;
    const double conversions = (widens_weights ? 2 * vectors : 0) + (widens_data ? 2 * rows : 0);
    const double arithmetic = rows * vectors * dot.instructions + conversions;
    const double issued = (arithmetic + loads + 3.0 / s.unroll) / (dot.instructions > 1 ? 5 : 4.2);
    const double step =
        vectors * dot.unpacking / 2 +
        (dot.cycles != nullptr
             ? dot.cycles(rows, vectors, loads)
             : std::max({(rows * vectors * dot.multiplications + conversions / 2) / 2, arithmetic / 3.3,
                         loads / 1.8, issued, dot.instructions > 1 ? 1 : 4.4})) +
        0.015 * loads + 0.1 / s.unroll;
    double results = vectors;
    double additions = 0;  // of neighbouring lanes
    for (int left = spread; left > 1; left /= 2) {
      results = std::ceil(results / 2);
      additions += results;
    }
    return tiles * (steps / (spread * dot.depth) * step + 12 +
                    rows * (results * (finish + dot.finish_cycles) + 2.5 * additions));
  };
  const int64_t vectors = task.vectors(task.facts.channels * spread);
  const int64_t rest = vectors % s.vectors;
  return real(vectors / s.vectors) * panel(s.vectors) + (rest > 0 ? panel(real(rest)) : 0);
}

double weight_bytes(const StageFacts& facts, const Tiling& s) {
  return static_cast<double>(size_of(facts.packed ? s.packed_type(facts.weights_type) : facts.weights_type)) *
         s.dot.rows / s.dot.depth;
}

double exposed_wait(const TaskShare& task, const Tiling& s, double share) {
  return task.input_in_cache || s.looks_at_input ? share : 1.05 * share;
}

double with_cold_weights(const TaskShare& task, const Tiling& s, double compute, double bytes,
                         double tiles_a_chunk, double chunks) {
  if (!task.facts.packed) return compute + 0.3 * bytes / task.rates.l3;
  const double turn_lines =
      real(s.unroll) * s.vectors * task.target.lanes * s.dot.depth * weight_bytes(task.facts, s) / 64;
  // A tile of one row prefetches all of its own weights. Others prefetch the next panel, as far as `prefetch`
  // says.
  const bool is_lone_row = tiles_a_chunk * s.pixels <= 1;
  const double covered = is_lone_row && s.prefetch > 0
                             ? 1
                             : std::min(1.0, s.prefetch * std::max(tiles_a_chunk, 1.0) / turn_lines);
  // Four streams are about 1.5 times as fast as one on Zen 3, and about 0.85 times on Zen 5.
  const double streams = s.sections > 0 ? std::min(s.vectors, tiles_a_chunk * chunks <= 1 ? 4 : 2) : 1;
  // Cores that fetch different weights get in each other's way.
  const double rate = task.rates.memory *
                      std::pow(streams, are_sections_slower(s.dot, task.target) ? -0.1 : 0.3) /
                      std::pow(real(std::min<int64_t>(task.channel_splits, 16)), 0.4);
  // The weights arrive while the first chunk is computed.
  return overlapped(compute / chunks, bytes / rate, 0.75 - 0.55 * covered) + compute * (1 - 1 / chunks);
}

}  // namespace graph_tune
