#include "graph/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <random>
#include <stdexcept>

#include "graph/block_weights.h"
#include "graph/reference/primitives.h"
#include "graph/reference/walk.h"
#include "graph/scaled_rows.h"

namespace graph_tune {
namespace {

struct Evaluator {
  reference::Inputs in;
  Tensor& result;
  const reference::Loop& loop;

  // `sum` fills a tensor with the sums of the products of two: in double for integers, where those are exact.
  void multiply(const Expr& epilogue,
                const std::function<void(const Tensor&, const Tensor&, Tensor&)>& sum) const {
    const DType dtype = is_real(in[0].dtype()) ? DType::kFloat32 : DType::kFloat64;
    Tensor sums = result.dtype() == dtype ? result : Tensor({dtype, result.shape()});
    sum(converted(in[0], dtype), converted(in[1], dtype), sums);
    if (dtype == DType::kFloat32 && epilogue == identity_expr()) return;
    std::vector<Tensor> operands(in.begin() + 1, in.end());
    operands[0] =
        converted(dtype == DType::kFloat64 ? converted(sums, DType::kInt64) : sums, sum_type(epilogue));
    reference::map({epilogue}, operands, result, loop);
  }

  void multiply_scaled_rows(const op::MatMul& matmul) const {
    const ScaledRows rows = scale_rows(in[0], in.back(), matmul.limits.data);
    Tensor sums({DType::kFloat64, result.shape()});
    reference::multiply(converted(rows.integers, DType::kFloat64), converted(in[1], DType::kFloat64), sums,
                        loop);
    std::vector<Tensor> operands(in.begin() + 1, in.end() - 1);
    operands[0] = converted(sums, DType::kFloat32);
    const std::span<float> values = operands[0].values<float>();
    for (size_t i = 0, columns = result.shape().back(); i < values.size(); ++i)
      values[i] *= rows.scales[i / columns];
    reference::map({matmul.epilogue}, operands, result, loop);
  }

  void operator()(const op::Conv& conv) const {
    multiply(conv.epilogue, [&](const Tensor& a, const Tensor& b, Tensor& sums) {
      reference::convolve(conv, a, b, sums, loop);
    });
  }
  void operator()(const op::MatMul& matmul) const {
    if (const Blocks& blocks = matmul.blocks; blocks.bits > 0) {
      std::vector<Tensor> floats(in.begin(), in.end());
      if (blocks.rounds_data) floats[0] = rounded_in_blocks(in[0], blocks.size);
      floats[1] = dequantised(in[1], blocks);
      return Evaluator{floats, result, loop}(op::MatMul{matmul.epilogue});
    }
    if (scales_rows(matmul, in[0].dtype())) return multiply_scaled_rows(matmul);
    multiply(matmul.epilogue,
             [&](const Tensor& a, const Tensor& b, Tensor& sums) { reference::multiply(a, b, sums, loop); });
  }
  void operator()(const op::Attention& op) const { reference::attention(op, in, result, loop); }
  void operator()(const op::Append& /*op*/) const { reference::append(in, result); }
  void operator()(const op::Pool& op) const {
    Tensor pooled({DType::kFloat32, result.shape()});
    reference::pool(op, converted(in[0], DType::kFloat32), pooled, loop);
    if (!is_real(result.dtype())) {  // a dilated window may miss the image
      for (float& value : pooled.values<float>())
        value = std::max(value, static_cast<float>(range_of(result.dtype()).first));
    }
    result = converted(pooled, result.dtype());
  }
  void operator()(const op::Map& op) const { reference::map(op, in, result, loop); }
  void operator()(const op::Transpose& op) const { reference::transpose(op, in[0], result); }
  void operator()(const op::Slice& op) const { reference::slice(op, in[0], result); }
  void operator()(const op::Concat& op) const { reference::concat(op, in, result); }
  void operator()(const op::Gather& op) const { reference::gather(op, in[0], in[1], result); }
  void operator()(const op::Resample& op) const { reference::resample(op, in, result); }
  void operator()(const op::TopK& op) const { reference::top_k(op, in[0], result); }
  void operator()(const op::Scatter& op) const { reference::scatter(op, in, result); }
  void operator()(const op::CumSum& op) const { reference::cum_sum(op, in[0], result); }
  void operator()(const op::Integers& op) const {
    with_type(result.dtype(), [&]<class T>(T) {
      std::ranges::transform(op.values, result.values<T>().begin(),
                             [](const Extent& value) { return static_cast<T>(value.fixed()); });
    });
  }
  void operator()(const op::Find& /*op*/) const { reference::find(in[0], result); }
  void operator()(const op::Suppress& /*op*/) const { reference::suppress(in, result); }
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
  if (is_real(type.dtype) && type.dtype != DType::kFloat32)
    return converted(random_tensor({DType::kFloat32, type.shape}, seed, scale), type.dtype);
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
  if (expected.dtype() == DType::kFloat16)
    return relative_error(converted(actual, DType::kFloat32), converted(expected, DType::kFloat32));
  if (expected.dtype() == DType::kFloat32)
    return real_error(actual.values<float>(), expected.values<float>());
  if (expected.dtype() == DType::kFloat64)
    return real_error(actual.values<double>(), expected.values<double>());
  return std::memcmp(actual.data(), expected.data(), expected.type().bytes()) == 0 ? 0 : INFINITY;
}

}  // namespace graph_tune
