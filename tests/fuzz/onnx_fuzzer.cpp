// Any bytes are a model, a bad file or an unsupported one. A small model is also evaluated, before and after
// the passes, so that the sanitizers see a lowering that reads outside a tensor.
#include <algorithm>

#include "frontends/onnx.h"
#include "graph/passes.h"
#include "graph/reference.h"
#include "graph_tune/error.h"

namespace graph_tune {
namespace {

constexpr int64_t kSmall = 4096;

bool is_small(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].type.elements().typical() > kSmall) return false;
    if (const auto* pool = graph[id].as<op::Pool>()) {
      if (std::ranges::any_of(pool->window, [](const WindowAxis& axis) { return axis.size > 16; }))
        return false;
    }
  }
  return true;
}

void exercise(std::string_view bytes) {
  const Graph graph = import_onnx_bytes(bytes, "fuzz.onnx", {.max_folded_bytes = 1 << 16});
  if (!is_small(graph)) return;
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const Port& port : graph.inputs) inputs.push_back(random_tensor(graph[port.node].type, inputs.size()));
  evaluate(graph, inputs);
  evaluate(optimise(graph), inputs);
}

}  // namespace
}  // namespace graph_tune

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  graph_tune::exercise({data, size});
  return 0;
} catch (const graph_tune::InputError&) {
  return 0;
} catch (const graph_tune::UnsupportedError&) {
  return 0;
}
