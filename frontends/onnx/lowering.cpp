#include "frontends/onnx/lowering.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frontends/onnx/control_flow.h"
#include "frontends/onnx/operators.h"
#include "frontends/onnx/survey.h"
#include "graph_tune/error.h"

namespace graph_tune::onnx_import {
namespace {

using Values = std::vector<Value>;

constexpr Value kUnknown = {Value::kUnknown};

bool is_unknown(const Value& value) { return value.node == Value::kUnknown; }
bool is_half(const Value& value) { return value.foreign == ElementType::kFloat16; }
bool is_foreign(const Value& value) { return value.foreign != ElementType::kUndefined && !is_half(value); }

// The names of the main graph, of one call of a function, or of a branch.
struct Scope {
  const Scope* outer = nullptr;  // of a branch
  std::string prefix;            // keeps the names of one use's nodes apart from another's
  std::optional<int64_t> opset;
  std::vector<Attribute> arguments;  // of the use
  bool only_checking = false;        // in a branch that may not run: nothing is lowered
  std::unordered_map<std::string_view, Value> values;

  Value find(const std::string& name) const {
    for (const Scope* scope = this; scope != nullptr && !name.empty(); scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
    }
    return {};
  }
};

// Of a product that could not be lowered: each element of its largest constant meets a usual number of rows.
double guessed_flops(const Builder& builder, const Scope& scope, const NodeDef& node) {
  int64_t weights = 0;
  for (const std::string& name : node.inputs) {
    if (const NodeId id = scope.find(name).node; id >= 0 && builder[id].as<op::Constant>() != nullptr)
      weights = std::max(weights, builder.type(id).elements().fixed());
  }
  return 2.0 * kUsualExtent * static_cast<double>(weights);
}

// A node's attributes, with references to those of the enclosing call resolved.
std::vector<Attribute> attributes_of(const NodeDef& node, const Scope& scope) {
  std::vector<Attribute> result;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      result.push_back(attribute);
      continue;
    }
    const auto argument = std::ranges::find(scope.arguments, attribute.reference, &Attribute::name);
    if (argument == scope.arguments.end()) continue;
    if (subgraph(*argument) != nullptr) refuse("a graph passed to a function");
    result.push_back({.name = attribute.name, .value = argument->value});
  }
  return result;
}

// The values that are read other than as the weights of a layer, in the graph or in its bodies.
void add_data_names(const GraphDef& graph, const ModelDef& model,
                    std::unordered_set<std::string_view>& names) {
  for (const PortDef& port : graph.outputs) names.insert(port.name);
  for (const NodeDef& node : graph.nodes) {
    const std::string name = full_name(node);
    const Operator* entry = model.functions.contains(name) ? nullptr : find_operator(name);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i != 1 || entry == nullptr || !entry->has_weights) names.insert(node.inputs[i]);
    }
    for (const Attribute& attribute : node.attributes) {
      if (const GraphDef* body = subgraph(attribute)) add_data_names(*body, model, names);
    }
  }
}

// Recurses only into calls and branches, whose nesting check_structure() has bounded.
class Lowering {
 public:
  Lowering(const ModelDef& model, Builder builder) : model_(model), builder_(std::move(builder)) {}

  // Nothing if the model must be lowered again, with the `dimensions` that this leaves.
  std::optional<Lowered> run(const std::vector<std::optional<Extents>>& input_shapes,
                             OpenDimensions& dimensions) && {
    Scope scope{.opset = model_.opset};
    bool complete = true;
    for (size_t i = 0; i < input_shapes.size(); ++i) {
      const PortDef& port = model_.graph.inputs[i];
      const Value value = declare_input(port, input_shapes[i]);
      complete = complete && !is_unknown(value);
      scope.values[port.name] = value;
    }
    const Values values = lower_graph(model_.graph, scope);
    std::vector<Port> outputs;
    std::unordered_set<std::string_view> listed;
    for (size_t i = 0; i < values.size(); ++i) {
      const PortDef& port = model_.graph.outputs[i];
      check_output(port, values[i]);
      if (listed.insert(port.name).second) outputs.push_back({port.name, as_declared(port, values[i])});
    }
    const int revision = dimensions.revision();
    dimensions = builder_.dimensions();
    if (dimensions.revision() != revision) builder_.apply_solution();
    for (const Extent& extent : needed_constant_) dimensions.fix(extent);
    // A node that was refused may be supported with what is known now.
    const bool may_succeed = !result_.unsupported.empty() && dimensions.revision() != revision;
    if (builder_.is_outdated() || may_succeed) return std::nullopt;
    result_.assumptions = dimensions.assumptions();
    if (complete && result_.unsupported.empty())
      result_.graph = std::move(builder_).finish(std::move(outputs));
    return std::move(result_);
  }

  Lowered survey(const std::vector<std::optional<Extents>>& input_shapes) && {
    Scope scope{.opset = model_.opset};
    Borders borders(model_.graph, input_shapes);
    for (size_t i = 0; i < input_shapes.size(); ++i)
      scope.values[model_.graph.inputs[i].name] = declare_input(model_.graph.inputs[i], input_shapes[i]);
    load_initializers(model_.graph, scope);

    std::map<std::string, NodeId> outputs;
    const auto give = [&](const std::string& name) {
      const Value value = scope.find(name);
      if (value.node >= 0 && !builder_.is_tuple(value.node) && !is_foreign(value) &&
          !builder_[value.node].inputs.empty())
        outputs[name] = value.node;
    };
    for (const NodeDef& node : model_.graph.nodes) {
      const NodeId first = builder_.size();
      const int64_t findings = result_.unsupported.count();
      try {
        lower_into(scope, node);
      } catch (const InputError&) {  // the usual extents do not suit it
        builder_.rewind(first);
        for (const std::string& name : node.outputs) scope.values[name] = kUnknown;
      }
      SurveyedNode verdict{node.outputs, result_.unsupported.count() == findings, multiplies(node)};
      if (std::ranges::none_of(node.outputs,
                               [&](const auto& name) { return is_unknown(scope.find(name)); })) {
        verdict.flops = flops_since(builder_, first);
      } else {
        std::ranges::for_each(node.inputs, give);
        if (!verdict.is_supported && verdict.multiplies) verdict.flops = guessed_flops(builder_, scope, node);
      }
      for (const std::string& name : node.outputs) {
        if (const auto stated = borders.stated(name); stated && is_unknown(scope.find(name)))
          scope.values[name] = declare_input(*stated->first, stated->second);
        if (const NodeId id = scope.find(name).node; id >= 0 && !builder_.is_tuple(id))
          verdict.elements += static_cast<double>(builder_.type(id).elements().typical());
      }
      result_.nodes.push_back(std::move(verdict));
    }
    for (const PortDef& port : model_.graph.outputs) give(port.name);
    std::vector<Port> ports;
    for (const auto& [name, id] : outputs) ports.push_back({name, id});
    result_.graph = std::move(builder_).finish(std::move(ports));
    return std::move(result_);
  }

 private:
  Value declare_input(const PortDef& port, const std::optional<Extents>& shape) {
    const std::string where = fmt::format("input \"{}\"", port.name);
    if (port.kind.empty() && port.type == ElementType::kUndefined) reject("{} has no element type", where);
    const std::optional<DType> dtype = dtype_of(port.type);
    if (!dtype)
      result_.unsupported.add((port.kind.empty() ? name_of(port.type) : port.kind) + " inputs", where);
    if (!dtype || !shape) return kUnknown;
    try {
      builder_.set_place(printable(where));
      const NodeId input = builder_.input(port.name, {*dtype, builder_.solved(*shape)});
      if (dtype != DType::kFloat16) return {input};
      builder_.name_after(port.name);
      return {convert(builder_, input, DType::kFloat32), port.type};
    } catch (const InputError& error) {
      reject("{}: {}", where, error.what());
    }
  }

  NodeId as_declared(const PortDef& port, const Value& value) {
    const bool wants_half =
        port.type == ElementType::kFloat16 || (port.type == ElementType::kUndefined && is_half(value));
    if (!wants_half || is_unknown(value) || builder_.is_tuple(value.node) ||
        builder_.dtype(value.node) != DType::kFloat32)
      return value.node;
    builder_.name_after(port.name);
    return convert(builder_, value.node, DType::kFloat16);
  }

  // The second operand of a model that computes in float16 may be weights, which can stay narrow.
  void keep_weights_narrow(Value& weights) {
    const Tensor* value =
        is_half(weights) && !builder_.is_tuple(weights.node) ? builder_.value(weights.node) : nullptr;
    if (value == nullptr || value->type().rank() < 2) return;
    Expr widening = identity_expr(DType::kFloat16);
    widening.cast(0, DType::kFloat32);
    weights.node = builder_.defer(op::Map{widening}, {builder_.constant(converted(*value, DType::kFloat16))},
                                  {DType::kFloat32, value->shape()});
  }

  void check_output(const PortDef& port, const Value& value) {
    const std::string where = fmt::format("output \"{}\"", port.name);
    if (value.node == Value::kAbsent) reject("{} is given no value", where);
    if (is_unknown(value)) return;
    if (builder_.is_tuple(value.node)) result_.unsupported.add("sequence outputs", where);
    if (is_foreign(value)) result_.unsupported.add(name_of(value.foreign) + " outputs", where);
  }

  Value load_initializer(const Initializer& initializer, const Scope& scope, bool is_data) {
    if (initializer.sparse || !initializer.tensor.load) {
      result_.unsupported.add((initializer.sparse ? "sparse" : name_of(initializer.tensor.type)) + " weights",
                              fmt::format("\"{}\"", initializer.name));
      return kUnknown;
    }
    if (scope.only_checking) return kUnknown;
    const StoredTensor& tensor = initializer.tensor;
    // keep_weights_narrow() will take these, so they need never be widened.
    const bool stays_narrow = !is_data && tensor.type == ElementType::kFloat16 && tensor.shape.size() >= 2;
    const Value value =
        stays_narrow ? Value{builder_.weights(tensor.load()), tensor.type} : load(builder_, tensor);
    builder_.offer_name(value.node, scope.prefix + initializer.name);
    return value;
  }

  void load_initializers(const GraphDef& graph, Scope& scope) {
    std::unordered_set<std::string_view> data;
    if (!graph.initializers.empty()) add_data_names(graph, model_, data);
    for (const Initializer& initializer : graph.initializers)
      scope.values[initializer.name] = load_initializer(initializer, scope, data.contains(initializer.name));
  }

  Values lower_graph(const GraphDef& graph, Scope& scope) {
    load_initializers(graph, scope);
    for (const NodeDef& node : graph.nodes) lower_into(scope, node);
    Values outputs;
    for (const PortDef& port : graph.outputs) outputs.push_back(scope.find(port.name));
    return outputs;
  }

  void lower_into(Scope& scope, const NodeDef& node) {
    Values results;
    const NodeId first = builder_.size();
    try {
      results = lower_solved(node, scope);
    } catch (const UnknownResults&) {
      builder_.rewind(first);
    } catch (const UnsupportedError& error) {
      builder_.rewind(first);
      if (const auto* varying = dynamic_cast<const VaryingExtent*>(&error))
        needed_constant_.push_back(varying->extent);
      result_.unsupported.add(fmt::format("{} with {}", node.op_type, error.what()), describe(node));
    } catch (const InputError& error) {
      reject("{}: {}", describe(node), error.what());
    }
    results.resize(node.outputs.size(), kUnknown);
    for (size_t i = 0; i < results.size(); ++i) scope.values[node.outputs[i]] = results[i];
  }

  // What a node shows about the open dimensions makes its own lowering simpler: two extents that are known to
  // be equal need no broadcast. It may also make constant what the node needs so.
  Values lower_solved(const NodeDef& node, const Scope& scope) {
    const NodeId first = builder_.size();
    for (const int64_t number = nodes_;; nodes_ = number) {
      if (builder_.has_new_solution()) builder_.apply_solution();
      try {
        Values results = lower_node(node, scope);
        if (!builder_.has_new_solution()) return results;
      } catch (const UnsupportedError&) {
        if (!builder_.has_new_solution()) throw;
      }
      builder_.rewind(first);
    }
  }

  // Gives no values for a node whose results are unknown.
  Values lower_node(const NodeDef& node, const Scope& scope) {
    OperatorUse use{.builder = builder_, .attributes = attributes_of(node, scope), .number = nodes_++};
    for (const std::string& name : node.inputs) use.inputs.push_back(scope.find(name));
    for (const std::string& name : node.outputs) use.wanted.push_back(!name.empty());
    if (node.outputs.empty()) reject("it has no outputs");

    const std::string name = full_name(node);
    if (const auto function = model_.functions.find(name); function != model_.functions.end()) {
      return all_wanted(use, expand_function(function->second, use, node, scope));
    }
    const Operator* entry = find_operator(name);
    if (entry == nullptr) {
      result_.unsupported.add_operator(node);
      check_subgraphs(use, scope);
      return {};
    }
    if (!scope.opset) reject("the model imports no opset of the standard domain");
    use.opset = *scope.opset;
    if (!is_understood(*entry, use, node)) return {};
    if (entry->lower == nullptr) return enter_bodies(*entry, use, node, scope);
    if (scope.only_checking || std::ranges::any_of(use.inputs, is_unknown)) return {};
    return apply_operator(*entry, use, node, scope.prefix);
  }

  bool is_understood(const Operator& entry, const OperatorUse& use, const NodeDef& node) {
    if (use.opset > kNewestOpset) {
      result_.unsupported.add(fmt::format("opset {}, where the newest known is {}", use.opset, kNewestOpset),
                              describe(node));
      return false;
    }
    bool understood = true;
    for (const Attribute& attribute : use.attributes) {
      if (entry.takes(attribute.name)) continue;
      result_.unsupported.add(fmt::format("{} with the attribute \"{}\"", entry.name, attribute.name),
                              describe(node));
      understood = false;
    }
    const auto is_given = [](const std::string& name) { return !name.empty(); };
    const auto inputs = node.inputs.rend() - std::find_if(node.inputs.rbegin(), node.inputs.rend(), is_given);
    if (understood && inputs > entry.most_inputs) {
      if (!entry.name.starts_with("com.microsoft."))
        reject("it has {} inputs, but takes at most {}", inputs, entry.most_inputs);
      // ONNX Runtime adds inputs to its operators without a new opset.
      result_.unsupported.add(fmt::format("{} with {} inputs", entry.name, inputs), describe(node));
      return false;
    }
    return understood;
  }

  void start_node(const Operator& entry, const NodeDef& node, const std::string& prefix) {
    builder_.name_after(prefix + node.outputs[0], entry.name);
    builder_.set_place(printable(describe(node)));
  }

  Values apply_operator(const Operator& entry, OperatorUse& use, const NodeDef& node,
                        const std::string& prefix) {
    const auto foreign = std::ranges::find_if(use.inputs, [&](const Value& value) {
      return is_foreign(value) && !(entry.foreign == Foreign::kNibbles && is_nibble(value.foreign));
    });
    if (foreign != use.inputs.end() && entry.foreign != Foreign::kRead) {
      if (entry.foreign != Foreign::kMoved) refuse("{} operands", name_of(foreign->foreign));
      use.foreign_result = use.inputs[0].foreign;
    }
    start_node(entry, node, prefix);
    const bool computes_half = entry.foreign != Foreign::kRead && std::ranges::any_of(use.inputs, is_half);
    if (entry.has_weights && use.has(1)) keep_weights_narrow(use.inputs[1]);
    Values values;
    for (const NodeId result : entry.lower(use)) {
      if (use.wants(values.size())) builder_.offer_name(result, prefix + node.outputs[values.size()]);
      const bool is_widened = computes_half && !use.sets_result_type &&
                              (builder_.is_tuple(result) || builder_.dtype(result) == DType::kFloat32);
      values.push_back({result, is_widened ? ElementType::kFloat16 : use.foreign_result});
    }

    return all_wanted(use, std::move(values));
  }

  static Values all_wanted(const OperatorUse& use, Values values) {
    for (size_t i = values.size(); i < use.wanted.size(); ++i) {
      if (use.wants(i)) reject("it names {} outputs, but gives {}", use.wanted.size(), values.size());
    }
    return values;
  }

  Values expand_function(const FunctionDef& function, const OperatorUse& use, const NodeDef& node,
                         const Scope& scope) {
    const std::vector<PortDef>& parameters = function.body.inputs;
    if (use.inputs.size() > parameters.size()) {
      reject("it has {} inputs, but its function takes {}", use.inputs.size(), parameters.size());
    }
    Scope inner{.prefix = scope.prefix + node.outputs[0] + "/",
                .opset = function.opset ? function.opset : model_.opset,
                .arguments = use.attributes,
                .only_checking = scope.only_checking};
    inner.arguments.insert(inner.arguments.end(), function.defaults.begin(), function.defaults.end());
    for (size_t i = 0; i < use.inputs.size(); ++i) inner.values[parameters[i].name] = use.inputs[i];
    return lower_graph(function.body, inner);
  }

  Values lower_subgraph(const GraphDef& graph, const Scope& scope, const Values& inputs, bool only_checking) {
    Scope inner{&scope, scope.prefix, scope.opset, scope.arguments, only_checking};
    for (size_t i = 0; i < graph.inputs.size(); ++i)
      inner.values[graph.inputs[i].name] = only_checking ? kUnknown : inputs[i];
    return lower_graph(graph, inner);
  }

  void check_subgraphs(const OperatorUse& use, const Scope& scope) {
    for (const Attribute& attribute : use.attributes) {
      if (const GraphDef* graph = subgraph(attribute)) lower_subgraph(*graph, scope, {}, true);
    }
  }

  Values enter_bodies(const Operator& entry, const OperatorUse& use, const NodeDef& node,
                      const Scope& scope) {
    if (scope.only_checking || std::ranges::any_of(use.inputs, is_unknown)) {
      // With an open input a condition may yet prove constant, and the other branch then does not matter.
      if (entry.name != "If" || !result_.unsupported.empty()) check_subgraphs(use, scope);
      return {};
    }
    start_node(entry, node, scope.prefix);
    const auto lower = [&](const GraphDef& body, const Values& inputs) {
      Values values = lower_subgraph(body, scope, inputs, false);
      start_node(entry, node, scope.prefix);
      return values;
    };
    return all_wanted(use, lower_control_flow(entry.name, use, lower));
  }

  const ModelDef& model_;
  Builder builder_;
  Lowered result_;
  Extents needed_constant_;
  int64_t nodes_ = 0;  // so far
};

}  // namespace

Lowered survey_model(const ModelDef& model, const std::vector<std::optional<Extents>>& input_shapes) {
  return Lowering(model, Builder()).survey(input_shapes);
}

Lowered lower_model(const ModelDef& model, const std::vector<std::optional<Extents>>& input_shapes,
                    int64_t max_folded_bytes, OpenDimensions dimensions) {
  for (int count = 1;; ++count) {
    std::optional<Lowered> lowered =
        Lowering(model, Builder(max_folded_bytes, dimensions)).run(input_shapes, dimensions);
    if (!lowered) continue;
    lowered->lowerings = count;
    return *std::move(lowered);
  }
}

}  // namespace graph_tune::onnx_import
