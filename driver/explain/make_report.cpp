// Times a config against the baselines, and its steps inside the network.
#include <fmt/format.h>

#include "codegen/targets.h"
#include "compiler/roofline.h"
#include "driver/explain/appraisal.h"
#include "driver/model.h"
#include "driver/tuning/testbed.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

constexpr double kTimingSeconds = 1;
constexpr double kProfileSeconds = 0.3;

Profile profile_of(Testbed& testbed, CompiledPlan& compiled, const Report& report, const Target& target) {
  const std::vector<double> ns = testbed.profile(compiled, kProfileSeconds);
  Profile profile{{report.explanation.steps.begin(), report.explanation.steps.end()}};
  for (size_t i = 0; i < ns.size(); ++i) profile.steps.at(i).ms = ns[i] / 1e6;
  profile.peak_gflops = measure_peak_gflops(target, compiled.executable.pool());
  profile.bandwidth_gbs = measure_bandwidth_gbs(compiled.executable.pool());
  return profile;
}

}  // namespace

Report make_report(const Model& model, const ConfigFile& config, const Records& records,
                   const NamedTensors& inputs, const Warn& warn) try {
  Appraisal appraisal(model, config, records, warn);
  const NetworkTasks& network = appraisal.network;
  const TuneOptions options{.warn = warn};
  Monitor monitor(options);
  const Target& target = network.platform().target;
  const auto baseline = [&](SolverKind solver) {
    return network.plan_of(network.solve(appraisal.prices, solver).config);
  };
  const std::vector<std::pair<std::string, Plan>> contenders = {
      {"untuned",
       appraisal.model.impl().is_narrowed ? appraisal.untuned : network.plan_of(network.untuned().config)},
      {"greedy", baseline(SolverKind::kGreedy)},
      {"uniform", baseline(SolverKind::kUniform)},
      {"tuned", network.plan_of(appraisal.config)}};

  Report report{.explanation = explain(model, appraisal), .milestones = milestones_of(appraisal)};
  for (const auto& [name, plan] : contenders)
    report.contenders.push_back({name, appraisal.costs.ms_of(plan)});
  if (!host_can_run(target)) {
    monitor.warn(
        fmt::format("this machine cannot run code for {}, so the report has predictions alone", target.cpu));
    return report;
  }
  if (const std::string here = host_target().cpu; network.platform().host.cpu != here) {
    monitor.warn(fmt::format("the predictions are for {}, but the report is timed on {}",
                             network.platform().host.cpu, here));
  }
  NetworkTimer timer;
  const std::vector<TensorInfo> ports = with_shapes_of(appraisal.model, inputs).inputs();
  Testbed testbed(network, monitor, timer, in_order(ports, fill_inputs(ports, inputs)));
  const size_t first = testbed.holds_many_plans() ? 0 : contenders.size() - 1;
  std::vector<CompiledPlan> plans;
  for (size_t i = first; i < contenders.size(); ++i) plans.push_back(testbed.compile(contenders[i].second));
  const std::vector<Estimate> ms = testbed.race(plans, kTimingSeconds);
  for (size_t i = 0; i < plans.size(); ++i) report.contenders[first + i].measured_ms = ms[i].value;
  report.profile = profile_of(testbed, plans.back(), report, target);
  return report;
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

}  // namespace graph_tune
