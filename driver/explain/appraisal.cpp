#include "driver/explain/appraisal.h"

#include <cmath>

#include "codegen/targets.h"
#include "driver/config_fit.h"
#include "driver/machine.h"
#include "driver/planning.h"
#include "driver/tuning/measure.h"

namespace graph_tune {
namespace {

// The config's CPU, as run by this machine if the records have timings of that, or else by whichever machine
// timed its code last.
Platform platform_for(const Config& config, const Records& records) {
  Platform local = local_platform();
  local.threads = threads_of({}, config.threads);
  if (config.target.cpu != local.host.cpu)
    local.target = named_target(config.target.cpu, config.target.triple);
  Platform other = local;
  other.target.features = config.target.features;
  other.host = other.target;
  const std::string local_key = target_key(local);
  const std::string code_key = target_key(other);
  bool has_local = false;
  bool has_other = false;
  records.for_each([&](const Record& record) {
    if (record.threads != local.threads) return;
    has_local |= record.target == local_key;
    const size_t at = record.target.find('@');
    if (record.target.substr(0, at) != code_key) return;
    has_other = true;
    other.host.cpu = at == std::string::npos ? other.target.cpu : record.target.substr(at + 1);
  });
  return has_other && !has_local ? other : local;
}

}  // namespace

Appraisal::Appraisal(const Model& model, const ConfigFile& file, Records known, const Warn& warn)
    : config(fitted_config(model, file, warn)),
      records(std::move(known)),
      options{.budget_s = 0, .warn = warn},
      session(model, records, options, platform_for(config, records)),
      traced(plan_network(
          model,
          {.config = {to_json(config), file.name}, .machine = {.threads = config.threads}, .warn = warn},
          session.platform.target)) {
  session.tasks.set_max_inexactness(config.rounding_limit.value());
  for (const Step& step : traced.plan.steps) session.tasks.add(step.workload);
  prices = Measurer(session, {}).final_prices();
  step_times = stored_step_times(session);
  for (int i = 0; i < session.task_numbers.size(); ++i) candidates[session.task_numbers[i]] = i;
}

int Appraisal::candidate_of(const Workload& workload) const {
  const auto found = candidates.find(session.tasks.find(workload));
  return found == candidates.end() ? -1 : found->second;
}

StepCost Appraisal::cost_of(const Workload& workload, const Schedule& schedule) const {
  return cost_of_step(session, prices, step_times, workload, schedule);
}

double Appraisal::predicted_ms(const Plan& plan) const {
  double ns = 0;
  for (const Step& step : plan.steps) ns += cost_of(step.workload, step.schedule).ns;
  return ns / 1e6;
}

}  // namespace graph_tune
