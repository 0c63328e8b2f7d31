// The times of a study. For each encoding there is a network with all the layers in it, whose conversions are
// steps of their own. These are profiled in turns, so each layer meets the caches as it will, and drift
// cancels.
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "driver/precision/study.h"
#include "kernel_tuner/statistics.h"

namespace graph_tune {
namespace {

constexpr int kLeastTurns = 2;
constexpr int kMostTurns = 7;
constexpr double kSeconds = 15;
constexpr double kTurnNs = 60e6;

struct TimedNetwork {
  Encoding encoding;
  std::vector<std::pair<std::string, std::string>> steps;  // name and computation
  std::map<std::string, std::vector<double>> samples;  // by computation, since like layers take like times
  std::optional<Executable> executable;

  void add(const std::vector<double>& ns) {
    for (size_t i = 0; i < ns.size(); ++i) samples[steps[i].second].push_back(ns[i]);
  }
  // Of the kernels.
  std::map<std::string, Cost> times() const {
    std::map<std::string, Cost> result;
    for (const auto& [name, computation] : steps)
      result[name] += std::llround(lower_quartile(samples.at(computation)));
    return result;
  }
};

// A tensor is converted for nothing if its producer takes that over once all its layers read one form.
void find_fusions(Study& study) {
  const Graph fused = narrowed(study.graph, study.all_in(kInt16));
  std::set<std::string> names;
  for (NodeId id = 0; id < fused.size(); ++id) {
    if (fused[id].as<op::Map>() != nullptr) names.insert(fused[id].name);
  }
  for (size_t i = 0; i < study.scalings.size(); ++i)
    study.trade.tensors[i].fuses = !names.contains(study.scalings[i][0].name());
}

}  // namespace

void time_options(Study& study, const Workshop& workshop, std::span<const WeightedRequest> requests,
                  bool measures, Monitor& monitor, const SpaceOptions& space) {
  std::vector<TimedNetwork> networks;
  double slowest_ns = 1;
  const bool runs_each_once = !has_control_flow(study.graph);
  for (const Encoding& encoding : kEncodings) {
    monitor.report();
    const Precision precision = study.all_in(encoding);
    if (encoding != kFp32 && !precision.is_narrow()) continue;
    const Plan plan = workshop.untuned_plan(narrowed(study.graph, precision, false), false);
    TimedNetwork& network = networks.emplace_back(TimedNetwork{encoding});
    std::vector<double> estimates;
    for (const Step& step : plan.steps) {
      // Like layers in two branches or loops do not run equally often.
      const std::string place = runs_each_once ? "" : std::to_string(network.steps.size());
      network.steps.emplace_back(step.kind == Step::Kind::kKernel ? step.name : "",
                                 computation_key(step.workload) + variation_key(step.workload) + place);
      estimates.push_back(
          estimate_ns(step.workload, default_schedule(step.workload, space).value_or(step.schedule), space));
    }
    slowest_ns = std::max(slowest_ns, std::reduce(estimates.begin(), estimates.end()));
    if (measures) network.executable = workshop.compile(plan);
    if (!measures) network.add(estimates);
  }
  const int repeat = static_cast<int>(std::clamp(kTurnNs / slowest_ns, 1.0, 20.0));
  const Stopwatch watch;
  for (int turn = 0; turn < kLeastTurns || (turn < kMostTurns && watch.seconds() < kSeconds); ++turn) {
    for (TimedNetwork& network : networks) {
      monitor.report();
      if (!network.executable) continue;
      std::vector<double> mean(network.steps.size());
      for (const auto& [inputs, share] : requests) {
        const std::vector<double> ns = network.executable->profile(inputs, repeat);
        for (size_t step = 0; step < mean.size(); ++step) mean[step] += share * ns[step];
      }
      network.add(mean);
    }
  }
  for (const TimedNetwork& network : networks) {
    std::map<std::string, Cost> times = network.times();
    for (size_t number = 0; number < study.layers.size(); ++number) {
      const StudiedLayer& layer = study.layers[number];
      const auto found = std::ranges::find(layer.encodings, network.encoding);
      if (found == layer.encodings.end()) continue;
      EncodingOption& option = study.trade.layers[number][found - layer.encodings.begin()];
      option.ns = std::exchange(times[study.graph[layer.id].name], 0);
      if (option.form >= 0 && network.encoding.tile_h == 0)
        study.trade.tensors[layer.tensor].ns[option.form] =
            times[study.scalings[layer.tensor][option.form].name()];
    }
    if (network.encoding != kFp32) continue;
    study.other_ns = 0;
    for (const auto& [name, ns] : times) study.other_ns += ns;
  }
  find_fusions(study);
}

}  // namespace graph_tune
