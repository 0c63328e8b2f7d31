// A layer's harm is measured in its roughest encoding, by running the rest of the network on what that gives.
// Its other encodings get their share of it by their error at the layer itself.
#include <cmath>
#include <numeric>

#include "driver/precision/study.h"
#include "graph/dtype.h"

namespace graph_tune {
namespace {

constexpr size_t kLocalVisits = 8;
constexpr size_t kMostSamples = 16;
constexpr double kSeconds = 20;
constexpr double kRuinous = 1e6;  // stands for any greater harm

double squared_difference(const Tensor& a, const Tensor& b) {
  const Tensor x = converted(a, DType::kFloat32);
  const Tensor y = converted(b, DType::kFloat32);
  return std::transform_reduce(x.values<float>().begin(), x.values<float>().end(), y.values<float>().begin(),
                               0.0, std::plus(),
                               [](double p, double q) { return p == q ? 0 : (p - q) * (p - q); });
}

struct Roughest {
  std::optional<Executable> executable;
  std::vector<double> shares;                    // of each option; empty until a sample reaches the layer
  std::vector<OutputParts::Differences> caused;  // on each sample that was tried
};

Roughest compare_options(const Study& study, size_t number, const Stepper& stepper, const Workshop& workshop,
                         std::span<const Stepper::Visit> visits) {
  const StudiedLayer& layer = study.layers[number];
  Roughest roughest{.shares = {0}};
  double most = -1;
  std::vector<Encoding> encodings(study.layers.size(), kFp32);
  for (const Encoding& encoding : std::span(layer.encodings).subspan(1)) {
    encodings[number] = encoding;
    Executable variant =
        workshop.compile(narrowed(stepper.graph_of(layer.id), study.precision_of(encodings)));
    double& error = roughest.shares.emplace_back();
    for (const Stepper::Visit& visit : visits.last(std::min(visits.size(), kLocalVisits)))
      error += squared_difference(stepper.run_alone(layer.id, variant, visit), visit.result);
    if (!std::isfinite(error) || error <= most) continue;
    most = error;
    roughest.executable = std::move(variant);
  }
  for (double& share : std::span(roughest.shares).subspan(1))
    share = !std::isfinite(share) ? INFINITY : most > 0 ? share / most : 1;
  return roughest;
}

// Small samples take the least time, but the very smallest may be unlike the others.
std::vector<size_t> order_of(const Samples& samples) {
  std::vector<size_t> order = samples.by_size;
  std::erase_if(order,
                [&](size_t sample) { return !std::ranges::binary_search(samples.calibrating, sample); });
  std::ranges::rotate(order, order.begin() + std::ssize(order) / 4);
  return order;
}

}  // namespace

void measure_harms(Study& study, Stepper& stepper, const Workshop& workshop, const Samples& samples,
                   std::span<const Tensors> expected, const OutputParts& parts, Monitor& monitor) {
  std::vector<Roughest> layers(study.layers.size());
  const Stopwatch watch;
  size_t done = 0;
  for (const size_t sample : order_of(samples)) {
    // After that, a sample is tried only on the layers that none before it has reached.
    const bool has_time = done++ < kMostSamples && watch.seconds() < kSeconds;
    std::optional<Stepper::Trace> trace;
    for (size_t number = 0; number < layers.size(); ++number) {
      Roughest& layer = layers[number];
      const NodeId id = study.layers[number].id;
      if (!study.layers[number].samples.contains(sample) || (!has_time && !layer.shares.empty())) continue;
      monitor.report();
      if (!trace) trace = stepper.trace(samples.inputs[sample]);
      if (layer.shares.empty()) layer = compare_options(study, number, stepper, workshop, (*trace)[id]);
      if (!layer.executable) continue;
      const Tensors outputs = stepper.run_with(samples.inputs[sample], *trace, id, *layer.executable);
      layer.caused.push_back(parts.differences(outputs, expected[sample]));
    }
  }
  for (size_t number = 0; number < layers.size(); ++number) {
    // A coarse output, such as a class, may hide a harm on a few samples.
    const double harm = std::clamp(std::pow(parts.error(layers[number].caused), 2), 1e-14, kRuinous);
    for (size_t option = 1; option < layers[number].shares.size(); ++option)
      study.trade.layers[number][option].harm = std::min(harm * layers[number].shares[option], kRuinous);
  }
}

}  // namespace graph_tune
