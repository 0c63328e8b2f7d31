// The lowering of one step: its operands are bound, and each task gets its share of the calls.
#include <algorithm>

#include "algorithms/algorithms.h"
#include "algorithms/shared/chain.h"
#include "graph_tune/error.h"

namespace graph_tune {

namespace {

std::vector<Task> lower_alone(const Workload& workload, const Schedule& schedule,
                              const std::vector<Bound>& operands, const Bound& result, StepBuilder& step) {
  BoundStage stage{workload.stages[0].op, {}, result, workload.layout, schedule.stages[0]};
  for (const int input : workload.stages[0].inputs) stage.inputs.push_back(operands[input]);
  const std::unique_ptr<StageCode> code = stage.schedule.algorithm().lower(stage, step);
  std::vector<Task> tasks;
  for (int pixels = 0; pixels < schedule.pixel_splits; ++pixels) {
    for (int channels = 0; channels < schedule.channel_splits; ++channels)
      code->add_share({pixels, schedule.pixel_splits}, {channels, schedule.channel_splits},
                      tasks.emplace_back());
  }
  code->finish();
  return tasks;
}

}  // namespace

StepCode lower_step(const Workload& workload, const Schedule& schedule, const Target& target,
                    std::span<const Geometry> operands, const Geometry& result) {
  const bool is_chain = workload.stages.size() > 1;
  if (result.extents.product() == 0) return {};
  std::vector<Bound> bound;
  for (const Operand& operand : workload.operands) {
    const int number = static_cast<int>(bound.size());
    bound.push_back({operand.type,
                     operands[number],
                     {Pointer::Space::kOperand, number, operand.type.dtype},
                     operand.constant});
  }
  const Bound bound_result{workload.type(), result, {Pointer::Space::kResult, 0, workload.type().dtype}};
  StepBuilder step(target);
  std::vector<Task> tasks =
      (is_chain ? lower_chain : lower_alone)(workload, schedule, bound, bound_result, step);
  return std::move(step).finish(std::move(tasks));
}

StepCode lower_step(const Workload& workload, const Schedule& schedule, const Target& target,
                    std::span<const Placement> operands, const Placement& result) {
  std::vector<Geometry> geometries;
  for (const Operand& operand : workload.operands)
    geometries.push_back(operand.constant ? Geometry{}
                                          : geometry_of(operand.extents(), operands[geometries.size()]));
  return lower_step(workload, schedule, target, geometries,
                    geometry_of(workload.stages.back().extents(), result));
}

}  // namespace graph_tune
