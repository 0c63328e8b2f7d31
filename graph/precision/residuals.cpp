#include "graph/precision/residuals.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/passes/formula.h"
#include "graph/passes/quantisation.h"
#include "graph/symbols.h"

namespace graph_tune {
namespace {

using namespace passes;

NodeId add_dequantising(Rewriter& graph, NodeId integers, const Scaling& scaling) {
  const ValueType type{DType::kFloat32, graph.shape(integers)};
  Composer composer;
  const auto channels = [&](const std::vector<float>& values) {
    return composer.operand(add_channels(graph, values, type.rank(), scaling.axis));
  };
  std::vector<float> steps = scaling.factors;
  for (float& step : steps) step = 1 / step;
  const std::array arguments = {composer.operand(integers, scaling.dtype), channels(steps),
                                scaling.offsets.empty() ? composer.real(0) : channels(scaling.offsets)};
  const Formula formula = composer.finish(composer.add({Fn::kDequantize, type.dtype, arguments}));
  return graph.add({op::Map{formula.expr}, formula.inputs, type, scaling.name() + "/float32"});
}

}  // namespace

void read_residuals_narrow(Graph& graph, std::span<const Scaling> scalings) {
  if (std::ranges::none_of(scalings, &Scaling::replaces)) return;
  std::map<std::string, const Scaling*> conversions;
  for (const Scaling& scaling : scalings) conversions[scaling.name()] = &scaling;
  const std::vector<int> regions = regions_of(graph);
  std::map<NodeId, NodeId> stand_ins;  // for each replaced tensor, the Map that dequantises it
  std::set<NodeId> dequantised;
  rewrite(graph, [&](Rewriter& built, Node node) -> std::optional<NodeId> {
    if (const auto conversion = conversions.find(node.name); conversion != conversions.end()) {
      const NodeId id = built.add(node);
      // A value cannot leave its branch or loop.
      if (conversion->second->replaces &&
          regions[built.source_id()] == regions[graph[built.source_id()].inputs[0]])
        dequantised.insert(stand_ins[node.inputs[0]] = add_dequantising(built, id, *conversion->second));
      return id;
    }
    for (NodeId& input : node.inputs) input = stand_ins.contains(input) ? stand_ins[input] : input;
    const auto inlined = with_operands_inlined(built.built(), node, [&](NodeId id) {
      return dequantised.contains(id) ? std::optional(built[id]) : std::nullopt;
    });
    return built.add(inlined.value_or(node));
  });
}

}  // namespace graph_tune
