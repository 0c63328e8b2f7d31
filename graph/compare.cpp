#include "graph/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "graph/dtype.h"

namespace graph_tune {
namespace {

constexpr double kMargin = 3;
constexpr double kFloat16Noise = 4e-3;

Expr quantising_early(const Expr& expr) {
  Expr early;
  std::vector<int> numbers;
  for (Term term : expr.terms) {
    for (int& arg : term.args) arg = arg >= 0 ? numbers[arg] : arg;
    if (term.fn == Fn::kQuantize)
      term.args[0] =
          early.apply(Fn::kAdd, term.args[0], early.apply(Fn::kMul, term.args[1], early.real(0.1)));
    numbers.push_back(static_cast<int>(early.terms.size()));
    early.terms.push_back(term);
  }
  return early;
}

}  // namespace

int64_t count_unequal(const Tensor& actual, const Tensor& expected) {
  const size_t size = size_of(expected.dtype());
  int64_t wrong = 0;
  for (size_t at = 0; at < expected.type().bytes(); at += size)
    wrong += std::memcmp(actual.data() + at, expected.data() + at, size) != 0;
  return wrong;
}

double difference(const Tensor& actual, const Tensor& expected) {
  if (is_real(expected.dtype()) || actual.type() != expected.type()) return relative_error(actual, expected);
  const auto unequal = static_cast<double>(count_unequal(actual, expected));
  return unequal == 0 ? 0 : unequal / static_cast<double>(expected.type().elements());
}

bool is_all_nan(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat16) return is_all_nan(converted(tensor, DType::kFloat32));
  return with_type(tensor.dtype(), [&]<class T>(T) {
    return std::ranges::all_of(tensor.values<T>(), [](T value) { return std::isnan(value); });
  });
}

std::vector<double> rounding_noise(const Graph& graph, std::span<const Tensor> inputs,
                                   std::span<const Tensor> outputs, const EvaluationOptions& options) {
  Graph early;
  std::tie(early.inputs, early.outputs) = std::tie(graph.inputs, graph.outputs);
  bool quantises = false;
  bool has_halves = false;
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    if (Expr* expr = expression_of(node.op)) {
      for (const Term& term : expr->terms) {
        has_halves |= term.fn == Fn::kCast && term.dtype == DType::kFloat16;
        quantises |= term.fn == Fn::kQuantize;
      }
      *expr = quantising_early(*expr);
    }
    if (auto* matmul = std::get_if<op::MatMul>(&node.op))
      quantises |= std::exchange(matmul->blocks.rounds_data, false);
    early.add(std::move(node));
  }
  std::vector<double> noise(outputs.size(), has_halves ? kFloat16Noise : 0);
  if (!quantises) return noise;
  const std::vector<Tensor> moved = evaluate(early, inputs, options);
  for (size_t i = 0; i < noise.size(); ++i) {
    if (const double by = difference(moved[i], outputs[i]); std::isfinite(by)) noise[i] += kMargin * by;
  }
  return noise;
}

}  // namespace graph_tune
