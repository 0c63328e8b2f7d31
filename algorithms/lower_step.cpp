// The lowering of one step: its operands are bound, and each task gets its share of the calls.
#include <algorithm>

#include "algorithms/algorithms.h"
#include "algorithms/lowering/chain.h"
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

// Specs and the keys of packings take the width of vectors for granted.
void narrow(StepCode& code, int lanes) {
  const std::string suffix = "_" + std::to_string(lanes);
  for (Kernel& kernel : code.kernels) {
    KernelSpec spec = *kernel.spec;
    spec.lanes = lanes;
    kernel.spec = std::make_shared<const KernelSpec>(std::move(spec));
    kernel.symbol += suffix;
  }
  for (Packing& packing : code.packings) packing.key += suffix;
}

}  // namespace

StepCode lower_step(const Workload& workload, const Schedule& schedule, const Target& target,
                    std::span<const Geometry> operands, const Geometry& result, Stores stores) {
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
  StepBuilder step(target.with_lanes(schedule.lanes), stores);
  std::vector<Task> tasks =
      (is_chain ? lower_chain : lower_alone)(workload, schedule, bound, bound_result, step);
  StepCode code = std::move(step).finish(std::move(tasks));
  if (schedule.lanes > 0) narrow(code, schedule.lanes);
  return code;
}

StepCode lower_step(const Workload& workload, const Schedule& schedule, const Target& target,
                    std::span<const Placement> operands, const Placement& result, Stores stores) {
  std::vector<Geometry> geometries;
  for (const Operand& operand : workload.operands)
    geometries.push_back(operand.constant ? Geometry{}
                                          : geometry_of(operand.extents(), operands[geometries.size()]));
  return lower_step(workload, schedule, target, geometries,
                    geometry_of(workload.stages.back().extents(), result), stores);
}

}  // namespace graph_tune
