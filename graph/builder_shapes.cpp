// The builder's shape inference, primitive by primitive.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "graph/builder.h"
#include "graph/dtype.h"
#include "graph_tune/error.h"

namespace graph_tune {

NodeId Builder::reshape(NodeId x, Extents shape) {
  if (shape == type(x).shape) return x;
  ValueType result{dtype(x), checked(std::move(shape))};
  require(equal(result.elements(), type(x).elements()), [&] {
    return fmt::format("{} cannot be reshaped to {}", to_string(type(x)), shape_text(result.shape));
  });
  return add(op::Reshape{}, {x}, std::move(result));
}

NodeId Builder::with_rank(NodeId x, int rank) {
  Extents result = shape(x);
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
  ValueType result{dtype(x), {}};
  for (const int axis : permutation) result.shape.push_back(shape(x)[axis]);
  return add(op::Transpose{std::move(permutation)}, {x}, std::move(result));
}

NodeId Builder::slice(NodeId x, op::Slice slice, Extents shape) {
  bool whole = shape == type(x).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) slice.steps[axis] = 1;
    whole = whole && slice.starts[axis] == 0 && slice.steps[axis] == 1;
  }
  return whole ? x : add(std::move(slice), {x}, {dtype(x), std::move(shape)});
}

NodeId Builder::slice_axis(NodeId x, int axis, const Extent& start, const Extent& count, int64_t step) {
  op::Slice part = op::whole_slice(rank(x));
  Extents result = shape(x);
  part.starts[axis] = start;
  part.steps[axis] = step;
  result[axis] = count;
  return slice(x, std::move(part), std::move(result));
}

NodeId Builder::expand(NodeId x, const Extents& shape) {
  Extents result = broadcast(type(x).shape, checked(shape));
  x = align(with_rank(x, static_cast<int>(result.size())), result);
  op::Slice repeat{Extents(result.size(), 0), {}};
  for (size_t axis = 0; axis < result.size(); ++axis)
    repeat.steps.emplace_back(type(x).shape[axis] == result[axis] ? 1 : 0);
  return slice(x, std::move(repeat), std::move(result));
}

NodeId Builder::concat(const std::vector<NodeId>& parts, int axis) {
  ValueType result = type(parts.front());
  result.shape[axis] = 0;
  const auto misfit = [&](NodeId part) {
    return fmt::format("{} and {} cannot be joined along axis {}", to_string(type(parts.front())),
                       to_string(type(part)), axis);
  };
  for (const NodeId part : parts) {
    if (dtype(part) != result.dtype || rank(part) != result.rank()) throw InputError(misfit(part));
    for (int i = 0; i < result.rank(); ++i) {
      Extent& extent = result.shape[i];
      extent =
          i == axis ? extent + shape(part)[i] : unite(extent, shape(part)[i], [&] { return misfit(part); });
    }
  }
  std::vector<NodeId> filled;
  for (const NodeId part : parts) {
    Extents field = result.shape;
    field[axis] = shape(part)[axis];
    if (field[axis] != 0) filled.push_back(slice(part, op::whole_slice(field.size()), field));
  }
  return filled.size() == 1 ? filled[0] : add(op::Concat{axis}, std::move(filled), std::move(result));
}

NodeId Builder::gather(NodeId data, NodeId indices, int axis) {
  if (dtype(indices) != DType::kInt64 && dtype(indices) != DType::kInt32) {
    throw InputError(fmt::format("the indices are {}, not int32 or int64", to_string(dtype(indices))));
  }
  const Extent extent = shape(data)[axis];
  Extents result = shape(data);
  result.insert(result.erase(result.begin() + axis), shape(indices).begin(), shape(indices).end());
  const Extent count = type(indices).elements();
  require((extent > 0) | (count <= 0),
          [] { return "every index is out of range, because the axis is empty"; });
  const auto check = [&](const Extent& index) {
    const Extent bounded = clamp(index, -kMaxElements - 1, kMaxElements + 1);
    require((bounded >= -extent) & (bounded < extent), [&] {
      return fmt::format("the index {} is out of range for an axis of extent {}", to_string(index),
                         to_string(extent));
    });
  };
  if (const std::optional<Extents> known = count == 1 ? known_integers(indices) : std::nullopt) {
    const Extent& index = known->front();
    check(index);
    return reshape(slice_axis(data, axis, select(index < 0, index + extent, index), 1), result);
  }
  if (const Tensor* known = value(indices); known != nullptr && known->type().elements() > 0) {
    const Tensor wide = converted(*known, DType::kInt64);
    const auto [least, most] = std::ranges::minmax(wide.values<int64_t>());
    check(least);
    check(most);
  }
  return add(op::Gather{axis}, {data, indices}, {dtype(data), std::move(result)});
}

NodeId Builder::matmul(NodeId a, NodeId b, op::MatMul matmul) {
  Extents left = shape(a);
  Extents right = shape(b);
  Extent& depth = right[right.size() - 2];
  left.back() = depth = unite(left.back(), depth, [&] {
    return fmt::format("matrices of the shapes {} and {} cannot be multiplied", shape_text(shape(a)),
                       shape_text(shape(b)));
  });
  const Extents batch =
      broadcast(Extents(left.begin(), left.end() - 2), Extents(right.begin(), right.end() - 2));
  Extents result = batch;
  result.insert(result.end(), {left[left.size() - 2], right.back()});
  const DType dtype = sum_type(matmul.epilogue);
  if (depth == 0) return expand(scalar(0, dtype), result);
  const auto operand = [&](NodeId x, const Extents& own) {
    Extents whole = batch;
    whole.insert(whole.end(), own.end() - 2, own.end());
    x = slice(x, op::whole_slice(own.size()), own);
    return align(with_rank(x, static_cast<int>(whole.size())), whole);
  };
  return add(std::move(matmul), {operand(a, left), operand(b, right)}, {dtype, std::move(result)});
}

NodeId Builder::split(NodeId x, int axis, const Extents& sizes) {
  const Extent extent = shape(x)[axis];
  const auto misfit = [&] {
    return fmt::format("an axis of extent {} cannot be split into {}", to_string(extent), shape_text(sizes));
  };
  for (const Extent& size : sizes) require(clamp(size, -1, kMaxElements + 1) >= 0, misfit);
  for (const Extent& size : sizes) require(size <= extent, misfit);
  require(equal(std::accumulate(sizes.begin(), sizes.end(), Extent()), extent), misfit);
  if (type(x).is_fixed() && sizes.is_fixed() && !nodes_[x].as<op::Constant>() &&
      !nodes_[x].as<op::Integers>() && !type(x).is_empty())
    return append(op::Split{axis, sizes.fixed()}, {x}, {});
  std::vector<NodeId> fields;
  Extent start;
  for (const Extent& size : sizes) {
    fields.push_back(slice_axis(x, axis, start, max(size, 0)));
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
  TensorType result = type(node.inputs[0]).fixed();
  result.shape[split->axis] = split->sizes[field];
  if (result.elements() == 0) return constant(Tensor(std::move(result)));
  return append(op::Project{field}, {tuple}, result);
}

}  // namespace graph_tune
