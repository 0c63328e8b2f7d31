// Reductions. Each is one Map.
#include <limits>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

using Body = Scalar (*)(Formula& f, Scalar x);

Scalar sum(Formula& f, Scalar x) { return f.sum(x); }
Scalar mean(Formula& f, Scalar x) { return f.mean(x); }
Scalar product(Formula& f, Scalar x) { return f.product(x); }
Scalar largest(Formula& f, Scalar x) { return f.largest(x); }
Scalar smallest(Formula& f, Scalar x) { return f.smallest(x); }
Scalar sum_square(Formula& f, Scalar x) { return f.sum(x * x); }
Scalar log_sum(Formula& f, Scalar x) { return log(f.sum(x)); }
Scalar l1(Formula& f, Scalar x) { return f.sum(abs(x)); }
// float32 has too few digits for an integer.
Scalar as_real(Scalar x) { return is_real(x.dtype()) ? x : cast(x, DType::kFloat64); }

Scalar l2(Formula& f, Scalar x) {
  const Scalar real = as_real(x);
  return cast(sqrt(f.sum(real * real)), x.dtype());
}

// The shift keeps exp from overflowing. An infinite one would turn the result into NaN.
Scalar log_sum_exp(Formula& f, Scalar x) {
  const Scalar real = as_real(x);
  const Scalar peak = f.largest(real);
  const Scalar shift = select(abs(peak) < std::numeric_limits<double>::infinity(), peak, 0);
  return cast(log(f.sum(exp(real - shift))) + shift, x.dtype());
}

template <Body kBody, int kAxesInputSince = 18>
Results reduce(OperatorUse& use) {
  const NodeId x = use.tensor(0);
  const int rank = use.builder.rank(x);
  std::vector<int> axes =
      checked_axes(use.moved_integers("axes", 1, kAxesInputSince).value_or(Shape()), rank);
  if (axes.empty() && !use.flag("noop_with_empty_axes")) axes = axis_range(0, rank);
  Formula f(use.builder, axes);
  return {f.reduce(kBody(f, f.input(x)), use.flag("keepdims", true))};
}

template <Body kBody>
Results global_pool(OperatorUse& use) {
  const NodeId x = use.float_tensor(0, 2);
  Formula f(use.builder, axis_range(2, use.builder.rank(x)));
  return {f.reduce(kBody(f, f.input(x)))};
}

template <Body kBest>
Scalar position_of_best(Formula& f, Scalar x, int axis, const Extent& extent, bool last) {
  Scalar is_best = equal(x, kBest(f, x));
  // A NaN is the best, as in NumPy and PyTorch, and equals nothing.
  if (is_real(x.dtype())) is_best = is_best ^ !equal(x, x);
  const Scalar position = f.position(axis);
  return last ? f.largest(select(is_best, position, 0))
              : f.smallest(select(is_best, position, f.integer(extent - 1)));
}

template <Body kBest>
Results position_of(OperatorUse& use) {
  const NodeId data = use.tensor(0);
  const int axis = checked_axis(use.integer("axis", 0), use.builder.rank(data));
  const Extent extent = use.builder.shape(data)[axis];
  require(use.builder, extent > 0, "axis {} is empty", axis);
  Formula f(use.builder, {axis});
  const Scalar result =
      position_of_best<kBest>(f, f.input(data), axis, extent, use.flag("select_last_index"));
  return {f.reduce(result, use.flag("keepdims", true))};
}

// Before opset 13, it ran over all the axes from "axis" on.
Results hardmax(OperatorUse& use) {
  Builder& b = use.builder;
  NodeId data = use.real_tensor(0);
  const Extents& shape = b.shape(data);
  int axis = checked_axis(use.integer("axis", use.opset < 13 && shape.size() > 1 ? 1 : -1), b.rank(data));
  if (use.opset < 13) {
    data = b.reshape(data, {shape.product(0, axis), shape.product(axis, b.rank(data))});
    axis = 1;
  }
  Formula f(b, {axis});
  const Scalar best = position_of_best<largest>(f, f.input(data), axis, b.shape(data)[axis], false);
  return {b.reshape(f.map(cast(equal(f.position(axis), best), b.dtype(data))), shape)};
}

Results global_lp_pool(OperatorUse& use) {
  const NodeId x = use.float_tensor(0, 2);
  const double p = norm_order(use);
  Formula f(use.builder, axis_range(2, use.builder.rank(x)));
  return {f.reduce(power(f.sum(power(abs(f.input(x)), p)), 1 / p))};
}

constexpr std::string_view kReduceAttributes = "axes keepdims noop_with_empty_axes";

constexpr Operator kOperators[] = {
    {"ArgMax", 1, "axis keepdims select_last_index", position_of<largest>},
    {"ArgMin", 1, "axis keepdims select_last_index", position_of<smallest>},
    {"GlobalAveragePool", 1, "", global_pool<mean>},
    {"GlobalLpPool", 1, "p", global_lp_pool},
    {"GlobalMaxPool", 1, "", global_pool<largest>},
    {"Hardmax", 1, "axis", hardmax},
    {"ReduceL1", 2, kReduceAttributes, reduce<l1>, "constant axes"},
    {"ReduceL2", 2, kReduceAttributes, reduce<l2>, "constant axes"},
    {"ReduceLogSum", 2, kReduceAttributes, reduce<log_sum>, "constant axes"},
    {"ReduceLogSumExp", 2, kReduceAttributes, reduce<log_sum_exp>, "constant axes"},
    {"ReduceMax", 2, kReduceAttributes, reduce<largest>, "constant axes"},
    {"ReduceMean", 2, kReduceAttributes, reduce<mean>, "constant axes"},
    {"ReduceMin", 2, kReduceAttributes, reduce<smallest>, "constant axes"},
    {"ReduceProd", 2, kReduceAttributes, reduce<product>, "constant axes"},
    {"ReduceSum", 2, kReduceAttributes, reduce<sum, 13>, "constant axes"},
    {"ReduceSumSquare", 2, kReduceAttributes, reduce<sum_square>, "constant axes"},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
