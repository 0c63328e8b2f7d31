#include "compiler/guards.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "graph/dtype.h"
#include "runtime/program.h"

namespace graph_tune {
namespace {

bool is_denormal(float value) { return std::fpclassify(value) == FP_SUBNORMAL; }

bool has_denormal_term(const Stage& stage) {
  const Expr* expr = expression_of(stage.op);
  return expr != nullptr && std::ranges::any_of(expr->terms, [](const Term& term) {
           return term.fn == Fn::kConstant && is_real(term.dtype) &&
                  (std::fpclassify(term.real) == FP_SUBNORMAL || is_denormal(static_cast<float>(term.real)));
         });
}

// Learned weights may have a few denormals among their numbers, which guard nothing.
bool holds_only_denormals(const Buffer& buffer) {
  if (buffer.kind != Buffer::Kind::kConstant || buffer.value.dtype() != DType::kFloat32) return false;
  const auto values = buffer.value.values<float>();
  return std::ranges::all_of(values, [](float value) { return value == 0 || is_denormal(value); }) &&
         std::ranges::any_of(values, is_denormal);
}

bool is_index(const Step& step, size_t operand) {
  const Stage& stage = step.workload.stages[0];
  return (std::holds_alternative<op::Gather>(stage.op) || std::holds_alternative<op::Scatter>(stage.op)) &&
         stage.inputs[1] == static_cast<int>(operand);
}

}  // namespace

bool has_denormal_guard(const Plan& plan) {
  return std::ranges::any_of(plan.buffers, holds_only_denormals) ||
         std::ranges::any_of(plan.steps, [](const Step& step) {
           return std::ranges::any_of(step.workload.stages, has_denormal_term);
         });
}

std::vector<runtime::Scan> scans_of(const Plan& plan) {
  std::vector<bool> feeds(plan.buffers.size());
  for (const Step& step : std::views::reverse(plan.steps)) {
    for (size_t i = 0; i < step.operands.size(); ++i) {
      if ((step.direct || feeds[step.result.buffer]) && !is_index(step, i))
        feeds[step.operands[i].buffer] = true;
    }
  }
  std::vector<bool> is_fed(plan.buffers.size());
  for (const Step& step : plan.steps) {
    if (step.direct ||
        std::ranges::any_of(step.operands, [&](const Location& at) { return is_fed[at.buffer]; }))
      is_fed[step.result.buffer] = true;
  }

  // A byte cannot be an outlier.
  const std::map<DType, runtime::Scan::Type> types = {{DType::kFloat32, runtime::Scan::kFloat32},
                                                      {DType::kFloat64, runtime::Scan::kFloat64},
                                                      {DType::kInt32, runtime::Scan::kInt32},
                                                      {DType::kInt64, runtime::Scan::kInt64}};
  std::vector<runtime::Scan> scans;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    const bool is_input = buffer.kind == Buffer::Kind::kInput;
    if (is_input ? !feeds[i] : buffer.kind != Buffer::Kind::kOutput || !is_fed[i]) continue;
    const TensorType& type = (is_input ? plan.inputs : plan.outputs)[buffer.port].type;
    if (is_input ? !types.contains(type.dtype) : !is_real(type.dtype)) continue;
    const size_t base = runtime::kFirstPortBase + (is_input ? 0 : plan.inputs.size()) + buffer.port;
    scans.push_back(
        {static_cast<uint32_t>(base), types.at(type.dtype), static_cast<uint64_t>(type.elements())});
  }
  return scans;
}

}  // namespace graph_tune
