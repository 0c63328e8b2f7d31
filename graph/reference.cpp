#include "graph/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <random>
#include <stdexcept>

#include "graph/reference/primitives.h"
#include "graph/reference/walk.h"

namespace graph_tune {
namespace {

struct Evaluator {
  reference::Inputs in;
  Tensor& result;
  const reference::Loop& loop;

  void finish(const Expr& epilogue) const {
    if (epilogue == identity_expr()) return;
    std::vector<Tensor> operands(in.begin() + 1, in.end());
    operands[0] = result;
    reference::map({epilogue}, operands, result, loop);
  }

  void operator()(const op::Conv& conv) const {
    reference::convolve(conv, in[0], in[1], result, loop);
    finish(conv.epilogue);
  }
  void operator()(const op::MatMul& matmul) const {
    reference::multiply(in[0], in[1], result, loop);
    finish(matmul.epilogue);
  }
  void operator()(const op::Pool& op) const { reference::pool(op, in[0], result, loop); }
  void operator()(const op::Map& op) const { reference::map(op, in, result, loop); }
  void operator()(const op::Transpose& op) const { reference::transpose(op, in[0], result); }
  void operator()(const op::Slice& op) const { reference::slice(op, in[0], result); }
  void operator()(const op::Concat& op) const { reference::concat(op, in, result); }
  void operator()(const op::Gather& op) const { reference::gather(op, in[0], in[1], result); }
  void operator()(const op::Resample& op) const { reference::resample(op, in[0], result); }
  void operator()(const op::TopK& op) const { reference::top_k(op, in[0], result); }
  void operator()(const op::Scatter& op) const { reference::scatter(op, in, result); }
  void operator()(const op::CumSum& op) const { reference::cum_sum(op, in[0], result); }
  void operator()(const auto&) const { throw std::logic_error("this primitive computes no tensor"); }
};

template <class Real>
double real_error(std::span<const Real> got, std::span<const Real> wanted) {
  double difference = 0;
  double magnitude = std::numeric_limits<Real>::min();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      difference = std::max(difference, std::abs(double{got[i]} - wanted[i]));
      magnitude = std::max(magnitude, std::abs(double{wanted[i]}));
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return INFINITY;
    }
  }
  return difference / magnitude;
}

}  // namespace

Tensor reference::evaluate(const Op& op, Inputs inputs, const TensorType& type, const Loop& loop) {
  if (const auto* constant = std::get_if<op::Constant>(&op)) return constant->value;
  if (std::holds_alternative<op::Reshape>(op)) return inputs[0].reshaped(type.shape);
  Tensor result(type);
  if (type.elements() > 0) std::visit(Evaluator{inputs, result, loop}, op);
  return result;
}

void reference::in_order(int64_t count, const std::function<void(int64_t)>& body) {
  for (int64_t i = 0; i < count; ++i) body(i);
}

Tensor evaluate(const Op& op, std::span<const Tensor> inputs, const TensorType& type) {
  return reference::evaluate(op, inputs, type, reference::in_order);
}

Tensor random_tensor(const TensorType& type, uint64_t seed, float scale) {
  if (type.dtype == DType::kFloat64) {
    Expr widening = identity_expr();
    widening.cast(0, type.dtype);
    const Tensor narrow = random_tensor({DType::kFloat32, type.shape}, seed, scale);
    return evaluate(op::Map{widening}, {&narrow, 1}, type);
  }
  Tensor tensor(type);
  std::mt19937_64 bits(seed);
  if (type.dtype != DType::kFloat32) {
    with_type(type.dtype, [&]<class T>(T) {
      for (T& value : tensor.values<T>()) value = static_cast<T>(bits() & 1);
    });
    return tensor;
  }
  // Box and Muller's method, because std::normal_distribution differs between standard libraries.
  const std::span<float> values = tensor.values<float>();
  for (size_t i = 0; i < values.size(); i += 2) {
    const uint64_t word = bits();
    const float uniform = static_cast<float>((word >> 40) + 1) * 0x1p-24F;
    const float angle = static_cast<float>(word & 0xffffff) * 0x1p-23F * std::numbers::pi_v<float>;
    const float radius = scale * std::sqrt(-2 * std::log(uniform));
    values[i] = radius * std::cos(angle);
    if (i + 1 < values.size()) values[i + 1] = radius * std::sin(angle);
  }
  return tensor;
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type()) return INFINITY;
  if (expected.type().elements() == 0) return 0;
  if (expected.dtype() == DType::kFloat32)
    return real_error(actual.values<float>(), expected.values<float>());
  if (expected.dtype() == DType::kFloat64)
    return real_error(actual.values<double>(), expected.values<double>());
  return std::memcmp(actual.data(), expected.data(), expected.type().bytes()) == 0 ? 0 : INFINITY;
}

}  // namespace graph_tune
