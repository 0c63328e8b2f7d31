// The error that a layer causes is measured in its roughest encoding, by running the rest of the network on
// what that gives. Its other encodings get their share of it by their error at the layer itself.
#include <cmath>
#include <numeric>
#include <ranges>

#include "driver/calibration/encoding_options.h"
#include "graph/dtype.h"

namespace graph_tune {
namespace {

constexpr size_t kLocalVisits = 8;
constexpr size_t kMostSamples = 16;
// A limit on work rather than on time, so that the same command gives the same errors. It takes about 15 s.
constexpr double kMostElements = 2e10;
constexpr double kLeastError = 1e-14;
constexpr double kRuinous = 1e6;  // stands for any greater error

double squared_difference(const Tensor& a, const Tensor& b) {
  const Tensor x = converted(a, DType::kFloat32);
  const Tensor y = converted(b, DType::kFloat32);
  return std::transform_reduce(x.values<float>().begin(), x.values<float>().end(), y.values<float>().begin(),
                               0.0, std::plus(),
                               [](double p, double q) { return p == q ? 0 : (p - q) * (p - q); });
}

struct Roughest {
  std::optional<Executable> executable;
  std::vector<double> shares;                    // of each option
  std::vector<OutputParts::Differences> caused;  // on each sample that was tried
};

Roughest compare_options(const EncodingOptions& options, NodeId id, const Stepper& stepper,
                         std::span<const Stepper::Visit> visits) {
  Roughest roughest;
  double most = 0;
  for (const auto& [encoding, unknown, scaling] : options.layers.at(id).options) {
    double& error = roughest.shares.emplace_back();
    if (encoding == kFp32) continue;
    Precision precision{.byte_weights_limit = options.precision.byte_weights_limit,
                        .layers = {{stepper.graph()[id].name, encoding}}};
    if (const auto known = options.precision.rounded.find(precision.layers[0].key());
        known != options.precision.rounded.end())
      precision.rounded.insert(*known);
    if (scaling >= 0) precision.scalings = {options.precision.scalings[scaling]};
    Executable variant = stepper.compile(narrowed(stepper.graph_of(id), precision));
    for (const Stepper::Visit& visit : visits.last(std::min(visits.size(), kLocalVisits)))
      error += squared_difference(stepper.run_alone(id, variant, visit), visit.result);
    if (!std::isfinite(error) || error <= most) continue;
    most = error;
    roughest.executable = std::move(variant);
  }
  for (double& share : roughest.shares)
    share = !std::isfinite(share) ? INFINITY : most > 0 ? share / most : 0;
  return roughest;
}

// Small samples take the least time, but the very smallest may be unlike the others.
std::vector<size_t> order_of(const Samples& samples, const std::vector<size_t>& some) {
  std::vector<size_t> order = samples.by_size;
  std::erase_if(order, [&](size_t sample) { return std::ranges::count(some, sample) == 0; });
  std::ranges::rotate(order, order.begin() + std::ssize(order) / 4);
  return order;
}

}  // namespace

void measure_sensitivity(EncodingOptions& options, Stepper& stepper, const Samples& samples,
                         const Calibration& calibration, const OutputParts& parts, Monitor& monitor) {
  std::map<NodeId, Roughest> layers;
  size_t done = 0;
  double elements = 0;
  // GPTQ's error is too low on the samples that it was fitted to, so the others then come first.
  std::vector<size_t> order;
  if (!options.precision.rounded.empty()) order = order_of(samples, samples.held_out);
  const size_t most = order.empty() ? kMostSamples : std::min(order.size(), kMostSamples);
  std::ranges::copy(order_of(samples, samples.calibrating), std::back_inserter(order));
  for (const size_t sample : order) {
    // After that, a sample is tried only on the layers that none before it has reached.
    const bool has_time = done++ < most && elements < kMostElements;
    std::optional<Stepper::Trace> trace;
    for (const auto& [id, reaching] : calibration.samples) {
      if (!reaching.contains(sample) || (!has_time && layers.contains(id))) continue;
      monitor.report();
      if (!trace) trace = stepper.trace(samples.inputs[sample]);
      if (!layers.contains(id)) layers[id] = compare_options(options, id, stepper, (*trace)[id]);
      Roughest& layer = layers[id];
      if (!layer.executable) continue;
      const Tensors outputs = stepper.run_with(samples.inputs[sample], *trace, id, *layer.executable);
      layer.caused.push_back(parts.differences(outputs, calibration.expected[sample]));
      for (const Stepper::Visit& visit : std::span(*trace).subspan(id) | std::views::join) {
        for (const Tensor& input : visit.inputs) elements += static_cast<double>(input.type().elements());
      }
    }
  }
  for (const auto& [id, layer] : layers) {
    const double caused = std::min(parts.squared_error(layer.caused).measured, kRuinous);
    for (size_t i = 0; i < layer.shares.size(); ++i) {
      auto& [encoding, error, scaling] = options.layers[id].options[i];
      if (encoding == kFp32) continue;
      // A coarse output, such as a class, may hide an error on a few samples.
      error = std::isinf(layer.shares[i]) ? kRuinous : std::max(caused * layer.shares[i], kLeastError);
    }
  }
}

}  // namespace graph_tune
