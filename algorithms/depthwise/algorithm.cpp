// The descriptor: what it computes, with which schedules, and at what cost.
#include "algorithms/depthwise/depthwise.h"
#include "algorithms/scheduling/knobs.h"
#include "algorithms/scheduling/task_share.h"

namespace graph_tune::depthwise {

const Algorithm& algorithm();

namespace {

constexpr int kWidestGroup = 16;
constexpr int kLargestMultiplier = 8;

bool computes(const WorkloadStage& stage) {
  if (stage.as<op::Pool>() != nullptr) return true;
  const auto* conv = stage.as<op::Conv>();
  const Operand* weights = conv != nullptr ? stage.operand(1) : nullptr;
  if (weights == nullptr || !weights->constant || conv->transposed) return false;
  const int64_t depth = weights->type.shape[1];
  const int64_t channels = stage.type().shape[1] / conv->groups;
  if (depth == 1 && conv->groups > 1 && channels > 0 && kLargestMultiplier % channels == 0) return true;
  if (depth == 0 || depth != channels) return false;
  return depth == 1 || (conv->groups > 1 && kWidestGroup % depth == 0 && stage.block(0) % depth == 0);
}

std::string why_illegal(const WorkloadStage& /*stage*/, const StageSchedule& schedule, const Target& target) {
  return fits_registers(schedule[kPixels], 1, target) ? "" : "the tile's pixels do not fit the registers";
}

std::vector<StageSchedule> seeds(const WorkloadStage& /*stage*/, const StageFacts& facts,
                                 const Target& /*target*/) {
  std::vector<StageSchedule> seeds;
  for (const int pixels : {4, 7, 8, 10, 12, 14})
    add_seed(seeds,
             StageSchedule(algorithm()).with(kPixels, even_width(std::max<int64_t>(facts.width, 1), pixels)));
  return seeds;
}

// An order of 0 keeps the channels innermost, and 1 outermost.
std::vector<KnobValues> knobs_around(const StageSchedule& /*seed*/, const StageFacts& facts,
                                     const Target& target) {
  return {lookaheads(facts, target, false), {&kOrder, {0, 1}}};
}

std::vector<StageSchedule> in_chain(const StageSchedule& alone, bool is_first, bool /*is_last*/) {
  return {is_first ? alone : alone.with(kLookahead, 0)};
}

double cycles(const TaskShare& task) {
  const StageFacts& facts = task.facts;
  const int64_t vectors = task.vectors(facts.groups * facts.channels);
  const double share = task.channel_share(vectors);
  const double tiles = real(ceil_div(facts.width, task.schedule[kPixels]));
  const double pixels = real(facts.width) / tiles;
  const double columns = real(facts.window[2].size);
  const double loads =
      (pixels * std::min(columns, real(facts.window[2].stride)) + 2 * columns) * (facts.input_across ? 6 : 1);
  const bool spills = task.schedule[kPixels] + columns + 1 > task.target.registers;
  const double row = std::max({pixels * columns / 2, loads / 1.8, columns * 3}) * (spills ? 1.3 : 1) + 3;
  double cycles = real(facts.images * facts.rows) * task.pixel_share * tiles * real(vectors) * share *
                  (real(facts.depth) * facts.taps / columns * row + 8 + pixels * 0.7 * task.finish_cycles());
  const bool planes = facts.input_block > 0 || facts.input_across;
  if (planes != (task.schedule[kOrder] == 1)) cycles *= 1.25;
  // The hardware follows a tile's pixels only while they lie close together.
  const bool scattered = !planes && !task.input_in_cache && facts.groups * facts.channels >= 64;
  if (task.schedule[kLookahead] != 0)
    cycles += real(facts.pixels() * vectors) * task.pixel_share * share * 0.7;
  const double exposed =
      scattered && task.schedule[kLookahead] == 0 && facts.input_bytes > real(task.target.l2_bytes) ? 1 : 0.4;
  return overlapped(cycles + task.strips * kCallCycles, task.streaming(share, share), exposed) +
         0.5 * facts.weight_bytes / task.rates.memory;
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "depthwise",
      .knobs = {&kPixels, &kLookahead, &kOrder},
      .split = Algorithm::Split::kPixelsAndChannels,
      .widens_data =
          [](const Op& op, const StageSchedule&) {
            return has_integer_data(op) && sum_type(*expression_of(op)) == DType::kFloat32;
          },
      .computes = computes,
      .why_illegal = why_illegal,
      .seeds = seeds,
      .knobs_around = knobs_around,
      .in_chain = in_chain,
      .pieces =
          [](const StageFacts& facts) {
            return facts.is_signal ? facts.pixels() : facts.images * facts.rows;
          },
      .cycles = cycles,
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::depthwise
