#include "graph/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "graph/reference.h"
#include "graph_tune/error.h"

namespace graph_tune {
namespace {

bool is_proved_requirement(const Node& node) {
  const auto* control = node.as<op::Control>();
  return control != nullptr && control->kind == op::Control::Kind::kRequire && control->condition.always();
}

}  // namespace

void check_shape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    throw InputError(fmt::format("a tensor has rank {}, and the limit is {}", shape.size(), kMaxRank));
  }
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) throw InputError(fmt::format("the shape {} has a negative extent", shape_text(shape)));
    if (extent > kMaxElements / elements) {
      throw InputError(fmt::format("the shape {} is too large: the limit is {} elements in one tensor",
                                   shape_text(shape), kMaxElements));
    }
    elements *= std::max<int64_t>(extent, 1);
  }
}

int64_t extent_product(const Shape& shape, int first, int last) {
  return std::accumulate(shape.begin() + first, shape.begin() + last, int64_t{1}, std::multiplies<>());
}

const Tensor* Builder::value(NodeId id) const {
  const auto* constant = nodes_[id].as<op::Constant>();
  // An empty tensor is a constant even if its other extents vary, and then holds only their typical values.
  return constant != nullptr && type(id).is_fixed() ? &constant->value : nullptr;
}

void Builder::name_after(std::string stem, std::string_view origin) {
  origin_ = origin;
  stem_ = std::move(stem);
  renamed_.clear();
}

void Builder::offer_name(NodeId id, const std::string& name) {
  const int64_t index = id - (std::ssize(nodes_) - std::ssize(renamed_));
  if (index < 0 || renamed_[index]) return;
  renamed_[index] = true;
  nodes_[id].name = name;
}

NodeId Builder::append(Op op, std::vector<NodeId> inputs, ValueType type) {
  checked(type.shape);
  std::string name =
      std::holds_alternative<op::Control>(op) ? "" : fmt::format("{}#{}", stem_, renamed_.size());
  nodes_.push_back({std::move(op), std::move(inputs), std::move(type), std::move(name), origin_});
  renamed_.push_back(false);
  return static_cast<NodeId>(nodes_.size()) - 1;
}

NodeId Builder::input(const std::string& name, ValueType type) {
  const NodeId id = append(op::Input{}, {}, std::move(type));
  offer_name(id, name);
  inputs_.push_back({name, id});
  return id;
}

NodeId Builder::constant(Tensor value) {
  const TensorType type = value.type();
  return append(op::Constant{std::move(value)}, {}, type);
}

NodeId Builder::weights(Tensor value) {
  allowance_ += 4 * static_cast<int64_t>(value.type().bytes());
  return constant(std::move(value));
}

NodeId Builder::integers(const Extents& values, Extents shape, DType dtype) {
  if (!values.is_fixed()) return append(op::Integers{values}, {}, {dtype, std::move(shape)});
  const TensorType list{dtype, {std::ssize(values)}};
  charge(static_cast<int64_t>(list.bytes()));
  return reshape(constant(evaluate(op::Integers{values}, {}, list)), std::move(shape));
}

NodeId Builder::scalar(double value, DType dtype) {
  Tensor tensor({dtype, {}});
  with_type(dtype, [&]<class T>(T) { tensor.values<T>()[0] = static_cast<T>(value); });

  return constant(std::move(tensor));
}

void Builder::charge(int64_t bytes) {
  if (bytes > allowance_) {
    throw InputError(fmt::format(
        "the constants that the model computes are too large: {} more bytes would pass the memory limit",
        bytes));
  }
  allowance_ -= bytes;
}

Tensor Builder::allocate(TensorType type) {
  check_shape(type.shape);
  charge(static_cast<int64_t>(type.bytes()));
  return Tensor(std::move(type));
}

NodeId Builder::add(Op op, std::vector<NodeId> inputs, ValueType type) {
  checked(type.shape);
  if (type.is_empty()) return append(op::Constant{Tensor(type.typical())}, {}, type);
  const auto is_known = [&](NodeId id) {
    return this->type(id).is_fixed() && (value(id) != nullptr || this->type(id).is_empty());
  };
  int64_t elements = 0;
  for (const NodeId id : inputs)
    elements = std::max(elements, is_known(id) ? this->type(id).elements().fixed() : 0);
  if (!may_fold(op, inputs.size(), type) || !std::ranges::all_of(inputs, is_known) ||
      makes_large_mask(op, elements, type)) {
    const std::optional<NodeId> folded = fold_integers(op, inputs, type);
    return folded ? *folded : append(std::move(op), std::move(inputs), std::move(type));
  }
  std::vector<Tensor> values;
  values.reserve(inputs.size());
  for (const NodeId id : inputs)
    values.push_back(value(id) != nullptr ? *value(id) : Tensor(nodes_[id].type.fixed()));
  if (std::holds_alternative<op::Reshape>(op)) return constant(values[0].reshaped(type.shape.fixed()));
  charge(type.bytes().fixed());
  return constant(evaluate(op, values, type.fixed()));
}

Graph Builder::finish(std::vector<Port> outputs) && {
  std::vector<bool> live(nodes_.size());
  for (const Port& port : inputs_) live[port.node] = true;
  for (const Port& port : outputs) live[port.node] = true;
  for (size_t id = nodes_.size(); id-- > 0;) {
    live[id] = live[id] || (has_effect(nodes_[id].op) && !is_proved_requirement(nodes_[id]));
    if (!live[id]) continue;
    for (const NodeId input : nodes_[id].inputs) live[input] = true;
  }

  Graph graph;
  for (op::Control& bound : dimensions_.leftover_bounds()) graph.add(Node{std::move(bound)});
  std::vector<NodeId> moved(nodes_.size());
  for (size_t id = 0; id < nodes_.size(); ++id) {
    if (!live[id]) continue;
    for (NodeId& input : nodes_[id].inputs) input = moved[input];
    moved[id] = graph.add(std::move(nodes_[id]));
  }
  graph.inputs = std::move(inputs_);
  graph.outputs = std::move(outputs);
  for (Port& port : graph.inputs) port.node = moved[port.node];
  for (Port& port : graph.outputs) port.node = moved[port.node];
  return graph;
}

}  // namespace graph_tune
