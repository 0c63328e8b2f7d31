#include "compiler/guards.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "graph/dtype.h"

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
bool holds_denormal_guard(const Buffer& buffer) {
  if (buffer.kind != Buffer::Kind::kConstant || buffer.value.dtype() != DType::kFloat32) return false;
  const auto values = buffer.value.values<float>();
  constexpr size_t kWrittenByHand = 8;
  return (values.size() <= kWrittenByHand ||
          std::ranges::all_of(values, [](float value) { return value == 0 || is_denormal(value); })) &&
         std::ranges::any_of(values, is_denormal);
}

// Whether a finite argument may give NaN or infinity. One that a positive constant was added to is guarded.
bool has_pole(const Stage& stage) {
  const Expr* expr = expression_of(stage.op);
  if (expr == nullptr) return false;
  const auto is_guarded = [&](int number) {
    while (expr->terms[number].fn == Fn::kSqrt) number = expr->terms[number].args[0];
    const Term& term = expr->terms[number];
    const auto is_positive = [&](int arg) {
      return expr->terms[arg].fn == Fn::kConstant && expr->terms[arg].real > 0;
    };
    return term.fn == Fn::kConstant || ((term.fn == Fn::kAdd || term.fn == Fn::kMax) &&
                                        (is_positive(term.args[0]) || is_positive(term.args[1])));
  };
  return std::ranges::any_of(expr->terms, [&](const Term& term) {
    if (term.fn == Fn::kDiv) return is_real(term.dtype) && !is_guarded(term.args[1]);
    return (term.fn == Fn::kLog || term.fn == Fn::kSqrt || term.fn == Fn::kPow) && !is_guarded(term.args[0]);
  });
}

bool is_index(const Step& step, size_t operand) {
  const Stage& stage = step.workload.stages[0];
  return (std::holds_alternative<op::Gather>(stage.op) || std::holds_alternative<op::Scatter>(stage.op)) &&
         stage.inputs[1] == static_cast<int>(operand);
}

// For each buffer. Through a variable, a later step may feed an earlier one.
std::vector<bool> feeding_detours(const Plan& plan) {
  std::vector<bool> feeds(plan.buffers.size());
  std::set<int> variables;
  for (size_t known = SIZE_MAX; std::exchange(known, variables.size()) != variables.size();) {
    for (const Step& step : std::views::reverse(plan.steps)) {
      const Buffer& result = plan.buffers[step.result.buffer];
      if ((result.kind == Buffer::Kind::kVariable || result.kind == Buffer::Kind::kNextTurn) &&
          variables.contains(result.port))
        feeds[step.result.buffer] = true;
      for (size_t i = 0; i < step.operands.size(); ++i) {
        if ((!step.detour && !feeds[step.result.buffer]) || is_index(step, i)) continue;
        const int buffer = step.operands[i].buffer;
        feeds[buffer] = true;
        if (plan.buffers[buffer].kind == Buffer::Kind::kVariable) variables.insert(plan.buffers[buffer].port);
      }
    }
  }
  return feeds;
}

}  // namespace

bool has_denormal_guard(const Plan& plan) {
  return std::ranges::any_of(plan.buffers, holds_denormal_guard) ||
         std::ranges::any_of(plan.steps, [](const Step& step) {
           return std::ranges::any_of(step.workload.stages, has_denormal_term);
         });
}

std::vector<Suspect> suspects_of(const Plan& plan) {
  const std::vector<bool> feeds = feeding_detours(plan);
  // A byte cannot be an outlier.
  const std::map<DType, runtime::Scan::Type> types = {{DType::kFloat32, runtime::Scan::kFloat32},
                                                      {DType::kFloat64, runtime::Scan::kFloat64},
                                                      {DType::kInt32, runtime::Scan::kInt32},
                                                      {DType::kInt64, runtime::Scan::kInt64}};
  std::vector<Suspect> suspects;
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    if (plan.buffers[i].kind != Buffer::Kind::kInput || !feeds[i]) continue;
    if (const auto type = types.find(plan.inputs[plan.buffers[i].port].type.dtype); type != types.end())
      suspects.push_back({i, -1, type->second});
  }
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    const DType dtype = step.workload.type().dtype;
    if (feeds[step.result.buffer] && is_real(dtype) && types.contains(dtype) &&
        std::ranges::any_of(step.workload.stages, has_pole))
      suspects.push_back({step.result.buffer, i, types.at(dtype)});
  }
  return suspects;
}

}  // namespace graph_tune
