#include "driver/calibration/observation.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "driver/calibration/stepper.h"
#include "driver/machine.h"
#include "driver/monitor.h"
#include "driver/range_samples.h"
#include "driver/usage.h"
#include "graph_tuner/config/config.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

using Requests = std::vector<const NamedTensors*>;
using SeenValues = std::map<int, std::vector<int64_t>>;  // by symbol

SymbolValues medians_of(SeenValues seen) {
  SymbolValues medians;
  for (auto& [number, values] : seen) {
    std::ranges::sort(values);
    medians[number] = values[values.size() / 2];
  }
  return medians;
}

class Observer {
 public:
  Observer(const Model::Impl& model, const TuneOptions& options) : model_(model), monitor_(options) {}

  std::vector<double> frequencies(const Requests& requests) {
    constexpr double kLeast = 0.01;  // a branch that none took is still worth its best kernels
    const std::vector<int> regions = regions_of(model_.graph);
    if (std::ranges::max(regions) == 0) return {};
    const std::vector<const Run*> all = runs_of(requests);
    if (all.empty()) return {};
    // Views, joins and variables are not visited, but run with their region.
    std::map<int, double> by_region;
    for (size_t id = 0; id < regions.size(); ++id) {
      double visits = 0;
      for (const Run* run : all) visits += run->visits[id];
      by_region[regions[id]] =
          std::max({by_region[regions[id]], visits / static_cast<double>(all.size()), kLeast});
    }
    std::vector<double> frequencies;
    for (const int region : regions) frequencies.push_back(region == 0 ? 1 : by_region[region]);
    return frequencies;
  }

  // Returns the median of each symbol that is not among the open `dimensions`.
  SymbolValues extents(const Requests& requests, const SymbolValues& dimensions) {
    SeenValues seen;
    for (const Run* run : runs_of(requests)) {
      for (const auto& [number, value] : run->symbols) {
        if (!dimensions.contains(number)) seen[number].push_back(value);
      }
    }
    return medians_of(std::move(seen));
  }

 private:
  struct Run {
    std::vector<double> visits;  // by node
    SymbolValues symbols;        // in a loop, the median over its turns
  };

  // Nothing if the program's own request failed too, or if calibration is going to refuse it.
  std::optional<Run> follow(Stepper& stepper, const NamedTensors& request) try {
    monitor_.enter_phase("checking");
    Run run{std::vector<double>(model_.graph.size())};
    SeenValues seen;
    const auto watch = [&](NodeId id, const Stepper::Visit& visit) {
      if (++run.visits[id] > 1) monitor_.report();  // a loop may never end
      for (const auto& [number, value] : visit.symbols) seen[number].push_back(value);
    };
    stepper.follow((monitor_.options().max_error ? finite_inputs_of : inputs_of)(model_, request), watch);
    run.symbols = medians_of(std::move(seen));
    return run;
  } catch (const InputError&) {
    return std::nullopt;
  }

  // Runs an evenly spread choice of the requests. One that has run before is not run again.
  std::vector<const Run*> runs_of(const Requests& requests) {
    constexpr size_t kMostRequests = 32;
    std::vector<const Run*> runs;
    for (size_t i = 0; i < requests.size(); i += (requests.size() - 1) / kMostRequests + 1) {
      if (!stepper_) stepper_.emplace(model_.graph, monitor_.options());
      if (!runs_.contains(requests[i])) runs_[requests[i]] = follow(*stepper_, *requests[i]);
      if (const std::optional<Run>& run = runs_[requests[i]]) runs.push_back(&*run);
    }
    return runs;
  }

  const Model::Impl& model_;
  Monitor monitor_;
  std::optional<Stepper> stepper_;  // it starts threads, so it waits for the first request
  std::map<const NamedTensors*, std::optional<Run>> runs_;
};

// A request of quite another size says nothing about the sample.
Requests nearest_to(const NamedShapes& sample, Requests requests) {
  double least = 1.5;
  const auto ratio = [&](const NamedTensors* request) { return size_ratio(sample, shapes_of(*request)); };
  for (const NamedTensors* request : requests) least = std::min(least, ratio(request));
  std::erase_if(requests, [&](const NamedTensors* request) { return ratio(request) > least; });
  return requests;
}

std::string key_of(const Model::Impl& model) {
  std::string text = fmt::format("{} {} {}", model.fingerprint, model.padding(), model.open.samples);
  for (const Port& port : model.graph.inputs) text += to_string(open_type(model.graph[port.node].type));
  return "extents #" + digest(text);
}

std::vector<SymbolValues> latest_extents(const Records& records, const std::string& key) try {
  Record latest{.detail = "[]"};
  records.for_each([&](const Record& record) {
    if (record.computation == key && record.time_ms >= latest.time_ms) latest = record;
  });
  return parse_observed(latest.detail);
} catch (const InputError&) {
  return {};  // a damaged record costs only speed
}

}  // namespace

Observation observe(const Model::Impl& model, Records& records, const TuneOptions& options) {
  if (!has_control_flow(model.graph)) return {};
  Requests requests;
  for (const NamedTensors& request : options.requests) requests.push_back(&request);
  Observer observer(model, options);
  const std::string key = key_of(model);
  Observation observation{observer.frequencies(requests), latest_extents(records, key)};
  if (!Monitor(options).may_measure()) return observation;

  if (requests.empty() && !options.inputs.empty()) requests = {&options.inputs};
  const std::vector<SymbolValues> dimensions = dimensions_of_samples(model.graph, model.open);
  std::vector<SymbolValues> extents;
  for (size_t i = 0; i < dimensions.size(); ++i)
    extents.push_back(observer.extents(
        model.open.samples.empty() ? requests : nearest_to(model.open.samples[i], requests), dimensions[i]));
  if (extents == observation.extents || std::ranges::all_of(extents, &SymbolValues::empty))
    return observation;
  Record record = new_record(platform_of(options), Record::Kind::kProbe, key);
  record.detail = to_json(extents);
  records.append(record);
  observation.extents = std::move(extents);
  return observation;
}

}  // namespace graph_tune
