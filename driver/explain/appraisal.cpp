#include "driver/explain/appraisal.h"

#include <cmath>

#include "codegen/targets.h"
#include "driver/machine.h"
#include "driver/model.h"
#include "driver/planning/config_fit.h"
#include "driver/planning/planning.h"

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

// The plans may have steps that selection would not offer.
const NetworkTasks& with_steps(NetworkTasks& network, Plan& plan, const Plan& untuned, const Config& config) {
  plan = network.at_typical_sample(std::move(plan));
  for (const Step& step : plan.steps) network.tasks().add(step.workload);
  for (const Step& step : untuned.steps) network.tasks().add(network.at_typical_sample(step.workload));
  network.tasks().set_max_inexactness(config.rounding_limit.value());
  return network;
}

}  // namespace

Appraisal::Appraisal(const Model& written, const FittedModel& fitted, Records known, const Warn& warn)
    : model(fitted.model),
      config(fitted.config),
      records(std::move(known)),
      network(model.impl().graph, records, {}, platform_for(config, records), model.impl().open,
              {.observation = {.extents = config.observed}}),
      traced(plan_network(model, {.config = fitted.config, .threads = config.threads, .warn = warn},
                          network.platform().target)),
      untuned(model.impl().is_narrowed ? plan_network(opened_for(written, config),
                                                      {.threads = config.threads}, network.platform().target)
                                             .plan
                                       : Plan()),
      costs(with_steps(network, traced.plan, untuned, config)),
      prices(costs.prices()) {}

}  // namespace graph_tune
