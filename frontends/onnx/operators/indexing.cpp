// Operators that pick or place elements by index or by position.
#include <algorithm>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

NodeId index_tensor(const OperatorUse& use, size_t input) {
  const NodeId indices = use.tensor(input);
  const DType dtype = use.builder.dtype(indices);
  if (dtype != DType::kInt64 && dtype != DType::kInt32)
    reject("the indices are {}, not int64", to_string(dtype));
  return indices;
}

// Builds the place of an element in a row-major tensor, one axis after another. An index that is out of range
// on its own axis makes the place out of range too, so that the Gather that reads it fails.
class FlatIndex {
 public:
  explicit FlatIndex(Formula& f) : f_(f) {}

  void add_position(int axis, const Extent& extent) { append(f_.position(axis), extent); }

  void add_index(NodeId indices, const Extent& extent) {
    const Scalar given = cast(f_.input(indices), DType::kInt64);
    const Scalar size = f_.integer(extent);
    const Scalar negative = given < 0;
    const Scalar index = select(negative, given + size, given);
    const Scalar from_start = 0 <= index;
    const Scalar inside = from_start & (index < size);
    valid_ = valid_ ? *valid_ & inside : inside;
    append(index, extent);
  }

  NodeId finish() {
    if (!valid_ || !place_) reject("it has no index");
    return f_.map(select(*valid_, *place_, f_.integer(elements_)));
  }

 private:
  void append(Scalar index, const Extent& extent) {
    place_ = place_ ? *place_ * f_.integer(extent) + index : index;
    elements_ *= extent;
  }

  Formula& f_;
  std::optional<Scalar> place_;
  std::optional<Scalar> valid_;
  Extent elements_ = 1;
};

// The row-major places in `data` that indices along one axis name.
NodeId places_along_axis(Builder& b, NodeId data, NodeId indices, int axis) {
  const Extents& shape = b.shape(data);
  Formula f(b);
  FlatIndex place(f);
  for (int i = 0; i < b.rank(data); ++i) {
    b.require(b.rank(indices) != b.rank(data) ? Condition{-1}
              : i == axis                     ? Condition{}
                                              : b.shape(indices)[i] <= shape[i],
              [&] {
                return fmt::format("indices of shape {} do not fit {}", shape_text(b.shape(indices)),
                                   to_string(b.type(data)));
              });
    if (i == axis) {
      place.add_index(indices, shape[i]);
    } else {
      place.add_position(i, shape[i]);
    }
  }
  return place.finish();
}

NodeId flattened(Builder& b, NodeId x) { return b.reshape(x, {b.type(x).elements()}); }

NodeId take_along_axis(Builder& b, NodeId data, NodeId indices, int axis) {
  const NodeId places = places_along_axis(b, data, indices, axis);
  return b.gather(flattened(b, data), places, 0);
}

Results gather(OperatorUse& use) {
  const NodeId data = use.tensor(0);
  const int axis = checked_axis(use.integer("axis", 0), use.builder.rank(data));
  Builder& b = use.builder;
  const Extent extent = b.shape(data)[axis];
  const Tensor* index = b.value(use.tensor(1));
  if (extent.is_fixed() || index == nullptr || index->type() != TensorType{DType::kInt64, {}})
    return {b.gather(data, use.tensor(1), axis)};
  // One position, as of a classifier's token, is a slice, which passes can move.
  const int64_t position = std::clamp(index->values<int64_t>()[0], -kMaxElements - 1, kMaxElements);
  require(b, extent > (position < 0 ? -1 - position : position), "the index {} is out of range", position);
  Extents shape = b.shape(data);
  shape.erase(shape.begin() + axis);
  return {b.reshape(b.slice_axis(data, axis, position < 0 ? extent + position : position, 1), shape)};
}

Results gather_elements(OperatorUse& use) {
  const NodeId data = use.tensor(0);
  const int axis = checked_axis(use.integer("axis", 0), use.builder.rank(data));
  return {take_along_axis(use.builder, data, index_tensor(use, 1), axis)};
}

Results gather_nd(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId data = use.tensor(0);
  const NodeId indices = index_tensor(use, 1);
  const Extents& shape = b.shape(data);
  const Extents& index_shape = b.shape(indices);
  const int64_t batch = use.integer("batch_dims", 0);
  const auto misfit = [&] {
    return fmt::format("indices of shape {} with {} batch axes do not fit {}", shape_text(index_shape), batch,
                       to_string(b.type(data)));
  };
  if (batch < 0 || batch >= b.rank(indices) || index_shape.back().fixed() < 1 ||
      batch + index_shape.back().fixed() > b.rank(data))
    reject("{}", misfit());
  for (int axis = 0; axis < batch; ++axis) b.unite(shape[axis], index_shape[axis], misfit);
  const int indexed = static_cast<int>(batch + index_shape.back().fixed());
  Formula f(b);
  FlatIndex place(f);
  for (int axis = 0; axis < batch; ++axis) place.add_position(axis, shape[axis]);
  for (int64_t axis = batch; axis < indexed; ++axis) {
    const NodeId column = b.slice_axis(indices, b.rank(indices) - 1, axis - batch, 1);
    place.add_index(b.reshape(column, {index_shape.begin(), index_shape.end() - 1}), shape[axis]);
  }
  Extents rows(shape.begin() + indexed - 1, shape.end());
  rows[0] = shape.product(0, indexed);
  const NodeId flat = b.reshape(data, rows);
  return {b.gather(flat, place.finish(), 0)};
}

NodeId scatter(const OperatorUse& use, NodeId data, NodeId indices, NodeId updates) {
  using Combine = op::Scatter::Combine;
  Builder& b = use.builder;
  if (b.rank(indices) == 0 || b.shape(indices).back().fixed() > b.rank(data)) {
    reject("indices of shape {} do not fit {}", shape_text(b.shape(indices)), to_string(b.type(data)));
  }
  ValueType expected{b.dtype(data), {b.shape(indices).begin(), b.shape(indices).end() - 1}};
  expected.shape.insert(expected.shape.end(), b.shape(data).begin() + b.shape(indices).back().fixed(),
                        b.shape(data).end());
  const auto misfit = [&] {
    return fmt::format("the updates are {}, but must be {}", to_string(b.type(updates)), to_string(expected));
  };
  if (b.dtype(updates) != expected.dtype) reject("{}", misfit());
  updates = b.conform(updates, expected.shape, misfit);
  const std::map<std::string_view, Combine> combines = {{"none", Combine::kReplace},
                                                        {"add", Combine::kAdd},
                                                        {"mul", Combine::kMul},
                                                        {"min", Combine::kMin},
                                                        {"max", Combine::kMax}};
  const Combine combine = combines.at(use.choice("reduction", {"none", "add", "mul", "min", "max"}));
  if (combine != Combine::kReplace && b.dtype(data) == DType::kBool) refuse("a reduction of bool operands");
  if (expected.is_empty()) return data;
  if (b.shape(indices).back() == 0) refuse("indices of no coordinates");
  return b.add(op::Scatter{combine}, {data, indices, updates}, b.type(data));
}

Results scatter_nd(OperatorUse& use) {
  const NodeId indices = convert(use.builder, index_tensor(use, 1), DType::kInt64);
  return {scatter(use, use.tensor(0), indices, use.tensor(2))};
}

Results scatter_elements(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId data = use.tensor(0);
  const int axis = checked_axis(use.integer("axis", 0), b.rank(data));
  const NodeId places = places_along_axis(b, data, index_tensor(use, 1), axis);
  Extents shape = b.shape(places);
  shape.push_back(1);
  const NodeId indices = b.reshape(places, shape);
  return {b.reshape(scatter(use, flattened(b, data), indices, use.tensor(2)), b.shape(data))};
}

Results one_hot(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId indices = convert(b, use.tensor(0), DType::kInt64);
  const int axis = checked_axis(use.integer("axis", -1), b.rank(indices) + 1);
  const Extent depth = b.checked(b.integers_of(convert(b, b.reshape(use.tensor(1), {}), DType::kInt64)))[0];
  Extents shape = b.shape(indices);
  shape.insert(shape.begin() + axis, 1);
  Extents classes(shape.size(), 1);
  classes[axis] = depth;
  const NodeId values = b.reshape(use.tensor(2), {2});

  Formula f(b);
  const Scalar given = f.input(b.reshape(indices, shape));
  const Scalar wrapped = given + f.integer(use.opset < 11 ? Extent() : depth);
  const Scalar index = select(given < 0, wrapped, given);
  const Scalar is_hot = equal(index, f.input(b.reshape(positions(b, depth), classes)));
  const Scalar cold = f.input(b.slice_axis(values, 0, 0, 1));
  return {f.map(select(is_hot, f.input(b.slice_axis(values, 0, 1, 1)), cold))};
}

// The results are always sorted, which sorted=0 allows.
Results top_k(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  if (b.dtype(x) == DType::kBool) refuse("bool operands");
  const int axis = checked_axis(use.integer("axis", -1), b.rank(x));
  const Extent k = use.opset < 10 ? use.integer("k") : use.size(1, "K");
  Extents shape = b.shape(x);
  require(b, (k >= 0) & (max(k, 0) <= shape[axis]), "k is {}, but the axis has {} elements", k, shape[axis]);
  shape[axis] = max(k, 0);
  const NodeId indices = b.add(op::TopK{axis, use.flag("largest", true)}, {x}, {DType::kInt64, shape});
  return {take_along_axis(b, x, indices, axis), indices};
}

Results cum_sum(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  if (b.dtype(x) == DType::kBool) refuse("bool operands");
  const int axis = checked_axis(use.constant_integer(1, "axis"), b.rank(x));
  return {b.add(op::CumSum{axis, use.flag("exclusive"), use.flag("reverse")}, {x}, b.type(x))};
}

Results reverse_sequence(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId data = use.tensor(0);
  const int64_t time = use.integer("time_axis", 0);
  const int64_t batch = use.integer("batch_axis", 1);
  if (b.rank(data) < 2 || std::min(time, batch) != 0 || std::max(time, batch) != 1)
    reject("\"time_axis\" and \"batch_axis\" must be the first two axes of {}", to_string(b.type(data)));
  const Extents& shape = b.shape(data);
  Extents by_step = {1, 1};
  Extents by_sequence = {1, 1};
  by_step[time] = shape[time];
  by_sequence[batch] = shape[batch];
  // A length past the end gives an index that is out of range.
  Formula f(b);
  const Scalar step = f.input(b.reshape(positions(b, shape[time]), by_step));
  const Scalar length = cast(f.input(b.reshape(index_tensor(use, 1), by_sequence)), DType::kInt64);
  const Scalar mirrored = length - 1 - step;
  const NodeId sources = f.map(select(step < length, mirrored, step));
  const NodeId rows = b.reshape(data, {shape[0], shape[1], shape.product(2, b.rank(data))});
  const NodeId indices = b.expand(b.reshape(sources, {shape[0], shape[1], 1}), b.shape(rows));
  return {b.reshape(take_along_axis(b, rows, indices, static_cast<int>(time)), shape)};
}

Results trilu(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId data = use.tensor(0);
  if (b.rank(data) < 2) reject("the input is {}, not a matrix", to_string(b.type(data)));
  Formula f(b);
  const Scalar x = f.input(data);
  const Scalar column = f.position(b.rank(data) - 1);
  const Scalar diagonal = column - f.position(b.rank(data) - 2);
  const Scalar k = use.has(1) ? f.input(b.reshape(use.tensor(1), {})) : f.integer(0);
  return {f.map(select(use.flag("upper", true) ? k <= diagonal : diagonal <= k, x, 0))};
}

constexpr Operator kOperators[] = {
    {"CumSum", 2, "exclusive reverse", cum_sum, "constant axis; runs as plain C++"},
    {"Gather", 2, "axis", gather, "an index out of range fails the run", Foreign::kMoved},
    {"GatherElements", 2, "axis", gather_elements, "an index out of range fails the run", Foreign::kMoved},
    {"GatherND", 2, "batch_dims", gather_nd, "an index out of range fails the run", Foreign::kMoved},
    {"OneHot", 3, "axis", one_hot},
    {"ReverseSequence", 2, "batch_axis time_axis", reverse_sequence, "", Foreign::kMoved},
    {"ScatterElements", 3, "axis reduction", scatter_elements, "runs as plain C++"},
    {"ScatterND", 3, "reduction", scatter_nd, "runs as plain C++"},
    {"TopK", 2, "axis k largest sorted", top_k, "runs as plain C++"},
    {"Trilu", 2, "upper", trilu},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
