// Builds a graph node by node. The builder infers each result's type, throws InputError when operands do not
// fit, leaves out views that change nothing, and folds a node whose inputs are all constant at once, so that
// shape arithmetic is known by the time a later node needs it. Where it cannot tell whether extents that vary
// fit, it adds a requirement, which the run checks.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/open_dimensions.h"

namespace graph_tune {

inline constexpr int kMaxRank = 16;
// Folding may allocate this much, and four times the size of the weights on top.
inline constexpr int64_t kMaxFoldedBytes = int64_t{4} << 30;

// Throws InputError on a negative extent, or past the limits above. A product of the extents of a shape that
// has passed cannot overflow, nor can the product of two such products.
void check_shape(const Shape& shape);

// The product of the extents of the axes from `first` up to `last`.
int64_t extent_product(const Shape& shape, int first, int last);

class Builder {
 public:
  // It solves for the `dimensions` as it goes, and numbers its own symbols after theirs.
  explicit Builder(int64_t max_folded_bytes = kMaxFoldedBytes, OpenDimensions dimensions = {})
      : allowance_(max_folded_bytes), dimensions_(std::move(dimensions)) {}

  // References stay valid while nodes are added.
  const ValueType& type(NodeId id) const { return nodes_[id].type; }
  const Extents& shape(NodeId id) const { return type(id).shape; }
  DType dtype(NodeId id) const { return type(id).dtype; }
  int rank(NodeId id) const { return type(id).rank(); }
  const Tensor* value(NodeId id) const;  // null unless the node is a constant

  // Later nodes are called "stem#0", "stem#1", ... `origin` must outlive the graph.
  void name_after(std::string stem, std::string_view origin = {});
  // Renames a node that was added since name_after(), once; any other keeps its name.
  void offer_name(NodeId id, const std::string& name);

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId input(const std::string& name, ValueType type);
  NodeId constant(Tensor value);
  NodeId weights(Tensor value);  // a constant that the model stores, which raises the folding allowance
  NodeId integers(const Extents& values, Extents shape, DType dtype = DType::kInt64);
  NodeId scalar(double value, DType dtype);

  // Any primitive that gives a tensor. The caller vouches for `type`.
  NodeId add(Op op, std::vector<NodeId> inputs, ValueType type);
  // As add(), but not folded: the passes then see the narrow weights that a constant is made from.
  NodeId defer(Op op, std::vector<NodeId> inputs, ValueType type) {
    return append(std::move(op), std::move(inputs), std::move(type));
  }

  // Call before allocating a constant or a table whose size the model dictates. Throws InputError once the
  // allowance is spent.
  void charge(int64_t bytes);
  Tensor allocate(TensorType type);

  // Axes are non-negative and in range in all of these.
  NodeId reshape(NodeId x, Extents shape);
  NodeId with_rank(NodeId x, int rank);  // adds leading axes of extent 1
  NodeId transpose(NodeId x, std::vector<int> permutation);
  NodeId slice(NodeId x, op::Slice slice, Extents shape);
  NodeId slice_axis(NodeId x, int axis, const Extent& start, const Extent& count, int64_t step = 1);
  NodeId expand(NodeId x, const Extents& shape);  // to the broadcast of both shapes
  NodeId concat(const std::vector<NodeId>& parts, int axis);
  NodeId gather(NodeId data, NodeId indices, int axis);
  NodeId matmul(NodeId a, NodeId b, op::MatMul matmul = {});  // of rank 2 or more; batch axes broadcast

  NodeId split(NodeId x, int axis, const Extents& sizes);
  NodeId tuple(std::vector<NodeId> fields);
  bool is_tuple(NodeId id) const;
  int field_count(NodeId tuple) const;
  NodeId project(NodeId tuple, int field);

  // Extents that vary.

  // Throws InputError if the condition never holds. `place` starts the messages of the others.
  using Message = std::function<std::string()>;
  void require(const Condition& condition, const Message& message);
  void set_place(std::string place) { place_ = std::move(place); }
  // Requires a shape to be within the limits, and gives it in a form that is never negative.
  Extents checked(Extents shape);
  // Requires two extents to be equal, and gives the simpler.
  Extent unite(const Extent& a, const Extent& b, const Message& message);
  // Requires `x` to have this shape, and gives it under those very extents.
  NodeId conform(NodeId x, const Extents& shape, const Message& message);
  // By NumPy's rule.
  Extents broadcast(const Extents& a, const Extents& b);
  // `x` under the extents of `whole`, to which it broadcasts, but for its own extents of 1.
  NodeId align(NodeId x, const Extents& whole);

  // Whether the condition holds, for a lowering that builds another graph if it does not. Unless that is
  // known, the typical sample's answer is assumed, and the graph serves only the shapes that agree. `what`
  // names the thing that depends on it, for a run that gets others. Nothing if the condition depends on data.
  std::optional<bool> decide(const Condition& condition, std::string_view what);
  bool specialises_for_speed() const { return dimensions_.specialises(); }

  // The elements of a small tensor of integers or bools, if they follow from the symbols.
  std::optional<Extents> known_integers(NodeId x) const;
  // Otherwise these are new symbols, which the run reads from the tensor. `usual` is their typical value, if
  // they depend on data.
  Extents integers_of(NodeId x, std::optional<int64_t> usual = {});
  // Likewise of a count, which the tensor starts with.
  Extent count_in(NodeId list, const Extent& most);
  Extent new_symbol(Symbol symbol);

  // The open dimensions.

  const OpenDimensions& dimensions() const { return dimensions_; }
  Extents solved(Extents extents) const;
  // Whether the solution has changed since it was last written into the nodes, as apply_solution() does.
  bool has_new_solution() const { return dimensions_.revision() != applied_revision_; }
  void apply_solution();
  // Whether that has made a constant of something that a node took to vary. Such a graph must be built again,
  // since constants are folded, and may give other nodes.
  bool is_outdated() const { return is_outdated_; }

  // Control flow.

  void open_branch(const Condition& condition);
  void open_loop(const Condition& condition, const Extent& counter);
  Extents counters() const;        // of the loops that are open
  void fail(std::string message);  // ends any run that gets here
  void close_region();
  void assign(Extents symbols, Extents values);
  int new_variable() { return variables_++; }
  void store(NodeId x, op::Store store);
  NodeId load(int variable, ValueType type);
  // Forgets the nodes from number `first` on, and the regions that they opened.
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  void rewind(NodeId first);

  // The graph of the inputs, of the nodes with an effect, and of what those and the outputs depend on.
  Graph finish(std::vector<Port> outputs) &&;

 private:
  // What a region, or the graph outside all, has established.
  struct Scope {
    NodeId start = -1;
    Extent counter;
    std::map<uint64_t, NodeId> required;  // by the margin's fingerprint
    std::map<NodeId, std::pair<NodeId, Extents>> bound;
  };

  NodeId append(Op op, std::vector<NodeId> inputs, ValueType type);
  std::optional<NodeId> fold_integers(const Op& op, const std::vector<NodeId>& inputs, const ValueType& type);
  Extent broadcast(const Extent& a, const Extent& b, const Message& message);
  std::optional<Tensor> typical_value(NodeId id, int& budget) const;
  op::Control requirement(const Condition& condition, const std::string& message) const;
  void bind(NodeId list, const Extents& symbols);

  std::deque<Node> nodes_;
  std::vector<Port> inputs_;
  std::string stem_;
  std::string_view origin_;
  std::string place_;
  std::vector<bool> renamed_;  // for each node added since name_after()
  int64_t allowance_;
  OpenDimensions dimensions_;
  int applied_revision_ = dimensions_.revision();
  bool is_outdated_ = false;
  int next_symbol_ = dimensions_.count() + 1;
  int variables_ = 0;
  std::vector<Scope> scopes_ = {{}};
  std::map<uint64_t, std::set<uint64_t>> broadcast_from_;  // the extents that each broadcast one came from
};

}  // namespace graph_tune
