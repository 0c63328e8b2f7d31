// The builder's shape inference, primitive by primitive.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "graph/builder.h"
#include "graph_tune/error.h"

namespace graph_tune {

NodeId Builder::reshape(NodeId x, Shape shape) {
  if (shape == type(x).shape) return x;
  check_shape(shape);
  TensorType result{dtype(x), std::move(shape)};
  if (result.elements() != type(x).elements()) {
    throw InputError(
        fmt::format("{} cannot be reshaped to {}", to_string(type(x)), shape_text(result.shape)));
  }
  return add(op::Reshape{}, {x}, std::move(result));
}

NodeId Builder::with_rank(NodeId x, int rank) {
  Shape result = shape(x);
  if (std::ssize(result) >= rank) return x;
  result.insert(result.begin(), rank - result.size(), 1);
  return reshape(x, std::move(result));
}

NodeId Builder::transpose(NodeId x, std::vector<int> permutation) {
  std::vector<int> identity(rank(x));
  std::iota(identity.begin(), identity.end(), 0);
  if (permutation == identity) return x;
  if (!std::ranges::is_permutation(permutation, identity)) {
    throw InputError(fmt::format("[{}] is not a permutation of the axes of {}", fmt::join(permutation, ","),
                                 to_string(type(x))));
  }
  TensorType result{dtype(x), {}};
  for (const int axis : permutation) result.shape.push_back(shape(x)[axis]);
  return add(op::Transpose{std::move(permutation)}, {x}, std::move(result));
}

NodeId Builder::slice(NodeId x, op::Slice slice, Shape shape) {
  bool whole = shape == type(x).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) slice.steps[axis] = 1;
    whole = whole && slice.starts[axis] == 0 && slice.steps[axis] == 1;
  }
  return whole ? x : add(std::move(slice), {x}, {dtype(x), std::move(shape)});
}

NodeId Builder::slice_axis(NodeId x, int axis, int64_t start, int64_t count, int64_t step) {
  op::Slice part{Shape(rank(x), 0), Shape(rank(x), 1)};
  Shape result = shape(x);
  part.starts[axis] = start;
  part.steps[axis] = step;
  result[axis] = count;
  return slice(x, std::move(part), std::move(result));
}

NodeId Builder::expand(NodeId x, const Shape& shape) {
  check_shape(shape);
  Shape result = broadcast_shapes(type(x).shape, shape);
  x = with_rank(x, static_cast<int>(result.size()));
  op::Slice repeat{Shape(result.size(), 0), {}};
  for (size_t axis = 0; axis < result.size(); ++axis) {
    repeat.steps.push_back(type(x).shape[axis] == result[axis] ? 1 : 0);
  }
  return slice(x, std::move(repeat), std::move(result));
}

NodeId Builder::concat(const std::vector<NodeId>& parts, int axis) {
  TensorType result = type(parts.front());
  result.shape[axis] = 0;
  std::vector<NodeId> filled;
  for (const NodeId part : parts) {
    TensorType others = type(part);
    if (axis < others.rank()) others.shape[axis] = result.shape[axis];
    if (others != result) {
      throw InputError(fmt::format("{} and {} cannot be joined along axis {}", to_string(type(parts.front())),
                                   to_string(type(part)), axis));
    }
    result.shape[axis] += shape(part)[axis];
    if (shape(part)[axis] > 0) filled.push_back(part);
  }
  return filled.size() == 1 ? filled[0] : add(op::Concat{axis}, std::move(filled), std::move(result));
}

NodeId Builder::gather(NodeId data, NodeId indices, int axis) {
  if (dtype(indices) != DType::kInt64 && dtype(indices) != DType::kInt32) {
    throw InputError(fmt::format("the indices are {}, not int32 or int64", to_string(dtype(indices))));
  }
  const int64_t extent = shape(data)[axis];
  Shape result = shape(data);
  result.insert(result.erase(result.begin() + axis), shape(indices).begin(), shape(indices).end());

  const Tensor* known = value(indices);
  const int64_t count = type(indices).elements();
  if (extent == 0 && count > 0) throw InputError("every index is out of range, because the axis is empty");
  for (int64_t i = 0; known != nullptr && i < count; ++i) {
    const int64_t index =
        known->dtype() == DType::kInt64 ? known->values<int64_t>()[i] : known->values<int32_t>()[i];
    if (index < -extent || index >= extent) {
      throw InputError(fmt::format("the index {} is out of range for an axis of extent {}", index, extent));
    }
    if (count == 1) return reshape(slice_axis(data, axis, index < 0 ? index + extent : index, 1), result);
  }
  return add(op::Gather{axis}, {data, indices}, {dtype(data), std::move(result)});
}

NodeId Builder::matmul(NodeId a, NodeId b, op::MatMul matmul) {
  const Shape& left = shape(a);
  const Shape& right = shape(b);
  if (left.back() != right[right.size() - 2]) {
    throw InputError(fmt::format("matrices of the shapes {} and {} cannot be multiplied", shape_text(left),
                                 shape_text(right)));
  }
  Shape result = broadcast_shapes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  result.insert(result.end(), {left[left.size() - 2], right.back()});
  const DType dtype = sum_type(matmul.epilogue);
  if (left.back() == 0) return expand(scalar(0, dtype), result);
  const int rank = static_cast<int>(result.size());
  return add(std::move(matmul), {with_rank(a, rank), with_rank(b, rank)}, {dtype, std::move(result)});
}

NodeId Builder::split(NodeId x, int axis, std::vector<int64_t> sizes) {
  const int64_t extent = shape(x)[axis];
  if (!std::ranges::all_of(sizes, [&](int64_t size) { return size >= 0 && size <= extent; }) ||
      std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) != extent) {
    throw InputError(fmt::format("an axis of extent {} cannot be split into {}", extent, shape_text(sizes)));
  }
  if (value(x) == nullptr && type(x).elements() > 0)
    return append(op::Split{axis, std::move(sizes)}, {x}, {});
  std::vector<NodeId> fields;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    fields.push_back(slice_axis(x, axis, start, size));
    start += size;
  }
  return tuple(std::move(fields));
}

NodeId Builder::tuple(std::vector<NodeId> fields) { return append(op::Tuple{}, std::move(fields), {}); }

bool Builder::is_tuple(NodeId id) const {
  return nodes_[id].as<op::Tuple>() != nullptr || nodes_[id].as<op::Split>() != nullptr;
}

int Builder::field_count(NodeId tuple) const {
  const auto* split = nodes_[tuple].as<op::Split>();
  return static_cast<int>(split != nullptr ? split->sizes.size() : nodes_[tuple].inputs.size());
}

NodeId Builder::project(NodeId tuple, int field) {
  const Node& node = nodes_[tuple];
  const auto* split = node.as<op::Split>();
  if (split == nullptr) return node.inputs[field];
  TensorType result = type(node.inputs[0]);
  result.shape[split->axis] = split->sizes[field];
  if (result.elements() == 0) return constant(Tensor(std::move(result)));
  return append(op::Project{field}, {tuple}, std::move(result));
}

}  // namespace graph_tune
