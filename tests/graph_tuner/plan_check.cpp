#include "tests/graph_tuner/plan_check.h"

#include <cstring>

#include "codegen/targets.h"
#include "compiler/executable.h"
#include "graph/reference.h"
#include "kernel_tuner/space.h"

namespace graph_tune {
namespace {

std::vector<Tensor> inputs_of(const Graph& graph) {
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const Port& input : graph.inputs) inputs.push_back(random_tensor(graph[input.node].type, input.node));
  return inputs;
}

double worst_error(const Graph& graph, const std::vector<Tensor>& outputs) {
  const std::vector<Tensor> expected = evaluate(graph, inputs_of(graph));
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    worst = std::max(worst, relative_error(outputs.at(i), expected[i]));
  }
  return worst;
}

}  // namespace

std::vector<Price> prices_by(const Selection& selection, const PriceOf& price_of) {
  std::vector<Price> prices;
  for (const Candidate& candidate : selection.candidates()) prices.push_back({price_of(candidate.workload)});
  return prices;
}

Plan plan_for(const Graph& graph, const Config& config, std::vector<std::string>* warnings) {
  const SpaceOptions space{.target = host_target(), .threads = config.threads, .max_inexactness = 0};
  const auto fallback = [&](const Workload& workload) { return default_schedule(workload, space); };
  return make_plan(graph, config, space.target, fallback, warnings);
}

Plan unscheduled_plan(const Graph& graph, const Config& config) {
  return make_plan(graph, config, config.target, [](const Workload&) { return Schedule(); });
}

int count_steps(const Plan& plan, Step::Kind kind) {
  return static_cast<int>(std::ranges::count(plan.steps, kind, &Step::kind));
}

double interpreted_error(const Graph& graph, const Plan& plan) {
  const std::vector<Tensor> inputs = inputs_of(graph);
  std::vector<std::vector<std::byte>> memory;
  for (const Buffer& buffer : plan.buffers) {
    std::byte* bytes = memory.emplace_back(buffer.bytes.fixed(), std::byte{0xff}).data();
    if (buffer.kind == Buffer::Kind::kInput)
      std::memcpy(bytes, inputs[buffer.port].data(), buffer.bytes.fixed());
    if (buffer.kind == Buffer::Kind::kConstant) std::memcpy(bytes, buffer.value.data(), buffer.bytes.fixed());
  }
  const auto bytes_at = [&](const Location& at, const TensorType& type, const Layout& layout) {
    if (span_of(type.shape, at.placement).fixed() * size_of(type.dtype) > memory[at.buffer].size())
      throw std::logic_error("a placement passes the end of its buffer");
    if (at.placement.block != layout.block) throw std::logic_error("a placement is not in its layout");
    return memory[at.buffer].data();
  };
  for (const Step& step : plan.steps) {
    std::vector<Tensor> operands;
    for (const Location& at : step.operands) {
      const Operand& operand = step.workload.operands[operands.size()];
      operands.push_back(gather_from(operand.type, at.placement, bytes_at(at, operand.type, operand.layout)));
    }
    const Buffer::Kind written = plan.buffers[step.result.buffer].kind;
    if (written == Buffer::Kind::kInput || written == Buffer::Kind::kConstant)
      throw std::logic_error("a step writes a buffer that is not the network's");
    scatter_into(evaluate(step.workload, operands), step.result.placement,
                 bytes_at(step.result, step.workload.type(), step.workload.layout));
  }
  std::vector<Tensor> outputs;
  for (size_t b = 0; b < plan.buffers.size(); ++b) {
    if (plan.buffers[b].kind != Buffer::Kind::kOutput) continue;
    std::ranges::copy(memory[b], outputs.emplace_back(plan.outputs[plan.buffers[b].port].type).data());
  }
  return worst_error(graph, outputs);
}

double compiled_error(const Graph& graph, const Plan& plan, int threads) {
  return worst_error(graph, compile_plan(plan, host_target(), std::make_shared<runtime::ThreadPool>(threads))
                                .evaluate(inputs_of(graph)));
}

}  // namespace graph_tune
