// The descriptor.
#include <algorithm>

#include "algorithms/lookup/lookup.h"
#include "algorithms/scheduling/knobs.h"

namespace graph_tune::lookup {

namespace {

bool computes(const WorkloadStage& stage) {
  if (const auto* resample = stage.as<op::Resample>())
    return std::ranges::count(resample->axes, 1, &op::AxisTaps::axis) == 0 || !stage.has_blocks();
  return stage.as<op::Gather>() != nullptr && !stage.has_blocks();
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "lookup",
      .knobs = {&kVectors},
      .computes = computes,
      .why_illegal = why_illegal_nest,
      .seeds = [](const WorkloadStage&, const StageFacts& facts,
                  const Target&) { return nest_seeds(algorithm(), facts); },
      .pieces = nest_pieces,
      .cycles = [](const TaskShare& task) { return nest_cycles(task, 0); },
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::lookup
