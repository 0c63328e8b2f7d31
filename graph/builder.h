// Builds a graph node by node. The builder infers each result's type, throws InputError when operands do not
// fit, leaves out views that change nothing, and folds a node whose inputs are all constant at once, so that
// shape arithmetic is known by the time a later node needs it.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace graph_tune {

inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;  // of one tensor
// Folding may allocate this much, and four times the size of the weights on top.
inline constexpr int64_t kMaxFoldedBytes = int64_t{4} << 30;

// Throws InputError on a negative extent, or past the limits above. A product of the extents of a shape that
// has passed cannot overflow, nor can the product of two such products.
void check_shape(const Shape& shape);

std::string shape_text(const Shape& shape);  // "[1,3,224,224]"
// The product of the extents of the axes from `first` up to `last`.
int64_t extent_product(const Shape& shape, int first, int last);
// NumPy's rule. Throws InputError.
Shape broadcast_shapes(const Shape& a, const Shape& b);

class Builder {
 public:
  explicit Builder(int64_t max_folded_bytes = kMaxFoldedBytes) : allowance_(max_folded_bytes) {}

  // References stay valid while nodes are added.
  const TensorType& type(NodeId id) const { return nodes_[id].type; }
  const Shape& shape(NodeId id) const { return type(id).shape; }
  DType dtype(NodeId id) const { return type(id).dtype; }
  int rank(NodeId id) const { return type(id).rank(); }
  const Tensor* value(NodeId id) const;  // null unless the node is a constant

  // Later nodes are called "stem#0", "stem#1", ... `origin` must outlive the graph.
  void name_after(std::string stem, std::string_view origin = {});
  // Renames a node that was added since name_after(), once; any other keeps its name.
  void offer_name(NodeId id, const std::string& name);

  NodeId input(const std::string& name, TensorType type);
  NodeId constant(Tensor value);
  NodeId weights(Tensor value);  // a constant that the model stores, which raises the folding allowance
  NodeId integers(const std::vector<int64_t>& values, Shape shape);
  NodeId scalar(double value, DType dtype);
  // Any primitive that gives a tensor. The caller vouches for `type`.
  NodeId add(Op op, std::vector<NodeId> inputs, TensorType type);

  // As add(), but not folded: the passes then see the narrow weights that a constant is made from.
  NodeId defer(Op op, std::vector<NodeId> inputs, TensorType type) {
    return append(std::move(op), std::move(inputs), std::move(type));
  }

  // Call before allocating a constant or a table whose size the model dictates. Throws InputError once the
  // allowance is spent.
  void charge(int64_t bytes);
  Tensor allocate(TensorType type);

  // Axes are non-negative and in range in all of these.
  NodeId reshape(NodeId x, Shape shape);
  NodeId with_rank(NodeId x, int rank);  // adds leading axes of extent 1
  NodeId transpose(NodeId x, std::vector<int> permutation);
  NodeId slice(NodeId x, op::Slice slice, Shape shape);
  NodeId slice_axis(NodeId x, int axis, int64_t start, int64_t count, int64_t step = 1);
  NodeId expand(NodeId x, const Shape& shape);  // to the broadcast of both shapes
  NodeId concat(const std::vector<NodeId>& parts, int axis);
  NodeId gather(NodeId data, NodeId indices, int axis);
  NodeId matmul(NodeId a, NodeId b, op::MatMul matmul = {});  // of rank 2 or more; batch axes broadcast

  NodeId split(NodeId x, int axis, std::vector<int64_t> sizes);
  NodeId tuple(std::vector<NodeId> fields);
  bool is_tuple(NodeId id) const;
  int field_count(NodeId tuple) const;
  NodeId project(NodeId tuple, int field);

  // The graph of the inputs and of what the outputs depend on.
  Graph finish(std::vector<Port> outputs) &&;

 private:
  NodeId append(Op op, std::vector<NodeId> inputs, TensorType type);

  std::deque<Node> nodes_;
  std::vector<Port> inputs_;
  std::string stem_;
  std::string_view origin_;
  std::vector<bool> renamed_;  // for each node added since name_after()
  int64_t allowance_;
};

}  // namespace graph_tune
