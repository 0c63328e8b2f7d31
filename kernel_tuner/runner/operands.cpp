#include "kernel_tuner/runner/operands.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "graph/reference.h"

namespace graph_tune {
namespace {

const Expr* expr_of(const Op& op) {
  if (const auto* conv = std::get_if<op::Conv>(&op)) return &conv->epilogue;
  if (const auto* matmul = std::get_if<op::MatMul>(&op)) return &matmul->epilogue;
  if (const auto* map = std::get_if<op::Map>(&op)) return &map->expr;
  return nullptr;
}

bool has_term(const Workload& workload, bool (*test)(const Expr&, const Term&)) {
  return std::ranges::any_of(workload.stages, [&](const Stage& stage) {
    const Expr* expr = expr_of(stage.op);
    return expr != nullptr &&
           std::ranges::any_of(expr->terms, [&](const Term& term) { return test(*expr, term); });
  });
}

bool wants_positive(const Expr& expr, const Term& term) {
  if (term.fn == Fn::kDiv) return expr.terms[term.args[1]].fn != Fn::kConstant;
  return term.fn == Fn::kLog || term.fn == Fn::kLog1p || term.fn == Fn::kSqrt || term.fn == Fn::kPow ||
         term.fn == Fn::kProduct;
}

// Whether the last bit of an argument can change the value by much.
bool jumps(const Expr& /*expr*/, const Term& term) {
  constexpr std::array kJumping = {Fn::kCast, Fn::kFloor, Fn::kCeil, Fn::kRound,
                                   Fn::kRem,  Fn::kEqual, Fn::kLess, Fn::kLessEqual};
  return std::ranges::find(kJumping, term.fn) != kJumping.end();
}

// The number of products in each sum, if the operand holds weights; else 1.
double fan_in(const Workload& workload, int operand) {
  const TensorType& type = workload.operands[operand].type;
  for (const Stage& stage : workload.stages) {
    if (stage.inputs.size() < 2 || stage.inputs[1] != operand) continue;
    if (std::holds_alternative<op::Conv>(stage.op)) {
      return static_cast<double>(type.elements()) / static_cast<double>(type.shape[0]);
    }
    if (std::holds_alternative<op::MatMul>(stage.op)) return static_cast<double>(type.shape[type.rank() - 2]);
  }
  return 1;
}

// Much quicker than normal values, which matters for large weights.
Tensor uniform_floats(const TensorType& type, uint64_t seed, double low, double high) {
  Tensor tensor(type);
  std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0> random(seed);
  const double step = (high - low) * 0x1p-24;
  for (float& value : tensor.values<float>()) {
    value = static_cast<float>(low + step * static_cast<int32_t>(random() >> 40));
  }
  return tensor;
}

Tensor random_indices(const TensorType& type, int64_t extent) {
  Tensor tensor(type);
  std::minstd_rand random(extent);
  for (int64_t i = 0; i < type.elements(); ++i) {
    const auto index = static_cast<int64_t>(random() % std::max<int64_t>(extent, 1));
    if (type.dtype == DType::kInt64) tensor.values<int64_t>()[i] = index;
    if (type.dtype == DType::kInt32) tensor.values<int32_t>()[i] = static_cast<int32_t>(index);
  }
  return tensor;
}

Tensor make_operand(const Workload& workload, int operand) {
  const TensorType& type = workload.operands[operand].type;
  const Stage& first = workload.stages.front();
  if (first.inputs.size() > 1 && first.inputs[1] == operand) {
    if (std::holds_alternative<op::Scatter>(first.op)) return Tensor(type);
    if (const auto* gather = std::get_if<op::Gather>(&first.op)) {
      return random_indices(type, workload.operands[first.inputs[0]].type.shape[gather->axis]);
    }
  }
  if (type.dtype != DType::kFloat32) return random_tensor(type, operand);
  const double products = fan_in(workload, operand);
  if (has_term(workload, wants_positive))
    return uniform_floats(type, operand, 0.5 / products, 1.5 / products);
  const double bound = std::sqrt(3 / products);
  return uniform_floats(type, operand, -bound, bound);
}

template <class Real>
int64_t count_wrong_reals(std::span<const Real> actual, std::span<const Real> expected, double tolerance) {
  // Operands are near 1, so a result far below that has lost digits to cancellation in any algorithm.
  Real largest = 0.1F;
  for (const Real value : expected)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  int64_t wrong = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance * largest || actual[i] == expected[i]) continue;
    wrong += !std::isnan(actual[i]) || !std::isnan(expected[i]);
  }
  return wrong;
}

}  // namespace

int64_t count_unequal(const Tensor& actual, const Tensor& expected) {
  const size_t size = size_of(expected.dtype());
  int64_t wrong = 0;
  for (size_t at = 0; at < expected.type().bytes(); at += size) {
    wrong += std::memcmp(actual.data() + at, expected.data() + at, size) != 0;
  }
  return wrong;
}

std::vector<Tensor> make_operands(const Workload& workload) {
  std::vector<Tensor> operands;
  operands.reserve(workload.operands.size());
  for (int i = 0; i < std::ssize(workload.operands); ++i) operands.push_back(make_operand(workload, i));
  return operands;
}

std::string why_wrong(const Workload& workload, const Tensor& actual, const Tensor& expected,
                      int inexactness) {
  const int64_t elements = expected.type().elements();
  int64_t wrong = 0;
  with_type(expected.dtype(), [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      wrong = count_wrong_reals(actual.values<T>(), expected.values<T>(), inexactness > 0 ? 3e-4 : 1e-4);
    } else {
      wrong = count_unequal(actual, expected);
    }
  });

  const int64_t excused = has_term(workload, jumps) ? (elements + 9900) / 10'000 : 0;
  return wrong <= excused ? "" : fmt::format("{} of {} values differ from the reference", wrong, elements);
}

}  // namespace graph_tune
