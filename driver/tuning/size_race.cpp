#include "driver/tuning/size_race.h"

#include "driver/machine.h"
#include "driver/running/session.h"
#include "driver/usage.h"
#include "kernel_tuner/statistics.h"
#include "support/cores.h"

namespace graph_tune {
namespace {

constexpr double kSecondsOfASize = 1;
constexpr size_t kLeastTurns = 3;
// The other session's threads spin for a while, and its weights have filled the caches.
constexpr double kWarmUpSeconds = 0.01;
constexpr double kNeedsNoWarmUpMs = 100;

NamedTensors inputs_for(const Model& model, const NamedShapes& shapes,
                        std::span<const NamedTensors> requests) {
  if (!requests.empty())
    return std::ranges::min(requests, {},
                            [&](const auto& own) { return size_ratio(shapes_of(own), shapes); });
  std::vector<TensorInfo> ports = model.inputs();
  for (TensorInfo& port : ports) port.type.shape = shapes.at(port.name);
  return fill_inputs(ports);
}

double run_ms(Session& session, const NamedTensors& inputs, bool warms_up) {
  for (const Stopwatch watch; warms_up && watch.seconds() < kWarmUpSeconds;) session.run(inputs, {});
  const Stopwatch watch;
  session.run(inputs, {});
  return watch.seconds() * 1e3;
}

SizeSummary race(Session& tuned, Session& untuned, const NamedTensors& inputs, Monitor& monitor) {
  untuned.run(inputs, {});
  const bool warms_up = run_ms(tuned, inputs, true) < kNeedsNoWarmUpMs;
  std::vector<double> times;
  std::vector<double> ratios;
  for (const Stopwatch watch; times.size() < kLeastTurns || watch.seconds() < kSecondsOfASize;) {
    monitor.report();
    times.push_back(run_ms(untuned, inputs, warms_up));
    ratios.push_back(run_ms(tuned, inputs, warms_up) / times.back());
  }
  const double untuned_ms = median_of(std::move(times));
  return {shapes_of(inputs), untuned_ms * median_of(std::move(ratios)), untuned_ms};
}

}  // namespace

std::vector<SizeSummary> race_by_size(const Model& model, const std::string& config, Monitor& monitor) try {
  const TuneOptions& options = monitor.options();
  const Platform platform = platform_of(options);
  const std::optional<OnnxSource>& source = model.impl().source;
  if (!source || !monitor.may_measure() || platform.target != target_of({}) ||
      platform.threads > usable_cores())
    return {};
  monitor.enter_phase("racing");
  DynamicOptions settings{
      .threads = platform.threads, .winograd = options.winograd, .padding = source->padding()};
  Session untuned(HeldModel(*source), settings);
  settings.configs = {{config}};
  Session tuned(HeldModel(*source), settings);
  std::vector<NamedShapes> samples = model.impl().open.samples;
  if (samples.empty()) samples = {parse_config(config).shapes().shapes};
  std::vector<SizeSummary> sizes;
  for (const NamedShapes& shapes : samples)
    sizes.push_back(
        race(tuned, untuned,
             inputs_for(model, shapes, options.requests.empty() ? options.calibration : options.requests),
             monitor));
  return sizes;
} catch (const InputError&) {
  return {};  // the model refuses made-up inputs
} catch (const UnsupportedError&) {
  return {};  // only its supported parts were tuned
}

}  // namespace graph_tune
