#include "driver/tuning/trial_ground.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernel_tuner/runner/operands.h"
#include "kernel_tuner/statistics.h"

namespace graph_tune {
namespace {

constexpr double kGoodError = 5e-5;
constexpr double kWorstError = 1e-3;
constexpr double kAboutAsGood = 1.5;
constexpr size_t kMaxRuns = 1000;

Config without_winograd(Config config) {
  for (NodeConfig& node : config.nodes) {
    const auto is_winograd = [](const StageSchedule& stage) {
      return stage.algorithm == Algorithm::kWinograd;
    };
    if (node.schedule && std::ranges::any_of(node.schedule->stages, is_winograd)) node.schedule.reset();
  }
  return config;
}

}  // namespace

Plan plan_of(const Session& session, const Config& config) {
  const SpaceOptions options{session.platform.target, session.platform.threads, 0};
  return make_plan(session.graph, config, options.target,
                   [&](const Workload& workload) { return default_schedule(workload, options); });
}

int inexactness_of(const Plan& plan) {
  int most = 0;
  for (const Step& step : plan.steps) most = std::max(most, inexactness(step.schedule, step.workload));
  return most;
}

bool is_as_exact(const CompiledPlan& challenger, const CompiledPlan& passed) {
  return challenger.error.value_or(0) <= std::max(kGoodError, passed.error.value_or(0));
}

TrialGround::TrialGround(Session& session, std::vector<Tensor> inputs,
                         std::optional<ReferenceOutputs> reference)
    : session_(session),
      inputs_(std::move(inputs)),
      reference_(std::move(reference)),
      pool_(std::make_shared<runtime::ThreadPool>(session.platform.threads)) {}

CompiledPlan TrialGround::compile(const Config& config) {
  session_.report();
  Plan plan = plan_of(session_, config);
  if (reference_ && !reference_->is_known() && inexactness_of(plan) > 0) compile(without_winograd(config));
  const auto pack = [this](auto constants, int threads) { return packings_.pack(constants, threads); };
  Executable executable = compile_plan(plan, session_.platform.target, {.pool = pool_, .pack = pack});
  outputs_ = executable.evaluate(inputs_);
  if (reference_ && !reference_->is_known()) reference_->expect(outputs_);
  return {std::move(plan), std::move(executable), reference_ ? reference_->error_of(outputs_) : std::nullopt};
}

double TrialGround::direct_error(const Config& config) {
  if (direct_error_) return *direct_error_;
  ReferenceOutputs& reference = reference_.value();
  if (compile(without_winograd(config)).error > kWorstError)
    reference.excuse_sensitive(outputs_, kWorstError);
  const double error = reference.error_of(outputs_).value_or(0);
  if (error > kWorstError) {
    throw std::runtime_error(
        fmt::format("the tuned network failed its check, so no config was written: an output is off by "
                    "{:.1e} of its largest value",
                    error));
  }
  return direct_error_.emplace(error);
}

bool TrialGround::passes(CompiledPlan& compiled, const Config& config) {
  if (compiled.error.value_or(0) <= kGoodError) return true;
  const double limit = std::clamp(kAboutAsGood * direct_error(config), kGoodError, kWorstError);
  compiled.error = reference_.value().error_of(compiled.executable.evaluate(inputs_));
  return compiled.error.value_or(0) <= (inexactness_of(compiled.plan) > 0 ? limit : kWorstError);
}

double TrialGround::time(CompiledPlan& compiled, double seconds, int least_runs) {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::ranges::transform(inputs_, std::back_inserter(inputs),
                         [](const Tensor& tensor) { return tensor.data(); });
  std::ranges::transform(outputs_, std::back_inserter(outputs), [](Tensor& tensor) { return tensor.data(); });
  session_.report();
  std::vector<double> times;
  for (const Stopwatch all;
       std::ssize(times) < least_runs || (all.seconds() < seconds && times.size() < kMaxRuns);) {
    const Stopwatch one;
    compiled.executable.run(inputs, outputs);
    times.push_back(one.seconds() * 1e3);
  }
  return median_of(std::move(times));
}

std::vector<double> TrialGround::profile(CompiledPlan& compiled, int runs) const {
  session_.report();
  return compiled.executable.profile(inputs_, runs);
}

}  // namespace graph_tune
