#include "compiler/denormals.h"

#include <algorithm>
#include <cmath>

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

}  // namespace

bool has_denormal_guard(const Plan& plan) {
  return std::ranges::any_of(plan.buffers, holds_denormal_guard) ||
         std::ranges::any_of(plan.steps, [](const Step& step) {
           return std::ranges::any_of(step.workload.stages, has_denormal_term);
         });
}

}  // namespace graph_tune
