// The descriptor: what it computes, and with which schedules.
#include "algorithms/direct/direct.h"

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

std::vector<StageSchedule> seeds(const WorkloadStage& stage, const StageFacts& facts, const Target& target) {
  const int64_t line = facts.windowed ? facts.width
                       : facts.packed ? facts.pixels()
                                      : facts.rows * facts.width;
  std::vector<StageSchedule> seeds;
  add_register_tiles(seeds, StageSchedule(algorithm()).with(kUnroll, 4), std::max<int64_t>(line, 1), stage,
                     facts, target);
  return seeds;
}

std::vector<KnobValues> knobs_around(const StageSchedule& seed, const StageFacts& facts,
                                     const Target& target) {
  const bool pixel_by_pixel =
      !facts.windowed && facts.groups == 1 && facts.input_block == 0 && !facts.input_across;
  const int64_t panels = ceil_div(facts.channels, int64_t{seed[kVectors]} * target.lanes);
  std::vector<KnobValues> knobs = inner_loop_knobs(facts);
  knobs.push_back(lookaheads(facts, target, pixel_by_pixel));
  knobs.push_back({&kPixelBlock, facts.windowed ? block_sizes(facts.rows, {1, 2, 4, 8, 16})
                                                : block_sizes(ceil_div(facts.pixels(), seed[kPixels]),
                                                              {1, 2, 4, 8, 16, 32, 64})});
  knobs.push_back(
      {&kPanelBlock, facts.weight_bytes > 65536 ? block_sizes(panels, {2, 4, 8, 16}) : std::vector{0}});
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

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  return std::holds_alternative<op::Conv>(stage.op) ? lower_convolution(stage, step)
                                                    : lower_matmul(stage, step);
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "direct",
      .knobs = {&kPixels, &kVectors, &kSpread, &kUnroll, &kPrefetch, &kLookahead, &kPixelBlock, &kPanelBlock},
      .split = Algorithm::Split::kPixelsAndChannels,
      .takes_varying_extents = true,
      .computes = computes,
      .why_illegal = why_illegal_tiling,
      .seeds = seeds,
      .knobs_around = knobs_around,
      .in_chain = in_chain,
      .pieces =
          [](const StageFacts& facts) { return facts.windowed ? facts.images * facts.rows : facts.pixels(); },
      .cycles = cycles,
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::direct
