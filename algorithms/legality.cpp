// The rules that every schedule keeps. Each algorithm adds its own.
#include <fmt/format.h>

#include <algorithm>

#include "algorithms/algorithms.h"
#include "plan/chains.h"

namespace graph_tune {

namespace {

constexpr int kMaxKnob = 1 << 20;
constexpr int kMaxTasks = 4096;

bool has_knobs_in_range(const Schedule& schedule) {
  const auto is_in_range = [](int value) { return value >= 0 && value <= kMaxKnob; };
  for (const StageSchedule& stage : schedule.stages) {
    if (!std::ranges::all_of(stage.algorithm().knobs, is_in_range,
                             [&](const Knob* knob) { return stage[*knob]; }))
      return false;
  }
  return is_in_range(schedule.strip) && is_in_range(schedule.pixel_splits) &&
         is_in_range(schedule.channel_splits);
}

}  // namespace

bool is_supported(const Workload& workload) {
  if (workload.stages.size() > 1 && !runs_in_strips(workload)) return false;
  for (int i = 0; i < std::ssize(workload.stages); ++i) {
    const auto computes = [&](const Algorithm* algorithm) {
      return algorithm->inexactness == nullptr && algorithm->computes({workload, i});
    };
    if (std::ranges::none_of(all_algorithms(), computes)) return false;
  }
  return !workload.stages.empty();
}

bool takes_half_vectors(const Workload& workload, const Target& target) {
  const auto is_float = [](const TensorType& type) { return type.dtype == DType::kFloat32; };
  const auto is_tiled = [](const Stage& stage) {
    return limits_of(stage.op) != nullptr || std::holds_alternative<op::Pool>(stage.op);
  };
  const auto quantises = [](const Stage& stage) {
    const Expr* expr = expression_of(stage.op);
    return expr != nullptr && is_quantised(*expr);
  };
  return target.lanes >= 8 && std::ranges::any_of(workload.stages, is_tiled) &&
         std::ranges::none_of(workload.stages, quantises) &&
         std::ranges::all_of(workload.stages, is_float, &Stage::type) &&
         std::ranges::all_of(workload.operands, is_float, &Operand::type);
}

std::string why_illegal(const Workload& workload, const Schedule& schedule, const Target& target) {
  if (!is_supported(workload)) return "no kernel takes these layouts";
  if (schedule.stages.size() != workload.stages.size()) {
    return fmt::format("it has {} stages, and the step {}", schedule.stages.size(), workload.stages.size());
  }
  if (!has_knobs_in_range(schedule)) return fmt::format("knobs must be 0 to {}", kMaxKnob);
  const int64_t tasks = int64_t{schedule.pixel_splits} * schedule.channel_splits;
  if (tasks < 1 || tasks > kMaxTasks) return fmt::format("the splits must make 1 to {} tasks", kMaxTasks);
  if (schedule.lanes != 0 && (schedule.lanes != target.lanes / 2 || !takes_half_vectors(workload, target)))
    return fmt::format("this step cannot have vectors of {} lanes on {}", schedule.lanes, target.cpu);
  const bool chain = workload.stages.size() > 1;
  if (chain && schedule.strip < 1) return "a chain needs a strip of at least one row";
  if (schedule.channel_splits > 1 &&
      (chain || schedule.stages[0].algorithm().split != Algorithm::Split::kPixelsAndChannels)) {
    return "this step cannot split its channels";
  }
  for (int i = 0; i < std::ssize(workload.stages); ++i) {
    const WorkloadStage stage{workload, i};
    const Algorithm& algorithm = schedule.stages[i].algorithm();
    if (!algorithm.computes(stage))
      return fmt::format("the {} algorithm cannot compute this {}", algorithm.name, name_of(stage.op()));
    if (algorithm.why_illegal == nullptr) continue;
    if (std::string why = algorithm.why_illegal(stage, schedule.stages[i], target.with_lanes(schedule.lanes));
        !why.empty())
      return why;
  }
  return "";
}

}  // namespace graph_tune
