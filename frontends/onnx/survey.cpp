#include "frontends/onnx/survey.h"

#include "frontends/onnx/lowering.h"

namespace graph_tune::onnx_import {

Borders::Borders(const GraphDef& graph, const std::vector<std::optional<Extents>>& input_shapes) {
  for (const PortDef& value : graph.values) values_[value.name] = &value;
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    const auto& declared = graph.inputs[i].shape;
    const auto& shape = input_shapes[i];
    for (size_t axis = 0; declared && shape && axis < declared->size(); ++axis)
      dimensions_[(*declared)[axis].name] = (*shape)[axis];
  }
  dimensions_.erase("");
}

std::optional<std::pair<const PortDef*, Extents>> Borders::stated(const std::string& name) const {
  const PortDef* value = values_.contains(name) ? values_.at(name) : nullptr;
  if (value == nullptr || !value->kind.empty() || !dtype_of(value->type) || !value->shape)
    return std::nullopt;
  Extents shape;
  double elements = 1;
  for (const auto& [extent, dimension] : *value->shape) {
    shape.push_back(extent                            ? *extent
                    : dimensions_.contains(dimension) ? dimensions_.at(dimension)
                                                      : kUsualExtent);
    elements *= static_cast<double>(std::max<int64_t>(shape.back().typical(), 1));
  }
  if (elements > kMaxElements) return std::nullopt;
  return std::pair(value, std::move(shape));
}

bool multiplies(const NodeDef& node) {
  for (const std::string_view word :
       {"Conv", "MatMul", "Gemm", "Einsum", "Attention", "LSTM", "GRU", "RNN"}) {
    if (node.op_type.find(word) != std::string::npos) return true;
  }
  return std::ranges::any_of(node.attributes, [](const Attribute& attribute) {
    return subgraph(attribute) != nullptr && std::ranges::any_of(subgraph(attribute)->nodes, multiplies);
  });
}

double flops_since(const Builder& builder, NodeId first) {
  const auto elements = [&](NodeId id) { return static_cast<double>(builder.type(id).elements().typical()); };
  double flops = 0;
  for (NodeId id = first; id < builder.size(); ++id) {
    const Node& node = builder[id];
    if (const auto* conv = node.as<op::Conv>()) {
      const auto filters =
          static_cast<double>(std::max<int64_t>(builder.shape(node.inputs[1])[0].typical(), 1));
      flops += 2 * elements(conv->transposed ? node.inputs[0] : id) * elements(node.inputs[1]) / filters;
    } else if (node.as<op::MatMul>() != nullptr) {
      flops += 2 * elements(id) * static_cast<double>(builder.shape(node.inputs[0]).back().typical());
    }
  }
  return flops;
}

}  // namespace graph_tune::onnx_import
