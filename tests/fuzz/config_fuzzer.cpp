// Any text is a config or a bad file. A config is written and read again, and then applied to the example
// network, so that the sanitizers see what an edited layout or schedule does to the lowering.
#include <cstdlib>

#include "algorithms/algorithms.h"
#include "frontends/onnx.h"
#include "graph/passes.h"
#include "graph_tune/error.h"
#include "graph_tuner/config/config.h"
#include "plan/step_code.h"

namespace graph_tune {
namespace {

void exercise(std::string_view text) {
  static const Graph kGraph = optimise(import_onnx(SOURCE_DIR "/data/example.onnx"));
  const Config config = parse_config(text);
  if (parse_config(to_json(config)).nodes != config.nodes) std::abort();

  const Target target{.registers = 32};
  const Plan plan = make_plan(kGraph, config, target, [](const Workload&) {
    return parse_schedule("map");  // right for the transforms that an edit adds
  });
  for (const Step& step : plan.steps) {
    if (!why_illegal(step.workload, step.schedule, target).empty()) continue;
    std::vector<Placement> operands;
    operands.reserve(step.operands.size());
    for (const Location& operand : step.operands) operands.push_back(operand.placement);
    lower_step(step.workload, step.schedule, target, operands, step.result.placement);
  }
}

}  // namespace
}  // namespace graph_tune

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  graph_tune::exercise({data, size});
  return 0;
} catch (const graph_tune::InputError&) {
  return 0;
}
