// Operators that make a tensor from attributes and sizes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

Results constant(OperatorUse& use) {
  Builder& b = use.builder;
  if (use.attributes.size() != 1) reject("it has {} values, not one", use.attributes.size());
  const std::string& name = use.attributes[0].name;
  if (name == "value") return {use.stored(name)};
  if (name == "value_int") return {b.integers({use.integer(name)}, {})};
  if (name == "value_float") return {b.scalar(use.real(name), DType::kFloat32)};
  if (name == "value_ints") {
    const std::vector<int64_t> values = use.integers(name);
    return {b.integers(values, {std::ssize(values)})};
  }
  const std::vector<float> values = use.reals(name);
  Tensor tensor = b.allocate({DType::kFloat32, {std::ssize(values)}});
  std::ranges::copy(values, tensor.values<float>().begin());
  return {b.constant(tensor)};
}

Results constant_of_shape(OperatorUse& use) {
  Builder& b = use.builder;
  const Extents shape = use.sizes(0, "shape");
  const NodeId value = use.find("value") != nullptr ? use.stored("value") : b.scalar(0, DType::kFloat32);
  return {b.expand(b.reshape(value, {}), shape)};
}

Results shape(OperatorUse& use) {
  const Extents& whole = use.builder.shape(use.tensor(0));
  const int64_t rank = std::ssize(whole);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(use.integer("start", 0));
  const int64_t end = std::max(start, bound(use.integer("end", rank)));
  return {use.builder.integers(Extents(whole.begin() + start, whole.begin() + end), {end - start})};
}

Results size(OperatorUse& use) {
  return {use.builder.integers({use.builder.type(use.tensor(0)).elements()}, {})};
}

// ceil((limit - start) / delta), which is divided in float64 as ONNX Runtime does: 0.01F is a little below a
// hundredth, so Range(0, 1, 0.01F) has 101 elements. It is -1 if that is no number, or delta is zero.
NodeId range_length(Builder& b, NodeId start, NodeId limit, NodeId delta) {
  Formula f(b);
  const Scalar first = f.input(start);
  const Scalar end = f.input(limit);
  const Scalar wide_first = cast(first, DType::kFloat64);
  Scalar distance = cast(end, DType::kFloat64) - wide_first;
  if (!is_real(first.dtype())) {  // a float64 lacks the last digits of a large int64
    const Scalar exact = end - first;
    const Scalar descends = end < first;
    const Scalar wraps = descends ^ (exact < 0);
    distance = select(wraps, distance, cast(exact, DType::kFloat64));
  }
  const Scalar step = cast(f.input(delta), DType::kFloat64);
  const Scalar length = max(0, apply(Fn::kCeil, distance / step));
  const Scalar is_number = equal(length, length);
  const Scalar is_valid = is_number & !equal(step, 0);
  return f.map(cast(select(is_valid, length, -1), DType::kInt64));
}

// Where it can, the count is an expression of the open dimensions.
Extent range_count(Builder& b, NodeId start, NodeId limit, NodeId delta) {
  const std::optional<Extents> step = b.known_integers(delta);
  if (step && step->is_fixed() && step->front() != 0 &&
      (b.value(start) == nullptr || b.value(limit) == nullptr)) {
    const int64_t by = step->front().fixed();
    const NodeId distance = combine(b, Fn::kSub, limit, start);
    // A distance that is read as an extent is clamped, which would matter beside a longer step.
    if (std::abs(static_cast<double>(by)) <= (b.known_integers(distance) ? kMaxElements : 1))
      return max(ceil_div(b.integers_of(distance)[0] * (by < 0 ? -1 : 1), std::abs(by)), 0);
  }
  const Extent count = b.integers_of(range_length(b, start, limit, delta))[0];
  require(b, count >= 0, "\"delta\" is zero, or the range has no length because of a NaN");
  return max(count, 0);
}

// As positions(), but a constant however long it is.
NodeId stored_positions(Builder& b, int64_t count) {
  Tensor tensor = b.allocate({DType::kInt64, {count}});
  std::iota(tensor.values<int64_t>().begin(), tensor.values<int64_t>().end(), 0);
  return b.constant(tensor);
}

// The builder folds it if its inputs are constant, so a range is the same whenever it is computed.
// "stash_type" only bears on 16-bit floats, which are computed more exactly anyway.
Results range(OperatorUse& use) {
  Builder& b = use.builder;
  const DType dtype = b.dtype(use.tensor(0));
  const DType wide = is_real(dtype) ? DType::kFloat64 : DType::kInt64;
  const auto scalar = [&](size_t input, std::string_view role) {
    const NodeId x = use.tensor(input);
    require(b, equal(b.type(x).elements(), 1), "\"{}\" is not a scalar", role);
    if (b.dtype(x) != dtype)
      reject("\"{}\" is {}, but \"start\" is {}", role, to_string(b.dtype(x)), to_string(dtype));
    return convert(b, b.reshape(x, {}), wide);
  };
  const NodeId start = scalar(0, "start");
  const NodeId limit = scalar(1, "limit");
  const NodeId delta = scalar(2, "delta");
  const Extent count = range_count(b, start, limit, delta);
  require(b, count <= kMaxElements, "the range is too large: the limit is {} elements", kMaxElements);
  const bool is_constant = count.is_fixed() && b.value(start) != nullptr && b.value(delta) != nullptr;
  Formula f(b);
  const Scalar offset =
      cast(f.input(is_constant ? stored_positions(b, count.fixed()) : positions(b, count)), wide);
  const Scalar scaled = offset * f.input(delta);
  return {f.map(cast(f.input(start) + scaled, dtype))};
}

Results eye_like(OperatorUse& use) {
  Builder& b = use.builder;
  const ValueType& like = b.type(use.tensor(0));
  if (like.rank() != 2) reject("the input is {}, not a matrix", to_string(like));
  use.sets_result_type = use.find("dtype") != nullptr;
  DType dtype = use.sets_result_type ? use.result_type("dtype") : like.dtype;
  if (dtype == DType::kFloat16)
    std::tie(dtype, use.foreign_result) = std::pair(DType::kFloat32, ElementType::kFloat16);
  const NodeId rows = b.reshape(positions(b, like.shape[0]), {like.shape[0], 1});
  const NodeId diagonals = combine(b, Fn::kSub, positions(b, like.shape[1]), rows);
  return {convert(b, combine(b, Fn::kEqual, diagonals, b.integers({use.integer("k", 0)}, {})), dtype)};
}

constexpr Operator kOperators[] = {
    {"Constant", 0, "value value_float value_floats value_int value_ints", constant},
    {"ConstantOfShape", 1, "value", constant_of_shape},
    {"EyeLike", 1, "dtype k", eye_like},
    {"Range", 3, "stash_type", range},
    {"Shape", 1, "end start", shape, "", Foreign::kRead},
    {"Size", 1, "", size, "", Foreign::kRead},
};

}  // namespace

NodeId positions(Builder& builder, const Extent& count) {
  Formula f(builder);
  f.span({count});
  return f.map(f.position(0));
}

std::span<const Operator> constant_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
