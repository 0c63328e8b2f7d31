#include "graph/reference/tuples.h"

#include "graph/reference.h"

namespace graph_tune::reference {
namespace {

Value split_value(const op::Split& split, const Tensor& data) {
  Value tuple;
  op::Slice slice = op::whole_slice(data.shape().size());
  for (const int64_t size : split.sizes) {
    TensorType type = data.type();
    type.shape[split.axis] = size;
    tuple.fields.push_back({evaluate(slice, {&data, 1}, type)});
    slice.starts[split.axis] += size;
  }
  return tuple;
}

}  // namespace

std::optional<Value> evaluate_tuple(const Node& node, std::span<const Value> values) {
  if (const auto* split = node.as<op::Split>()) return split_value(*split, values[node.inputs[0]].tensor);
  if (const auto* project = node.as<op::Project>()) return values[node.inputs[0]].fields[project->field];
  if (node.as<op::Tuple>() == nullptr) return std::nullopt;
  Value tuple;
  for (const NodeId input : node.inputs) tuple.fields.push_back(values[input]);
  return tuple;
}

}  // namespace graph_tune::reference
