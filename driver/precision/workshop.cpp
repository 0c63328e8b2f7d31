#include "driver/precision/workshop.h"

#include "codegen/targets.h"
#include "driver/planning/planning.h"
#include "kernel_tuner/probe.h"
#include "support/cores.h"

namespace graph_tune {

Workshop::Workshop(const SpaceOptions& wanted) : space_(wanted) {
  space_.target = host_can_run(wanted.target) ? as_run_here(wanted.target) : host_target();
  space_.threads = std::min(wanted.threads, usable_cores());
  space_.rates = machine_rates(space_.target);
  pool_ = std::make_shared<runtime::ThreadPool>(space_.threads);
}

Plan Workshop::plan(const Graph& graph, const Config& config) const {
  Plan plan = make_plan(graph, config, space_.target,
                        [&](const Workload& workload) { return default_schedule(workload, space_); });
  add_sizes(plan, space_);
  return plan;
}

Plan Workshop::untuned_plan(const Graph& graph, bool with_chains) const {
  return plan(graph, estimated_config(graph, space_, [&](const Candidate& candidate, Price& price) {
                if (!with_chains && candidate.workload.stages.size() > 1) price = {};
              }));
}

Executable Workshop::compile(const Plan& plan) const { return compile_plan(plan, space_.target, pool_); }

}  // namespace graph_tune
