#include "graph/symbols.h"

#include <fmt/format.h>

#include "graph/reference.h"

namespace graph_tune {

TensorType open_type(const ValueType& type) {
  TensorType open{type.dtype};
  for (const Extent& extent : type.shape)
    open.shape.push_back(extent.is_fixed() ? extent.fixed() : OpenShapes::kOpen);
  return open;
}

bool is_fixed(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph[id].type.is_fixed() || graph[id].as<op::Control>() || graph[id].as<op::Integers>())
      return false;
  }
  return true;
}

NodeId end_of_control_flow(const Graph& graph) {
  for (NodeId end = graph.size(); end > 0; --end) {
    const auto* control = graph[end - 1].as<op::Control>();
    if (control != nullptr && control->kind != op::Control::Kind::kRequire) return end;
  }
  return 0;
}

std::vector<int> regions_of(const Graph& graph) {
  std::vector<int> regions(graph.size());
  std::vector<int> open = {0};
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* control = graph[id].as<op::Control>();
    if (control != nullptr && control->kind == op::Control::Kind::kEnd) open.pop_back();
    regions[id] = open.back();
    if (control != nullptr && control->opens_region()) open.push_back(id + 1);
  }
  return regions;
}

std::optional<SymbolValues> dimensions_of(std::span<const Extents> inputs, std::span<const Shape> shapes) {
  SymbolValues values;
  std::vector<std::pair<Extent, int64_t>> formulas;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].size() != shapes[i].size()) return std::nullopt;
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const Extent& extent = inputs[i][axis];
      const int64_t given = shapes[i][axis];
      if (const Symbol* symbol = extent.symbol()) {
        if (values.try_emplace(symbol->number, given).first->second != given) return std::nullopt;
      } else if (extent != given) {
        formulas.emplace_back(extent, given);
      }
    }
  }
  Substitution value_of = substitution_of(values);
  for (const auto& [formula, given] : formulas) {
    if (value_of(formula) != given) return std::nullopt;
  }
  return values;
}

std::vector<Extents> input_shapes_of(const Graph& graph) {
  std::vector<Extents> shapes;
  shapes.reserve(graph.inputs.size());
  for (const Port& port : graph.inputs) shapes.push_back(graph[port.node].type.shape);
  return shapes;
}

Substitution substitution_of(SymbolValues values) {
  return Substitution([values = std::move(values)](const Symbol& symbol) {
    const auto found = values.find(symbol.number);
    return found != values.end() ? found->second : symbol.typical;
  });
}

Op substituted(Op op, Substitution& substitution) {
  if (auto* slice = std::get_if<op::Slice>(&op))
    *slice = {substituted(slice->starts, substitution), substituted(slice->steps, substitution)};
  if (auto* integers = std::get_if<op::Integers>(&op))
    integers->values = substituted(integers->values, substitution);
  return op;
}

std::optional<SymbolValues> decoding_sample(const Graph& graph) {
  constexpr int64_t kUsualCache = 128;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const auto* concat = node.as<op::Concat>();
    const bool extends = concat != nullptr ? node.inputs.size() == 2 : node.as<op::Append>() != nullptr;
    if (!extends || graph[node.inputs[0]].as<op::Input>() == nullptr) continue;
    const int axis = concat != nullptr ? concat->axis : 2;
    const Symbol* past = graph[node.inputs[0]].type.shape[axis].symbol();
    const Symbol* fresh = graph[node.inputs[1]].type.shape[axis].symbol();
    if (past == nullptr || fresh == nullptr || past->number == fresh->number) continue;
    SymbolValues values;
    for (const auto& [number, symbol] : node.type.elements().symbols())
      values[number] = std::max<int64_t>(symbol->least, 1);
    for (const auto& [number, symbol] : node.type.shape[axis].symbols())
      values[number] = std::clamp(kUsualCache, symbol->least, symbol->most);
    values[fresh->number] = std::max<int64_t>(fresh->least, 1);
    return values;
  }
  return std::nullopt;
}

void check_requirements(const Graph& graph, const SymbolValues& values) {
  for (const Extents& shape : input_shapes_of(graph)) {
    for (const Extent& extent : shape) {
      const Symbol* symbol = extent.symbol();
      if (symbol == nullptr) continue;
      const int64_t value = values.at(symbol->number);
      if (value < symbol->least || value > symbol->most)
        throw InputError(fmt::format("{} ({} is {})",
                                     value < symbol->least ? symbol->why_least : symbol->why_most,
                                     symbol->name, value));
    }
  }
  Substitution value_of = substitution_of(values);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* control = graph[id].as<op::Control>();
    if (control == nullptr) continue;
    if (control->kind != op::Control::Kind::kRequire) return;
    if (value_of(control->condition.margin).fixed() < 0) throw InputError(control->message);
  }
}

Graph fixed_at(const Graph& graph, const SymbolValues& values) {
  check_requirements(graph, values);
  Substitution value_of = substitution_of(values);
  Graph fixed;
  std::vector<NodeId> moved(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    if (node.as<op::Control>() != nullptr) continue;
    node.op = substituted(std::move(node.op), value_of);
    node.type.shape = substituted(node.type.shape, value_of);
    for (NodeId& input : node.inputs) input = moved[input];
    if (node.as<op::Integers>() || (node.type.is_empty() && !node.as<op::Input>())) {
      node.op = op::Constant{node.type.is_empty() ? Tensor(node.type.fixed())
                                                  : evaluate(node.op, {}, node.type.fixed())};
      node.inputs.clear();
    }
    moved[id] = fixed.add(std::move(node));
  }
  for (const Port& port : graph.inputs) fixed.inputs.push_back({port.name, moved[port.node]});
  for (const Port& port : graph.outputs) fixed.outputs.push_back({port.name, moved[port.node]});
  return fixed;
}

}  // namespace graph_tune
