#include "driver/calibration/observation.h"

#include <algorithm>

#include "driver/calibration/stepper.h"
#include "driver/monitor.h"
#include "driver/range_samples.h"
#include "driver/usage.h"

namespace graph_tune {
namespace {

constexpr size_t kMostRequests = 32;

using Requests = std::vector<const NamedTensors*>;

class Observer {
 public:
  Observer(const Model::Impl& model, const TuneOptions& options)
      : model_(model), monitor_(options), stepper_(model.graph, options) {}

  std::vector<double> frequencies(const Requests& requests) {
    constexpr double kLeast = 0.01;  // a branch that none took is still worth its best kernels
    const std::vector<int> regions = regions_of(model_.graph);
    if (std::ranges::max(regions) == 0) return {};
    std::vector<double> runs(regions.size());
    const int count = follow(requests, [&](NodeId id, const Stepper::Visit&) { ++runs[id]; });
    // Views, joins and variables are not visited, but run with their region.
    std::map<int, double> by_region;
    for (size_t id = 0; id < runs.size(); ++id)
      by_region[regions[id]] = std::max(by_region[regions[id]], runs[id]);
    for (size_t id = 0; id < runs.size(); ++id)
      runs[id] = regions[id] == 0 || count == 0 ? 1 : std::max(by_region[regions[id]] / count, kLeast);
    return runs;
  }

  // Of the symbols that are not among the open `dimensions`.
  SymbolValues extents(const Requests& requests, const SymbolValues& dimensions) {
    std::map<int, std::vector<int64_t>> seen;
    follow(requests, [&](NodeId, const Stepper::Visit& visit) {
      for (const auto& [number, value] : visit.symbols) {
        if (!dimensions.contains(number)) seen[number].push_back(value);
      }
    });
    SymbolValues medians;
    for (auto& [number, values] : seen) {
      std::ranges::sort(values);
      medians[number] = values[values.size() / 2];
    }
    return medians;
  }

 private:
  // Returns how many ran.
  int follow(const Requests& requests, const Stepper::Watch& watch) {
    int count = 0;
    for (size_t i = 0; i < requests.size(); i += (requests.size() - 1) / kMostRequests + 1) {
      monitor_.enter_phase("checking");
      try {
        stepper_.follow(inputs_of(model_, *requests[i]), watch);
        ++count;
      } catch (const InputError&) {
        continue;  // the program's own request failed too
      }
    }
    return count;
  }

  const Model::Impl& model_;
  Monitor monitor_;
  Stepper stepper_;
};

// A request of quite another size says nothing about the sample.
Requests nearest_to(const NamedShapes& sample, Requests requests) {
  constexpr double kFarthest = 1.5;
  const auto ratio = [&](const NamedTensors* request) { return size_ratio(sample, shapes_of(*request)); };
  const double least = std::min(ratio(std::ranges::min(requests, {}, ratio)), kFarthest);
  std::erase_if(requests, [&](const NamedTensors* request) { return ratio(request) > least; });
  return requests;
}

}  // namespace

Observation observe(const Model::Impl& model, const TuneOptions& options) {
  Requests requests;
  for (const NamedTensors& request : options.requests) requests.push_back(&request);
  if (requests.empty() && !options.inputs.empty()) requests = {&options.inputs};
  if (requests.empty() || !has_control_flow(model.graph)) return {};
  Observer observer(model, options);
  Observation observation{observer.frequencies(requests)};
  const std::vector<NamedShapes>& samples = model.open.samples;
  for (const SymbolValues& dimensions : dimensions_of_samples(model.graph, model.open)) {
    const size_t sample = observation.extents.size();
    observation.extents.push_back(
        observer.extents(samples.empty() ? requests : nearest_to(samples[sample], requests), dimensions));
  }
  if (std::ranges::all_of(observation.extents, &SymbolValues::empty)) observation.extents.clear();
  return observation;
}

}  // namespace graph_tune
