// The descriptor: what it computes, and with which schedules.
#include <fmt/format.h>

#include "algorithms/direct/direct.h"
#include "graph/exact_sums.h"

namespace graph_tune::direct {

const Algorithm& algorithm();

namespace {

bool computes(const WorkloadStage& stage) {
  if (stage.as<op::MatMul>() != nullptr) return !stage.has_blocks();
  const auto* conv = stage.as<op::Conv>();
  if (conv == nullptr || stage.operand(1) == nullptr || stage.block(1) > 0) return false;
  const Operand& weights = *stage.operand(1);
  const int64_t depth = weights.type.shape[1];
  const int64_t channels = stage.type().shape[1] / conv->groups;
  // A group of one channel would leave all lanes but one idle.
  if (weights.constant && !conv->transposed && depth == 1 && channels == 1) return false;
  const auto holds_groups = [&](int block, int64_t group) {
    return block == 0 || conv->groups == 1 || group % block == 0;
  };
  for (int input = 2; input < std::ssize(stage.workload.stages[stage.index].inputs); ++input) {
    if (!holds_groups(stage.block(input), channels)) return false;
  }
  return holds_groups(stage.block(0), depth) && holds_groups(stage.result_block(), channels);
}

bool has_dot(const DotProduct& dot, const WorkloadStage& stage, const Target& target) {
  if (has_block_weights(stage.op())) return dot.blocks == stage.as<op::MatMul>()->blocks;
  const Operand& weights = *stage.operand(1);
  const int64_t depth = weights.type.shape[stage.as<op::Conv>() != nullptr ? 1 : weights.type.rank() - 2];
  return dot.computes(stage, target) &&
         (dot.depth == 1 || (weights.constant && depth % dot.depth == 0 && stage.block(0) % dot.depth == 0));
}

bool has_narrow_weights(const DotProduct& dot, const WorkloadStage& stage) {
  const Operand& weights = *stage.operand(1);
  return weights.constant && dot.widening == DotProduct::Widening::kByKnob &&
         size_of(weights.type.dtype) < size_of(dot.weights);
}

// Whether it is one matrix of constant weights, by which real pixels may be multiplied inexactly.
bool takes_pairs(const WorkloadStage& stage) {
  const Operand& weights = *stage.operand(1);
  const Shape& shape = weights.type.shape;
  if (!weights.constant || has_integer_data(stage.op()) || has_block_weights(stage.op())) return false;
  if (const auto* matmul = stage.as<op::MatMul>())
    return !matmul->limits.exact && !is_always_exact(shape.end()[-2], shape.back()) &&
           weights.type.elements() == shape.end()[-2] * shape.back();
  const op::Conv& conv = *stage.as<op::Conv>();
  const Extents input = stage.operand(0) != nullptr ? stage.operand(0)->extents()
                                                    : stage.workload.stages[stage.index - 1].extents();
  const Extents result = stage.workload.stages[stage.index].extents();
  for (size_t axis = 0; axis < conv.window.size(); ++axis) {
    if (!reads_single_pixels(conv.window[axis], input[axis + 2], result[axis + 2])) return false;
  }
  return !conv.exact && !conv.transposed && conv.groups == 1 && !is_always_exact(shape[1], shape[0]);
}

std::string why_illegal(const WorkloadStage& stage, const StageSchedule& schedule, const Target& target) {
  const std::optional<DotProduct> dot = find_dot_product(schedule, stage.input_type(0).dtype, target);
  if (schedule[kPaired] > 0 && (!dot || !takes_pairs(stage))) return "this step cannot multiply in pairs";
  if (!dot || !has_dot(*dot, stage, target))
    return fmt::format("this step has no exact form with dot={} on {}", schedule[kDot], target.cpu);
  if (schedule[kNarrow] > (has_narrow_weights(*dot, stage) ? 1 : 0))
    return "these weights cannot be kept narrower";
  return why_illegal_tiling(stage, schedule, target);
}

std::vector<StageSchedule> seeds(const WorkloadStage& stage, const StageFacts& facts, const Target& target) {
  const int64_t line = facts.windowed      ? (facts.width_varies ? kAnyLine : facts.width)
                       : facts.pixels_vary ? kAnyLine
                       : facts.packed      ? facts.pixels()
                                           : facts.rows * facts.width;
  std::vector<StageSchedule> seeds;
  for (const auto make : all_dot_products()) {
    const DotProduct dot = make(facts.input_type, target);
    if (!has_dot(dot, stage, target)) continue;
    const StageSchedule seed =
        StageSchedule(algorithm()).with(kUnroll, dot.blocks.bits > 0 ? 1 : 4).with(kDot, dot.number);
    for (int narrow = 0; narrow <= (has_narrow_weights(dot, stage) ? 1 : 0); ++narrow)
      add_register_tiles(seeds, seed.with(kNarrow, narrow), std::max<int64_t>(line, 1), stage, facts, target);
    break;
  }
  constexpr int64_t kLeastPairedPixels = 8;  // fewer wait for their weights
  if (may_pair(facts.depth, facts.channels, target) && takes_pairs(stage) && !facts.input_across &&
      facts.pixels() >= kLeastPairedPixels) {
    add_register_tiles(seeds, StageSchedule(algorithm()).with(kUnroll, 4).with(kPaired, 1), kAnyLine, stage,
                       facts, target);
  }
  return seeds;
}

std::vector<KnobValues> knobs_around(const StageSchedule& seed, const StageFacts& facts,
                                     const Target& target) {
  const bool by_rows = facts.goes_by_rows() && seed[kPaired] == 0;
  const bool pixel_by_pixel = seed[kPaired] > 0 || (!facts.windowed && facts.groups == 1 &&
                                                    facts.input_block == 0 && !facts.input_across);
  const bool packs_pixels =
      seed[kPaired] > 0 || rounds_data(facts.input_type, Tiling(seed, facts.input_type, target).dot);
  const int64_t panels = ceil_div(facts.channels, int64_t{seed[kVectors]} * target.lanes);
  std::vector<KnobValues> knobs = inner_loop_knobs(seed, facts);
  knobs.push_back(lookaheads(facts, target, pixel_by_pixel));
  // Each block of a signal (a result of one row) takes a call of its own.
  const int64_t tiles = ceil_div(facts.pixels(), seed[kPixels]);
  knobs.push_back({&kPixelBlock, by_rows ? block_sizes(facts.rows, {1, 2, 4, 8, 16})
                                 : facts.windowed && facts.is_signal
                                     ? block_sizes(tiles, {8, 16, 32, 64, 256})
                                     : block_sizes(tiles, {1, 2, 4, 8, 16, 32, 64})});
  knobs.push_back({&kPanelBlock, facts.weight_bytes > 65536 && !packs_pixels
                                     ? block_sizes(panels, {2, 4, 8, 16})
                                     : std::vector{0}});
  return knobs;
}

std::vector<StageSchedule> in_chain(const StageSchedule& alone, bool /*is_first*/, bool is_last) {
  const StageSchedule form =
      alone.with(kPanelBlock, 0).with(kLookahead, alone[kLookahead] & ~kLookAtNextBlock);
  std::vector<StageSchedule> forms = {form, form.with(kPixelBlock, 0), form.with(kPixelBlock, 1)};
  // The last stage may fetch what the first will read next.
  if (is_last) forms.push_back(forms[1].with(kLookahead, form[kLookahead] | kLookAtNextBlock));
  return forms;
}

StageSchedule packed_like(const StageSchedule& other, const StageSchedule& own) {
  const int sections = other[kSections];
  // Paired weights hold the differences between a tile's vectors.
  const bool fits =
      sections > 0 && other[kPaired] == 0 ? sections % own[kVectors] == 0 : own[kVectors] == other[kVectors];
  return fits && agree_on(own, other, {&kSpread, &kDot, &kNarrow, &kPaired}) ? own.with(kSections, sections)
                                                                             : other;
}

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  return std::holds_alternative<op::Conv>(stage.op) ? lower_convolution(stage, step)
                                                    : lower_matmul(stage, step);
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "direct",
      .knobs = {&kPixels, &kVectors, &kSpread, &kUnroll, &kPrefetch, &kLookahead, &kPixelBlock, &kPanelBlock,
                &kDot, &kNarrow, &kPaired, &kSections},
      .packed_like = packed_like,
      .split = Algorithm::Split::kPixelsAndChannels,
      .computes = computes,
      .why_illegal = why_illegal,
      .seeds = seeds,
      .knobs_around = knobs_around,
      .in_chain = in_chain,
      .pieces =
          [](const StageFacts& facts) {
            return facts.goes_by_rows() ? facts.images * facts.rows : facts.pixels();
          },
      .cycles = cycles,
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::direct
