#include "driver/calibration/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "driver/model.h"
#include "driver/usage.h"
#include "graph/dtype.h"

namespace graph_tune {
namespace {

constexpr size_t kLeastSamples = 6;

bool is_finite(const Tensor& tensor) {
  if (!is_real(tensor.dtype())) return true;
  const Tensor doubles = converted(tensor, DType::kFloat64);
  return std::ranges::all_of(doubles.values<double>(), [](double value) { return std::isfinite(value); });
}

}  // namespace

Tensors inputs_of(const Model::Impl& model, const NamedTensors& request) {
  std::vector<TensorInfo> ports;
  for (const Port& port : model.graph.inputs)
    ports.push_back({port.name, open_type(model.graph[port.node].type)});
  Tensors inputs = in_order(ports, request);
  check_requirements(model.graph, model.dimensions(shapes_of(request)));
  return inputs;
}

Tensors finite_inputs_of(const Model::Impl& model, const NamedTensors& request) {
  Tensors inputs = inputs_of(model, request);
  for (const auto& [name, tensor] : request) {
    if (!is_finite(tensor)) throw InputError(fmt::format("input \"{}\" holds NaN or infinity", name));
  }
  return inputs;
}

Samples::Samples(const Model& model, std::vector<NamedTensors>& given, const Warn& refuse)
    : inputs(given.size()) {
  if (given.size() < kLeastSamples)
    throw InputError(fmt::format(
        "too few calibration samples: there are {}, and it takes at least {}; 50 or more are best",
        given.size(), kLeastSamples));
  std::map<std::string, size_t> different;
  for (size_t number = 0; number < given.size(); ++number) {
    if (given[number].empty()) continue;
    try {
      inputs[number] = finite_inputs_of(model.impl(), given[number]);
    } catch (const InputError& error) {
      refuse(fmt::format("calibration sample {}: {}", number, error.what()));
      given[number].clear();
      continue;
    }
    std::string own;
    for (const auto& [name, tensor] : given[number]) own += digest_of(tensor);
    all.push_back(number);
    (different.try_emplace(own, different.size()).first->second % 3 == 2 ? held_out : calibrating)
        .push_back(number);
  }
  if (different.size() < kLeastSamples) {
    throw InputError(
        fmt::format("the {} calibration samples are {}alike, and it takes at least {} different ones",
                    all.size(), different.size() == 1 ? "all " : "mostly ", kLeastSamples));
  }

  by_size = all;
  std::ranges::stable_sort(by_size, {}, [&](size_t number) { return elements_of(shapes_of(given[number])); });
  const std::vector<NamedShapes>& tuned = model.impl().open.samples;
  near.resize(std::max<size_t>(tuned.size(), 1));
  for (const size_t number : all) near[nearest_in_size(tuned, shapes_of(given[number]))].push_back(number);
  for (const std::vector<size_t>& set : near) {
    std::vector<size_t> some;
    std::ranges::set_intersection(set, held_out, std::back_inserter(some));
    if (!some.empty() && some != held_out) held_out_by_size.push_back(std::move(some));
  }
  for (size_t i = 0; i < tuned.size(); ++i) {
    std::ranges::stable_sort(near[i], {},
                             [&](size_t number) { return size_ratio(tuned[i], shapes_of(given[number])); });
  }
}

}  // namespace graph_tune
