// The steps of an explanation, and each kernel's runner-up.
#include <fmt/format.h>

#include "driver/explain/appraisal.h"
#include "driver/step_title.h"
#include "plan/algorithm.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

std::string algorithm_of(const Schedule& schedule) {
  std::string text;
  for (const StageSchedule& stage : schedule.stages)
    text.append(text.empty() ? "" : "+").append(stage.algorithm().name);
  return text;
}

// -1 when only a pin or an edit would lead to the workload.
int candidate_of(const NetworkTasks& network, const NodeAlternatives& node, const Workload& workload) {
  const std::string computation = computation_key(workload);
  const std::string layouts = layout_key(workload);
  for (const auto& [number, cost] : node.plans) {
    const Candidate& one = network.selection().candidates()[number];
    if (one.layouts == layouts && computation_key(network.at_typical_sample(one.workload)) == computation)
      return number;
  }
  return -1;
}

// Other layouts and other chains, by DP's min-marginals; and other algorithms in the same layouts. Both sides
// are the best plans with their choice, so a config that is not optimal elsewhere does not blur the figure.
std::optional<RunnerUp> runner_up(const Appraisal& appraisal, const Step& step, const NodeAlternatives& node,
                                  double network_ns) {
  std::optional<RunnerUp> best;
  const auto consider = [&](const Workload& workload, const Schedule& schedule, double extra_ns) {
    if (best && best->extra_ms <= extra_ns / 1e6) return;
    const StepProfile other = describe({.workload = workload, .schedule = schedule});
    best = {other.computation, other.layouts, algorithm_of(schedule), extra_ns / 1e6,
            appraisal.costs.of(workload, schedule).is_measured()};
  };
  const double own_ns = appraisal.costs.of(step.workload, step.schedule).charged_ns();
  const int own = candidate_of(appraisal.network, node, step.workload);
  double with_own = network_ns;
  for (const auto& [candidate, cost] : node.plans) {
    if (candidate != own || cost == kInfinite) continue;
    with_own = std::min(with_own, static_cast<double>(cost - appraisal.prices[own].ns) + own_ns);
  }
  for (const auto& [candidate, cost] : node.plans) {
    if (candidate == own || cost == kInfinite) continue;
    consider(
        appraisal.network.at_typical_sample(appraisal.network.selection().candidates()[candidate].workload),
        appraisal.prices[candidate].schedule, static_cast<double>(cost) - with_own);
  }
  const TaskTable& tasks = appraisal.network.tasks();
  for (const Timing& timing : tasks.timings(tasks[tasks.find(step.workload)])) {
    if (!timing.checked || algorithm_of(timing.schedule) == algorithm_of(step.schedule)) continue;
    consider(step.workload, timing.schedule,
             appraisal.costs.of(step.workload, timing.schedule).charged_ns() - own_ns);
  }
  return best;
}

// A chain has the encoding of its last layer.
void add_precision(const Precision& precision, Explanation& explanation) {
  std::map<std::string, const LayerPrecision*> layers;
  for (const LayerPrecision& layer : precision.layers) layers[layer.name] = &layer;
  for (ExplainedStep& step : explanation.steps) {
    if (step.kind != "kernel") continue;
    step.encoding = kFp32.name;
    std::vector<std::string> names = step.fused;
    names.push_back(step.name);
    for (const std::string& name : names) {
      if (!layers.contains(name)) continue;
      const LayerPrecision& layer = *layers[name];
      step.encoding = layer.encoding.name;
      if (layer.reason.empty()) continue;
      step.reason += fmt::format("{}{} ({} stays {})", step.reason.empty() ? "" : "; ", layer.reason,
                                 names.size() > 1 ? name : "it", step.encoding);
    }
  }
  for (ExplainedNode& node : explanation.nodes)
    node.encoding = node.step >= 0 ? explanation.steps[node.step].encoding : std::string(kFp32.name);
  explanation.max_error = precision.max_error;
  explanation.precision_error = precision.error;
  explanation.tokens = precision.tokens;
  for (const auto& [ms, error] : precision.trade) explanation.trade.emplace_back(error, ms);
}

}  // namespace

Explanation explain(const Model& model, const Appraisal& appraisal) {
  const NetworkTasks& network = appraisal.network;
  Explanation result{.model = model.name(),
                     .cpu = network.platform().target.cpu,
                     .threads = network.platform().threads,
                     .predicted_ms = appraisal.costs.ms_of(appraisal.traced.plan),
                     .nodes = nodes_of(network.graph(), appraisal.traced)};
  result.shapes = appraisal.config.tuned_shapes();
  std::map<std::string, NodeAlternatives> alternatives;
  for (const NodeAlternatives& node : network.selection().alternatives(appraisal.prices))
    alternatives[node.node] = node;
  std::map<std::string, std::vector<std::string>> fused;
  for (const NodeConfig& node : appraisal.config.nodes) fused[node.name] = node.fused;

  for (const Step& step : appraisal.traced.plan.steps) {
    ExplainedStep explained{describe(step), algorithm_of(step.schedule)};
    const StepCost cost = appraisal.costs.of(step.workload, step.schedule);
    explained.ms = cost.charged_ns() / 1e6;
    explained.measured = cost.is_measured();
    if (step.kind == Step::Kind::kKernel) {
      explained.fused = fused[step.name];
      explained.runner_up = runner_up(appraisal, step, alternatives[step.name], result.predicted_ms * 1e6);
    } else {
      explained.reason =
          reason_for_move(network.graph(), appraisal.traced, static_cast<int>(result.steps.size()));
    }
    result.steps.push_back(std::move(explained));
  }
  if (const auto& precision = appraisal.config.precision) add_precision(*precision, result);
  return result;
}

Explanation explain(const Model& model, const ConfigFile& config, const Records& records,
                    const Warn& warn) try {
  return explain(model, Appraisal(model, config, records, warn));
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

}  // namespace graph_tune
