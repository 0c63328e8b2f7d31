#include "driver/tuning/testbed.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernel_tuner/probe.h"

namespace graph_tune {
namespace {

constexpr double kGoodError = 5e-5;
constexpr double kWorstError = 1e-3;
constexpr double kAboutAsGood = 1.5;

Config exact_only(Config config) {
  for (NodeConfig& node : config.nodes) {
    if (!node.schedule || is_exact(*node.schedule)) continue;
    node.schedule.reset();
    node.sizes.clear();
  }
  return config;
}

}  // namespace

const Step* least_exact_step(const Plan& plan) {
  const auto worst = std::ranges::max_element(
      plan.steps, {}, [](const Step& step) { return inexactness(step.schedule, step.workload); });
  return worst == plan.steps.end() || is_exact(worst->schedule) ? nullptr : &*worst;
}

double NetworkTimer::run_ms(CompiledPlan& compiled, std::span<const Tensor> inputs,
                            std::span<Tensor> outputs) {
  const RunOptions same_memory{.allocate = [&](size_t output, TensorType type) {
    return outputs[output].type() == type ? outputs[output] : Tensor(std::move(type));
  }};
  const Stopwatch watch;
  compiled.executable.evaluate(inputs, same_memory);
  return watch.seconds() * 1e3;
}

std::vector<double> NetworkTimer::step_ns(CompiledPlan& compiled, std::span<const Tensor> inputs, int runs) {
  return compiled.executable.profile(inputs, runs);
}

bool NetworkTimer::is_disturbed(runtime::ThreadPool& pool) { return graph_tune::is_disturbed(pool); }

Testbed::Testbed(const NetworkTasks& network, Monitor& monitor, NetworkTimer& timer,
                 std::vector<Tensor> inputs, std::optional<ReferenceOutputs> reference)
    : network_(network),
      monitor_(monitor),
      timer_(timer),
      inputs_(std::move(inputs)),
      reference_(std::move(reference)),
      pool_(std::make_shared<runtime::ThreadPool>(network.platform().threads)) {}

CompiledPlan Testbed::compile(const Config& config) {
  monitor_.report();
  Plan plan = network_.plan_of(config);
  if (reference_ && !reference_->is_known() && least_exact_step(plan) != nullptr) compile(exact_only(config));
  return compile(std::move(plan));
}

CompiledPlan Testbed::compile(Plan plan) {
  const auto pack = [this](const std::vector<Constant>& constants) { return packings_.pack(constants); };
  Executable executable = compile_plan(plan, network_.platform().target, pool_, pack);
  outputs_ = executable.evaluate(inputs_);
  if (reference_ && !reference_->is_known()) reference_->expect(outputs_);
  return {std::move(plan), std::move(executable), reference_ ? reference_->error_of(outputs_) : std::nullopt};
}

double Testbed::exact_error(const Config& config) {
  if (exact_error_) return *exact_error_;
  ReferenceOutputs& reference = reference_.value();
  if (compile(exact_only(config)).error > kWorstError) reference.excuse_sensitive(outputs_, kWorstError);
  const double error = reference.error_of(outputs_).value_or(0);
  if (error > kWorstError) {
    throw std::runtime_error(
        fmt::format("the tuned network failed its check, so no config was written: an output is off by "
                    "{:.1e} of its largest value",
                    error));
  }
  return exact_error_.emplace(error);
}

bool Testbed::passes(CompiledPlan& compiled, const Config& config) {
  if (compiled.error.value_or(0) <= kGoodError) return true;
  const double limit = std::clamp(kAboutAsGood * exact_error(config), kGoodError, kWorstError);
  compiled.error = reference_.value().error_of(compiled.executable.evaluate(inputs_));
  return compiled.error.value_or(0) <= (least_exact_step(compiled.plan) != nullptr ? limit : kWorstError);
}

TimedRun Testbed::run_of(CompiledPlan& compiled) {
  return [&] { return timer_.run_ms(compiled, inputs_, outputs_); };
}

std::vector<double> Testbed::profile(CompiledPlan& compiled, double seconds) {
  const double runs = std::clamp(seconds * 1e3 / turn_ms(run_of(compiled)), 3.0, 200.0);
  return timer_.step_ns(compiled, inputs_, static_cast<int>(runs));
}

std::vector<Estimate> Testbed::race(std::span<CompiledPlan> plans, double seconds) {
  std::vector<TimedRun> runs;
  for (CompiledPlan& compiled : plans) runs.push_back(run_of(compiled));
  return graph_tune::race(runs, seconds, monitor_);
}

}  // namespace graph_tune
