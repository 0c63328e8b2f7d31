#include "driver/precision/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "driver/model.h"
#include "graph/dtype.h"
#include "graph/reference.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

constexpr size_t kLeastSamples = 6;
constexpr int kDeepestConcat = 4;

bool is_finite(const Tensor& tensor) {
  if (!is_real(tensor.dtype())) return true;
  const Tensor doubles = converted(tensor, DType::kFloat64);
  return std::ranges::all_of(doubles.values<double>(), [](double value) { return std::isfinite(value); });
}

// Visits each element's field, its value in `a`, and that in `b`.
template <class Visit>
void for_each_pair(const Tensors& labels, const Tensors& a, const Tensors& b, const Visit& visit) {
  for (size_t output = 0; output < labels.size(); ++output) {
    const std::span<const int32_t> fields = labels[output].values<int32_t>();
    const Tensor first = converted(a[output], DType::kFloat64);
    const Tensor second = converted(b[output], DType::kFloat64);
    const double* x = first.values<double>().data();
    const double* y = second.values<double>().data();
    for (size_t i = 0; i < fields.size(); ++i) visit(fields[i], x[i], y[i]);
  }
}

}  // namespace

Samples::Samples(const Model& model, const std::vector<NamedTensors>& given) {
  if (given.size() < kLeastSamples)
    throw InputError(fmt::format(
        "too few calibration samples: there are {}, and it takes at least {}; 50 or more are best",
        given.size(), kLeastSamples));
  std::map<std::string, size_t> different;
  for (const NamedTensors& sample : given) {
    const size_t number = inputs.size();
    try {
      inputs.push_back(in_order(model.inputs(), sample));
    } catch (const InputError& error) {
      throw InputError(fmt::format("calibration sample {}: {}", number, error.what()));
    }
    std::string own;
    for (const auto& [name, tensor] : sample) {
      if (!is_finite(tensor))
        throw InputError(
            fmt::format("calibration sample {}: input \"{}\" holds NaN or infinity", number, name));
      own += graph_tune::digest({reinterpret_cast<const char*>(tensor.data()), tensor.type().bytes()});
    }
    digest = graph_tune::digest(digest + own);
    all.push_back(number);
    (different.try_emplace(own, different.size()).first->second % 3 == 2 ? held_out : calibrating)
        .push_back(number);
  }
  if (different.size() < kLeastSamples) {
    throw InputError(
        fmt::format("the {} calibration samples are {}alike, and it takes at least {} different ones",
                    given.size(), different.size() == 1 ? "all " : "mostly ", kLeastSamples));
  }
}

OutputFields::OutputFields(const Graph& graph) {
  for (const Port& output : graph.outputs) {
    labels_.push_back(label(graph, output.node, 0));
    for (const int32_t field : labels_.back().values<int32_t>()) ++sizes_[field];
  }
}

Tensor OutputFields::label(const Graph& graph, NodeId id, int depth) {
  const Node& node = graph[id];
  const TensorType type{DType::kInt32, node.type.shape.fixed()};
  const bool joins = node.as<op::Concat>() != nullptr && depth < kDeepestConcat;
  if (joins || is_view(node.op)) {
    Tensors inputs;
    for (const NodeId input : node.inputs) inputs.push_back(label(graph, input, depth + (joins ? 1 : 0)));
    return evaluate(node.op, inputs, type);
  }
  Tensor labels(type);
  std::ranges::fill(labels.values<int32_t>(), static_cast<int32_t>(sizes_.size()));
  sizes_.push_back(0);
  return labels;
}

std::vector<double> OutputFields::variances(std::span<const Tensors> outputs,
                                            std::span<const size_t> samples) const {
  std::vector<double> counts(sizes_.size());
  std::vector<double> means(sizes_.size());
  std::vector<double> squares(sizes_.size());
  for (const size_t sample : samples) {
    for_each_pair(labels_, outputs[sample], outputs[sample], [&](int field, double value, double) {
      if (!std::isfinite(value)) return;  // a mask
      const double step = value - means[field];
      means[field] += step / ++counts[field];
      squares[field] += step * (value - means[field]);
    });
  }
  for (size_t field = 0; field < squares.size(); ++field) squares[field] /= std::max(counts[field], 1.0);
  return squares;
}

std::vector<double> OutputFields::squared_errors(const Tensors& outputs, const Tensors& expected,
                                                 std::span<const double> variances) const {
  std::vector<double> sums(sizes_.size());
  for_each_pair(labels_, outputs, expected, [&](int field, double a, double b) {
    if (a != b && !(std::isnan(a) && std::isnan(b)))
      sums[field] += std::isnan(a - b) ? INFINITY : (a - b) * (a - b);
  });
  for (size_t field = 0; field < sums.size(); ++field) {
    if (sums[field] > 0) sums[field] /= sizes_[field] * variances[field];
  }
  return sums;
}

double OutputFields::error(std::span<const Tensors> outputs, std::span<const Tensors> expected,
                           std::span<const size_t> samples) const {
  const std::vector<double> spread = variances(expected, samples);
  std::vector<double> sums(sizes_.size());
  for (const size_t sample : samples)
    std::ranges::transform(sums, squared_errors(outputs[sample], expected[sample], spread), sums.begin(),
                           std::plus());
  return sums.empty() ? 0 : std::sqrt(std::ranges::max(sums) / static_cast<double>(samples.size()));
}

}  // namespace graph_tune
