// A layer's harm is measured in its roughest encoding, by running the rest of the network on what that gives.
// Its other encodings get their share of it by their error at the layer itself.
#include <cmath>
#include <numeric>

#include "driver/precision/study.h"
#include "graph/dtype.h"

namespace graph_tune {
namespace {

constexpr size_t kLocalSamples = 2;
constexpr size_t kLeastSamples = 3;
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
  std::vector<double> shares;  // of each option
};

Roughest compare_options(const Study& study, size_t number, const Segments& segments,
                         const Workshop& workshop, std::span<const Segments::Values> values) {
  const StudiedLayer& layer = study.layers[number];
  Roughest roughest{.shares = {0}};
  double most = -1;
  std::vector<Encoding> encodings(study.layers.size(), kFp32);
  for (const Encoding& encoding : std::span(layer.encodings).subspan(1)) {
    encodings[number] = encoding;
    Executable variant =
        workshop.compile(narrowed(segments.graph_of(layer.id), study.precision_of(encodings)));
    double& error = roughest.shares.emplace_back();
    for (const Segments::Values& sample : values)
      error += squared_difference(segments.run_layer(layer.id, variant, sample), sample[layer.id]);
    if (!std::isfinite(error) || error <= most) continue;
    most = error;
    roughest.executable = std::move(variant);
  }
  for (double& share : std::span(roughest.shares).subspan(1))
    share = !std::isfinite(share) ? INFINITY : most > 0 ? share / most : 1;
  return roughest;
}

}  // namespace

void measure_harms(Study& study, Segments& segments, const Workshop& workshop, const Samples& samples,
                   std::span<const Tensors> expected, Monitor& monitor) {
  std::vector<Roughest> roughest;
  {
    std::vector<Segments::Values> values(kLocalSamples);
    for (size_t i = 0; i < kLocalSamples; ++i)
      values[i] =
          segments.run(samples.inputs[samples.calibrating[i * samples.calibrating.size() / kLocalSamples]]);
    for (size_t number = 0; number < study.layers.size(); ++number) {
      monitor.report();
      roughest.push_back(compare_options(study, number, segments, workshop, values));
    }
  }
  const OutputFields fields(study.graph);
  const std::vector<double> variances = fields.variances(expected, samples.calibrating);
  std::vector<std::vector<double>> sums(study.layers.size(), std::vector<double>(variances.size()));
  const Stopwatch watch;
  size_t done = 0;
  for (; done < std::min(kMostSamples, samples.calibrating.size()) &&
         (done < kLeastSamples || watch.seconds() < kSeconds);
       ++done) {
    const size_t sample = samples.calibrating[done];
    const Segments::Values values = segments.run(samples.inputs[sample]);
    for (size_t number = 0; number < study.layers.size(); ++number) {
      monitor.report();
      std::optional<Executable>& variant = roughest[number].executable;
      if (!variant) continue;
      const NodeId id = study.layers[number].id;
      const Tensors outputs = segments.run_from(id, segments.run_layer(id, *variant, values), values);
      std::ranges::transform(sums[number], fields.squared_errors(outputs, expected[sample], variances),
                             sums[number].begin(), std::plus());
    }
  }
  for (size_t number = 0; number < study.layers.size(); ++number) {
    // A coarse output, such as a class, may hide a harm on a few samples.
    const double harm =
        std::clamp(std::ranges::max(sums[number]) / static_cast<double>(done), 1e-14, kRuinous);
    for (size_t option = 0; option < study.trade.layers[number].size(); ++option)
      study.trade.layers[number][option].harm = std::min(harm * roughest[number].shares[option], kRuinous);
  }
}

}  // namespace graph_tune
