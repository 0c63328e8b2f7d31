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

// A long double holds every int64 and every difference of two.
long double range_bound(const OperatorUse& use, size_t input, std::string_view role) {
  if (use.builder.type(use.tensor(input)).elements() != 1) reject("\"{}\" is not a scalar", role);
  if (use.builder.dtype(use.tensor(0)) == DType::kFloat32) return use.constant_reals(input, role)[0];
  if (use.builder.dtype(use.tensor(input)) == DType::kFloat64)
    return use.constant(input, role).values<double>()[0];
  return static_cast<long double>(use.constant_integer(input, role));
}

// The element at each position is start + position * delta.
NodeId range_at_run_time(const OperatorUse& use) {
  Builder& b = use.builder;
  const DType dtype = b.dtype(use.tensor(0));
  std::array<NodeId, 3> scalars{};
  for (size_t i = 0; i < scalars.size(); ++i) scalars[i] = b.reshape(use.tensor(i), {});
  const auto [start, limit, delta] = scalars;
  const NodeId distance = combine(b, Fn::kSub, limit, start);
  const std::optional<Extents> step = b.known_integers(delta);
  Extent count;
  // A distance that is read as an extent is clamped, which would matter beside a longer step.
  if (step && step->is_fixed() && step->front() != 0 &&
      std::abs(static_cast<double>(step->front().fixed())) <=
          (b.known_integers(distance) ? kMaxElements : 1)) {
    const int64_t by = step->front().fixed();
    count = ceil_div(b.integers_of(distance)[0] * (by < 0 ? -1 : 1), std::abs(by));
  } else {
    Formula f(b);
    const DType real = dtype == DType::kFloat32 ? dtype : DType::kFloat64;
    const Scalar whole = cast(f.input(distance), real);
    count =
        b.integers_of(f.map(cast(apply(Fn::kCeil, whole / cast(f.input(delta), real)), DType::kInt64)))[0];
  }
  count = max(count, 0);
  require(b, count <= kMaxElements, "the range is too large: the limit is {} elements", kMaxElements);
  Formula f(b);
  const Scalar offset = cast(f.input(positions(b, count)), dtype);
  const Scalar scaled = offset * f.input(delta);
  return f.map(f.input(start) + scaled);
}

// "stash_type" only bears on 16-bit floats, which are computed as float32 anyway.
Results range(OperatorUse& use) {
  Builder& b = use.builder;
  if (std::ranges::any_of(use.tensors(), [&](NodeId x) { return b.value(x) == nullptr; }))
    return {range_at_run_time(use)};
  const long double start = range_bound(use, 0, "start");
  const long double limit = range_bound(use, 1, "limit");
  const long double delta = range_bound(use, 2, "delta");
  if (delta == 0) reject("\"delta\" is zero");
  const DType dtype = b.dtype(use.tensor(0));
  long double steps = (limit - start) / delta;
  if (dtype == DType::kFloat32) steps = static_cast<float>(limit - start) / delta;
  if (dtype == DType::kFloat64) steps = static_cast<double>(limit - start) / static_cast<double>(delta);
  const long double count = std::ceil(steps);

  if (!(count <= kMaxElements)) reject("the range is too large: the limit is {} elements", kMaxElements);

  const Shape shape = {static_cast<int64_t>(std::max(count, 0.0L))};
  Tensor tensor = b.allocate({is_real(dtype) ? dtype : DType::kInt64, shape});
  with_type(tensor.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < shape[0]; ++i)
      tensor.values<T>()[i] = static_cast<T>(start + static_cast<long double>(i) * delta);
  });

  return {convert(b, b.constant(tensor), dtype)};
}

Results eye_like(OperatorUse& use) {
  Builder& b = use.builder;
  const ValueType& like = b.type(use.tensor(0));
  if (like.rank() != 2) reject("the input is {}, not a matrix", to_string(like));
  DType dtype = use.find("dtype") != nullptr ? use.result_type("dtype") : like.dtype;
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
