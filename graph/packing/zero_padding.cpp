#include <fmt/format.h>

#include <algorithm>

#include "graph/passes.h"
#include "graph/passes/formula.h"

namespace graph_tune {

Graph with_zeros_at_padding(Graph graph, const std::string& input) {
  const auto port = std::ranges::find(graph.inputs, input, &Port::name);
  if (input.empty() || port == graph.inputs.end()) return graph;
  const ValueType mask = graph[port->node].type;
  if (mask.rank() != 2)
    throw InputError(
        fmt::format("the padding \"{}\" is {}, but must be [batch, length]", input, to_string(mask)));
  Expr is_set = identity_expr(mask.dtype);
  is_set.cast(0, DType::kBool);
  const NodeId flags = graph.add({op::Map{is_set}, {port->node}, {DType::kBool, mask.shape}});
  for (Port& output : graph.outputs) {
    const ValueType type = graph[output.node].type;
    // A fixed length may equal a count of features or classes by chance.
    if (type.rank() < (mask.shape[1].is_fixed() ? 3 : 2) ||
        !std::equal(mask.shape.begin(), mask.shape.end(), type.shape.begin()))
      continue;
    Extents shape = mask.shape;
    shape.resize(type.rank(), 1);
    const NodeId kept = graph.add({op::Reshape{}, {flags}, {DType::kBool, shape}});
    output.node = graph.add(
        {op::Map{passes::zeros_unless(type.dtype)}, {kept, output.node}, type, output.name + "/padded"});
  }
  return graph;
}

}  // namespace graph_tune
