#include "plan/step_code.h"

#include "plan/lower/chain.h"

namespace graph_tune {

void append_arguments(const Call& call, const std::function<Origin(const Pointer&)>& origin_of,
                      std::vector<int64_t>& arguments) {
  const auto append_pointer = [&](const Pointer& pointer) {
    const Origin origin = origin_of(pointer);
    arguments.insert(arguments.end(), {origin.base, origin.offset + pointer.bytes});
  };
  std::ranges::for_each(call.pointers, append_pointer);
  arguments.insert(arguments.end(), call.integers.begin(), call.integers.end());
  for (const Prefetch& prefetch : call.prefetches) {
    append_pointer(prefetch.start);
    arguments.insert(arguments.end(), {prefetch.tiles, prefetch.step});
  }
}

StepCode lower_step(const Workload& workload, const Schedule& schedule, const Target& target,
                    std::span<const Placement> operands, const Placement& result) {
  StepBuilder step(target);
  if (workload.type().elements() == 0) return {};
  std::vector<Bound> bound;
  for (const Operand& operand : workload.operands) {
    const int number = static_cast<int>(bound.size());
    bound.push_back({operand.type,
                     operand.constant ? Placement{} : operands[number],
                     {Pointer::Space::kOperand, number},
                     operand.constant});
  }
  const Bound bound_result{workload.type(), result, {Pointer::Space::kResult}};
  if (workload.stages.size() > 1) {
    std::vector<Task> tasks = lower_chain(workload, schedule, bound, bound_result, step);
    return std::move(step).finish(std::move(tasks));
  }

  BoundStage stage{workload.stages[0].op, {}, bound_result, workload.layout, schedule.stages[0]};
  for (const int input : workload.stages[0].inputs) stage.inputs.push_back(bound[input]);
  const std::unique_ptr<StageCode> code = lower_stage(stage, step);
  std::vector<Task> tasks;
  for (int pixels = 0; pixels < schedule.pixel_splits; ++pixels) {
    for (int channels = 0; channels < schedule.channel_splits; ++channels) {
      code->add_share({pixels, schedule.pixel_splits}, {channels, schedule.channel_splits},
                      tasks.emplace_back());
    }
  }
  code->finish();
  return std::move(step).finish(std::move(tasks));
}

}  // namespace graph_tune
