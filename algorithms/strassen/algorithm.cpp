// The descriptor: what it computes, with which schedules, and at what cost.
#include "algorithms/direct/direct.h"
#include "algorithms/shared/knobs.h"
#include "algorithms/strassen/strassen.h"

namespace graph_tune::direct {
const Algorithm& algorithm();
}

namespace graph_tune::strassen {

const Algorithm& algorithm();

namespace {

constexpr int kLargestBlock = 16;
constexpr int64_t kLeastWeights = 1 << 17;  // with fewer, the sums cost nearly what they save
constexpr int64_t kLeastPixels = 32;
constexpr int kInexactness = 4;  // it rounds about as F(2,3) does

// Whether a product is large enough to be cut into halves, each of whole blocks.
bool suits_halving(int64_t depth, int64_t channels) {
  return depth >= 128 && channels >= 128 && depth % 32 == 0 && channels % 32 == 0;
}

bool is_pointwise(const op::Conv& conv, const WorkloadStage& stage) {
  const auto is_point = [](const WindowAxis& w) { return w.size == 1 && w.stride == 1 && w.pad == 0; };
  const Extents result = stage.workload.stages[0].extents();
  Extents same_image = stage.operand(0)->extents();
  same_image[1] = result[1];
  return !conv.transposed && conv.groups == 1 && std::ranges::all_of(conv.window, is_point) &&
         same_image == result;
}

// The first axis counts the items of a batch, which are never mixed; so a MatMul needs three.
bool computes(const WorkloadStage& stage) {
  const auto* conv = stage.as<op::Conv>();
  const auto* matmul = stage.as<op::MatMul>();
  if ((conv == nullptr && matmul == nullptr) || stage.workload.stages.size() > 1) return false;
  const Operand& data = *stage.operand(0);
  const Operand& weights = *stage.operand(1);
  if (!weights.constant || data.constant || weights.type.dtype != DType::kFloat32 ||
      data.type.dtype != DType::kFloat32)
    return false;
  const Shape& shape = weights.type.shape;
  if (matmul != nullptr) {
    return !matmul->limits.exact && !stage.has_blocks() && shape.size() > 2 &&
           weights.type.elements() == shape.end()[-2] * shape.back() &&
           suits_halving(shape.end()[-2], shape.back());
  }
  const auto has_small_blocks = [](const Operand& operand) { return operand.layout.block <= kLargestBlock; };
  return !conv->exact && is_pointwise(*conv, stage) && suits_halving(shape[1], shape[0]) &&
         stage.result_block() <= kLargestBlock &&
         std::ranges::all_of(stage.workload.operands, has_small_blocks);
}

std::string why_illegal(const WorkloadStage& stage, const StageSchedule& schedule, const Target& target) {
  if (schedule[kSpread] > 1 || schedule[kDot] > 0) return "Strassen multiplies floats, without a spread";
  if (schedule[kLevels] > 1) return "Strassen has one level";
  return why_illegal_tiling(stage, schedule, target);
}

// Of one of the seven products.
StageFacts halved(StageFacts facts) {
  facts.width = ceil_div(facts.rows * facts.width, 2);
  facts.rows = 1;
  facts.depth /= 2;
  facts.channels /= 2;
  for (double* bytes : {&facts.input_bytes, &facts.result_bytes, &facts.weight_bytes}) *bytes /= 4;
  return facts;
}

std::vector<StageSchedule> seeds(const WorkloadStage& stage, const StageFacts& facts, const Target& target) {
  std::vector<StageSchedule> seeds;
  const int64_t pixels_of_an_item = facts.pixels() / std::max<int64_t>(stage.type().shape[0], 1);
  if (facts.depth * facts.channels < kLeastWeights || facts.input_across || facts.result_across) return seeds;
  for (const int levels : {1, 0}) {
    if (levels == 1 ? pixels_of_an_item < kLeastPixels : !facts.pixels_vary) continue;
    for (int paired = 0; paired <= (may_pair(facts.depth / 2, facts.channels / 2, target) ? 1 : 0);
         ++paired) {
      const StageSchedule seed =
          StageSchedule(algorithm()).with(kUnroll, 4).with(kLevels, levels).with(kPaired, paired);
      add_register_tiles(seeds, seed, kAnyLine, stage, halved(facts), target);
    }
  }
  return seeds;
}

std::vector<KnobValues> knobs_around(const StageSchedule& seed, const StageFacts& facts,
                                     const Target& /*target*/) {
  std::vector<KnobValues> knobs = inner_loop_knobs(seed, facts);
  knobs.push_back({&kLookahead, {0, 3}});
  knobs.push_back(
      {&kPixelBlock, block_sizes(ceil_div(halved(facts).pixels(), seed[kPixels]), {4, 8, 16, 32})});
  return knobs;
}

// A chain's strips are too short for it.
std::vector<StageSchedule> in_chain(const StageSchedule& alone, bool is_first, bool is_last) {
  StageSchedule plain(direct::algorithm());
  for (const Knob* knob : algorithm().knobs) {
    if (plain.has(*knob)) plain[*knob] = alone[*knob];
  }
  return direct::algorithm().in_chain(plain, is_first, is_last);
}

double cycles(const TaskShare& task) {
  constexpr double kCyclesOfASum = 3;
  StageFacts half = halved(task.facts);
  const bool is_plain = task.schedule[kLevels] == 0;
  if (is_plain) half.width = task.facts.rows * task.facts.width;
  half.expression_cycles = half.expression_cycles * 3 / 7 + 1;
  const double product =
      direct::cycles({half, task.schedule, task.target, task.rates, task.pixel_share, task.channel_splits});
  if (is_plain) return 4.1 * product;
  const double pixels = real(half.pixels()) * task.pixel_share;
  const double results = real(task.vectors(half.channels)) / real(task.channel_splits);
  return 7 * product + pixels * (4 * real(task.vectors(half.depth)) * kCyclesOfASum +
                                 results * (kCyclesOfASum + task.finish_cycles()));
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "strassen",
      .knobs = {&kPixels, &kVectors, &kSpread, &kUnroll, &kPrefetch, &kLookahead, &kPixelBlock, &kPanelBlock,
                &kDot, &kLevels, &kPaired},
      .packing_knobs = {&kVectors, &kPaired},
      .split = Algorithm::Split::kPixelsAndChannels,
      .computes = computes,
      .why_illegal = why_illegal,
      .inexactness = [](const Op&, const StageSchedule&) { return kInexactness; },
      .seeds = seeds,
      .knobs_around = knobs_around,
      .in_chain = in_chain,
      .pieces = [](const StageFacts& facts) { return facts.pixels(); },
      .cycles = cycles,
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::strassen
