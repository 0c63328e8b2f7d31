// The descriptor.
#include "algorithms/map/map.h"
#include "algorithms/scheduling/knobs.h"

namespace graph_tune::map {

namespace {

// An order of 1 makes the loop along an operand that lies across the innermost.
std::vector<KnobValues> knobs_around(const StageSchedule& /*seed*/, const StageFacts& facts,
                                     const Target& /*target*/) {
  if (!facts.input_across) return {};
  return {{&kOrder, {0, 1}}};
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "map",
      .knobs = {&kVectors, &kOrder},
      .computes = [](const WorkloadStage& stage) { return stage.as<op::Map>() != nullptr; },
      .why_illegal = why_illegal_nest,
      .seeds = [](const WorkloadStage&, const StageFacts& facts,
                  const Target&) { return nest_seeds(algorithm(), facts); },
      .knobs_around = knobs_around,
      .pieces = nest_pieces,
      .cycles = [](const TaskShare& task) { return nest_cycles(task, task.schedule[kOrder]); },
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::map
