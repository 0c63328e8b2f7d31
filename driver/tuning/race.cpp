#include "driver/tuning/race.h"

#include "driver/machine.h"
#include "driver/running/session.h"
#include "driver/usage.h"
#include "support/cores.h"

namespace graph_tune {
namespace {

NamedTensors inputs_for(const Model& model, const NamedShapes& shapes,
                        std::span<const NamedTensors> requests) {
  if (!requests.empty())
    return std::ranges::min(requests, {},
                            [&](const auto& own) { return size_ratio(shapes_of(own), shapes); });
  std::vector<TensorInfo> ports = model.inputs();
  for (TensorInfo& port : ports) port.type.shape = shapes.at(port.name);
  return fill_inputs(ports);
}

}  // namespace

double turn_ms(const TimedRun& run) {
  constexpr double kTurnMs = 12;
  constexpr size_t kMostRuns = 200;
  std::vector<double> times;
  for (double spent_ms = 0; spent_ms < kTurnMs && times.size() < kMostRuns;)
    spent_ms += times.emplace_back(std::max(run(), 1e-6));
  return median_of(std::move(times));
}

std::vector<Estimate> race(std::span<const TimedRun> runs, double seconds, Monitor& monitor) {
  constexpr int kMostTurns = 24;
  constexpr double kNeedsNoWarmUpMs = 60;  // else it meets caches that another's weights have filled
  const Stopwatch watch;
  const int least_turns = runs.size() > 1 ? 3 : 1;
  std::vector<std::vector<double>> times(runs.size());
  for (int turn = 0; turn < least_turns || (turn < kMostTurns && watch.seconds() < seconds); ++turn) {
    for (size_t place = 0; place < runs.size(); ++place) {
      monitor.report();
      const size_t i = (place + turn) % runs.size();
      if (turn == 0 || times[i].back() < kNeedsNoWarmUpMs) runs[i]();
      times[i].push_back(turn_ms(runs[i]));
    }
  }
  std::vector<Estimate> ms;
  for (std::vector<double> own : times) {
    std::ranges::transform(own, times[0], own.begin(), std::divides());
    ms.emplace_back(estimate_of(own)).value *= median_of(times[0]);
  }
  return ms;
}

std::vector<SizeSummary> race_by_size(const Model& model, const Config& config, Monitor& monitor) try {
  constexpr double kSecondsOfASize = 1;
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
  settings.configs = {{to_json(config)}};
  Session tuned(HeldModel(*source), settings);
  std::vector<SizeSummary> sizes;
  for (const NamedShapes& shapes : config.tuned_shapes()) {
    const NamedTensors inputs = inputs_for(model, shapes, options.requests);
    const auto run_in = [&](Session& session) -> TimedRun {
      return [&] {
        const Stopwatch watch;
        session.run(inputs, {});
        return watch.seconds() * 1e3;
      };
    };
    const std::vector<Estimate> ms =
        race(std::array{run_in(untuned), run_in(tuned)}, kSecondsOfASize, monitor);
    sizes.push_back({shapes_of(inputs), ms[1].value, ms[0].value});
  }
  return sizes;
} catch (const InputError&) {
  return {};  // the model refuses made-up inputs
} catch (const UnsupportedError&) {
  return {};  // only its supported parts were tuned
}

std::optional<double> mean_speedup(std::span<const SizeSummary> sizes, std::span<const double> weights) {
  double tuned_ms = 0;
  double untuned_ms = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double weight = weights.empty() ? 1 : weights[i];
    tuned_ms += weight * sizes[i].tuned_ms;
    untuned_ms += weight * sizes[i].untuned_ms;
  }
  return tuned_ms > 0 ? std::optional(untuned_ms / tuned_ms) : std::nullopt;
}

bool loses_to_untuned(std::span<const SizeSummary> sizes, std::span<const double> weights) {
  constexpr double kClearLoss = 1.05;  // on one size, however much the others gain
  return mean_speedup(sizes, weights).value_or(1) < kClearWin ||
         std::ranges::any_of(
             sizes, [](const SizeSummary& size) { return size.tuned_ms > kClearLoss * size.untuned_ms; });
}

}  // namespace graph_tune
