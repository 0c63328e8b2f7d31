#include "graph_tune/inspect.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/library_object.h"
#include "driver/model.h"
#include "graph/passes.h"
#include "graph_tune/compile.h"
#include "graph_tune/error.h"
#include "support/files.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

std::vector<InspectedPort> ports_of(const std::vector<DeclaredPort>& declared) {
  std::vector<InspectedPort> ports;
  ports.reserve(declared.size());
  for (const DeclaredPort& port : declared) ports.push_back({port.name, port.type});
  return ports;
}

void add_fixed_types(std::vector<InspectedPort>& inspected, const Graph& graph,
                     const std::vector<Port>& ports) {
  std::map<std::string, NodeId> nodes;
  for (const Port& port : ports) nodes[port.name] = port.node;
  for (InspectedPort& port : inspected) port.fixed = to_string(graph[nodes.at(port.name)].type);
}

void add_work(Inspection& inspection, const Graph& graph) {
  inspection.weights_bytes = weights_bytes(graph);
  inspection.tasks = tasks_of(graph);
  for (const TuningTask& task : inspection.tasks) inspection.flops += task.flops * task.nodes;
  std::ranges::stable_sort(inspection.tasks, std::greater(),
                           [](const TuningTask& task) { return task.flops * task.nodes; });
}

double supported_share(const std::vector<SurveyedNode>& nodes) {
  double all = 0;
  double supported = 0;
  for (const SurveyedNode& node : nodes) {
    const double work = node.flops.value_or(0) + 8 * std::max(node.elements, 1.0);
    all += work;
    supported += node.is_supported ? work : 0;
  }
  return all > 0 ? supported / all : 0;
}

// The C string that starts with `mark`, without it.
std::string_view text_after(std::string_view bytes, std::string_view mark) {
  const size_t at = bytes.find(mark);
  if (at == std::string_view::npos) return {};
  bytes.remove_prefix(at + mark.size());
  return bytes.substr(0, bytes.find('\0'));
}

std::vector<InspectedPort> ports_in(const nlohmann::json& list) {
  std::vector<InspectedPort> ports;
  for (const auto& port : list) ports.push_back({port.at(0), port.at(1), port.at(1)});
  return ports;
}

Inspection inspect_library(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  const std::string_view description = text_after(bytes, kDescriptionMark);
  if (description.empty()) {
    const std::string cpu(text_after(bytes, "that the network needs; it was compiled for "));
    if (cpu.empty() || !std::ranges::all_of(cpu, [](char c) { return c > ' ' && c <= '~'; }))
      throw InputError(path.string() + " is machine code, but no library that graph_tune compiled");
    return {.library = InspectedLibrary{.version = "0.1", .cpu = cpu}};
  }
  try {
    const auto json = nlohmann::json::parse(description);
    return {.inputs = ports_in(json.at("inputs")),
            .outputs = ports_in(json.at("outputs")),
            .library = InspectedLibrary{json.at("version"), json.at("name"), json.at("cpu"),
                                        json.at("triple"), json.at("threads"), json.at("weights_digest")}};

  } catch (const nlohmann::json::exception&) {
    throw InputError(path.string() +
                     " is machine code with a damaged description, or no library of graph_tune's");
  }
}

}  // namespace

std::vector<SurveyedNode> survey(std::string_view onnx) try {
  return OnnxSource::parse(onnx, "model").survey({});
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

Inspection inspect(const std::filesystem::path& path, const LoadOptions& options) try {
  if (is_library(path)) return inspect_library(path);
  const ImportOptions import{options.input_shapes, options.dims, options.given_shapes, options.warn};
  OnnxDescription model = describe_onnx(path, import);
  Inspection inspection{model.producer,          model.opset,           ports_of(model.inputs),
                        ports_of(model.outputs), model.operator_counts, model.unsupported,
                        model.open_dimensions};
  if (!model.unsupported.empty())
    inspection.supported_share = supported_share(OnnxSource::read(path).survey(import));
  if (!model.graph) return inspection;
  const Graph graph = optimise(*std::move(model.graph));
  add_fixed_types(inspection.inputs, graph, graph.inputs);
  add_fixed_types(inspection.outputs, graph, graph.outputs);
  add_work(inspection, graph);
  return inspection;
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

}  // namespace graph_tune
