#include "driver/calibration/stepper.h"

#include <algorithm>

#include "codegen/targets.h"
#include "driver/machine.h"
#include "driver/planning/planning.h"
#include "graph/excerpt.h"
#include "graph/reference.h"
#include "graph/reference/primitives.h"
#include "kernel_tuner/probe.h"
#include "support/cores.h"

namespace graph_tune {
namespace {

// The reference evaluator does a smaller node in less time than it takes to compile it.
constexpr int64_t kLeastCompiledElements = 4096;
constexpr int kMostInexactness = 6;  // of the float32 that errors are taken from

std::map<int, const Symbol*> symbols_of(const Graph& graph, const Node& node) {
  std::map<int, const Symbol*> symbols;
  const auto add = [&](const Extents& extents) {
    for (const Extent& extent : extents) symbols.merge(extent.symbols());
  };
  add(node.type.shape);
  for (const NodeId input : node.inputs) add(graph[input].type.shape);
  if (const auto* integers = node.as<op::Integers>()) add(integers->values);
  if (const auto* slice = node.as<op::Slice>()) {
    add(slice->starts);
    add(slice->steps);
  }
  return symbols;
}

// Whether it is an input of graph_of(): it varies, and no earlier operand is the same.
bool is_fed(const Graph& graph, const Node& node, size_t operand) {
  return graph[node.inputs[operand]].as<op::Constant>() == nullptr &&
         std::ranges::count(std::span(node.inputs).first(operand), node.inputs[operand]) == 0;
}

bool is_same(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && (a.data() == b.data() || a.type().elements() == 0);
}

}  // namespace

Stepper::Stepper(const Graph& graph, const TuneOptions& options) : graph_(graph) {
  const Platform platform = platform_of(options);
  const Target target = host_can_run(platform.target) ? as_run_here(platform.target) : host_target();
  space_ = {target, std::min(platform.threads, usable_cores()), options.winograd ? kMostInexactness : 0,
            machine_rates(target)};
  pool_ = std::make_shared<runtime::ThreadPool>(space_.threads);
  for (NodeId id = 0; id < graph.size(); ++id) symbols_.push_back(symbols_of(graph, graph[id]));
}

Executable Stepper::compile(const Graph& graph, const std::optional<Config>& config) const {
  Plan plan = make_plan(graph, config ? *config : estimated_config(graph, space_), space_.target,
                        [&](const Workload& workload) { return default_schedule(workload, space_); });
  add_sizes(plan, space_);
  return compile_plan(plan, space_.target, pool_);
}

Graph Stepper::graph_of(NodeId id) const {
  Graph alone = excerpt(graph_, {&id, 1});
  for (const auto& [number, symbol] : symbols_[id]) {
    const std::string name = graph_[id].name + "/symbol." + std::to_string(number);
    alone.inputs.push_back({name, alone.add({op::Input{}, {}, {DType::kUint8, {0, Extent(*symbol)}}, name})});
  }
  return alone;
}

Tensor Stepper::run_alone(NodeId id, Executable& variant, const Visit& visit) const {
  Tensors inputs;
  for (size_t i = 0; i < visit.inputs.size(); ++i) {
    if (is_fed(graph_, graph_[id], i)) inputs.push_back(visit.inputs[i]);
  }
  for (const auto& [number, value] : visit.symbols)
    inputs.emplace_back(TensorType{DType::kUint8, {0, value}});
  return variant.evaluate(inputs)[0];
}

bool Stepper::is_worth_compiling(NodeId id, const Visit& visit, const TensorType& type) const {
  const Node& node = graph_[id];
  const auto is_large = [](const TensorType& own) { return own.elements() >= kLeastCompiledElements; };
  const bool has_a_loop = expression_of(node.op) != nullptr || node.as<op::Pool>() ||
                          node.as<op::Resample>() || node.as<op::Transpose>() || node.as<op::Slice>();
  return has_a_loop && (is_large(type) || std::ranges::any_of(visit.inputs, is_large, &Tensor::type));
}

Tensors Stepper::step(const Tensors& inputs, const Replace& replace, const Watch& watch, NodeId end) {
  const auto compute = [&](NodeId id, const Op& op, reference::Inputs operands, const TensorType& type,
                           const SymbolValues& values) {
    Visit visit{{operands.begin(), operands.end()}};
    for (const auto& [number, symbol] : symbols_[id])
      visit.symbols[number] = values.contains(number) ? values.at(number) : symbol->typical;
    if (std::optional<Tensor> result = replace ? replace(id, visit) : std::nullopt) return *std::move(result);
    if (id >= end) {
      visit.result = Tensor(type);
    } else if (is_worth_compiling(id, visit, type)) {
      if (!executables_.contains(id)) executables_.emplace(id, compile(graph_of(id)));
      visit.result = run_alone(id, executables_.at(id), visit);
    } else {
      visit.result = evaluate(op, operands, type);
    }
    if (watch) watch(id, visit);
    return visit.result;
  };
  return reference::interpret(graph_, inputs, compute);
}

void Stepper::follow(const Tensors& inputs, const Watch& watch) {
  step(inputs, {}, watch, end_of_control_flow(graph_));
}

Stepper::Trace Stepper::trace(const Tensors& inputs) {
  Trace trace(graph_.size());
  run(inputs, [&](NodeId id, const Visit& visit) { trace[id].push_back(visit); });
  return trace;
}

Tensors Stepper::run_with(const Tensors& inputs, const Trace& trace, NodeId layer, Executable& variant) {
  std::vector<size_t> visits(graph_.size());
  const auto replace = [&](NodeId id, const Visit& visit) -> std::optional<Tensor> {
    if (id == layer) return run_alone(id, variant, visit);
    if (visits[id] == trace[id].size()) return std::nullopt;
    const Visit& traced = trace[id][visits[id]++];
    if (visit.symbols != traced.symbols || !std::ranges::equal(visit.inputs, traced.inputs, is_same))
      return std::nullopt;
    return traced.result;
  };
  return step(inputs, replace, {}, graph_.size());
}

}  // namespace graph_tune
