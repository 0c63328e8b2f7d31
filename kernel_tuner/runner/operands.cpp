#include "kernel_tuner/runner/operands.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "graph/block_weights.h"
#include "graph/compare.h"
#include "graph/dtype.h"
#include "graph/reference.h"
#include "graph/scaled_rows.h"

namespace graph_tune {
namespace {

bool has_term(const Workload& workload, bool (*test)(const Expr&, const Term&)) {
  return std::ranges::any_of(workload.stages, [&](const Stage& stage) {
    const Expr* expr = expression_of(stage.op);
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

bool quantises(const Workload& workload) {
  return has_term(workload, [](const Expr&, const Term& term) {
    return term.fn == Fn::kQuantize || term.fn == Fn::kDequantize;
  });
}

using Random = std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0>;

// Much quicker than normal values, which matters for large weights.
Tensor uniform_floats(const TensorType& type, uint64_t seed, double low, double high) {
  Tensor tensor(type);
  Random random(seed);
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

Tensor uniform_integers(const TensorType& type, uint64_t seed, int64_t limit) {
  const auto [least, most] = range_of(type.dtype);
  const int64_t low = std::max(least, -limit);
  const int64_t count = std::min(most, limit) - low + 1;
  Tensor tensor(type);
  Random random(seed);
  with_type(type.dtype, [&]<class T>(T) {
    for (T& value : tensor.values<T>())
      value = static_cast<T>(low + (static_cast<int64_t>(random() >> 40) * count >> 24));
  });
  return tensor;
}

// No integer of a product's operand is larger. Its sums fit an int32 even where all have one sign.
int64_t limit_of(const Workload& workload, const Stage& product, int input) {
  const Limits& limits = *limits_of(product.op);
  if (limits.data == 0) return INT8_MAX;
  const double room = INT32_MAX / (fan_in(workload, product.inputs[1]) * limits.data);
  return input == 0 ? limits.data : std::clamp<int64_t>(static_cast<int64_t>(room), 1, limits.weights);
}

// What brings a product's sums of integers near 1, or to a good part of the range that they are quantised to,
// if the operand is its first factor.
std::optional<double> scale_of(const Workload& workload, const Stage& product, int operand) {
  const Expr& epilogue = *expression_of(product.op);
  const auto is_input = [&](int number, int wanted) {
    const Term& term = epilogue.terms[number];
    return term.fn == Fn::kInput && (term.integer > 0 ? product.inputs[term.integer + 1] : -1) == wanted;
  };
  const auto scales = [&](const Term& term) {
    return term.fn == Fn::kMul && ((is_input(term.args[0], -1) && is_input(term.args[1], operand)) ||
                                   (is_input(term.args[1], -1) && is_input(term.args[0], operand)));
  };
  if (product.inputs[1] == Stage::kPrevious || is_real(workload.operands[product.inputs[1]].type.dtype) ||
      std::ranges::none_of(epilogue.terms, scales))
    return std::nullopt;
  const Term& last = epilogue.terms.back();
  const double wanted = last.fn == Fn::kQuantize && is_constant(epilogue.terms[last.args[1]], 1) ? 100 : 2;
  return wanted / (std::sqrt(fan_in(workload, product.inputs[1])) * std::max(1, limits_of(product.op)->data) *
                   static_cast<double>(limit_of(workload, product, 1)));
}

Tensor random_blocks(const TensorType& type, const Blocks& blocks) {
  Tensor weights(type);
  Random random(type.elements());
  const int64_t depth = type.shape.back() / block_bytes(blocks) * blocks.size;
  const auto middle = static_cast<float>(middle_code(blocks));
  for (int64_t number = 0; number < type.elements() / block_bytes(blocks); ++number) {
    Block block{.scale = (number % 3 == 0 ? -2 : 1) / middle / std::sqrt(static_cast<float>(depth)),
                .zero_point = middle + static_cast<float>(blocks.has_zero_points ? number % 5 - 2 : 0)};
    for (uint8_t& code : block.codes) code = random() >> (64 - blocks.bits);
    set_block(weights, blocks, number, block);
  }
  return weights;
}

// The ends of items that are equally long, or with `positions` each row's place in its item.
Tensor packed_rows(const Workload& workload, bool positions) {
  const std::vector<int>& inputs = workload.stages[0].inputs;
  const int64_t items = workload.operands[inputs.end()[-2]].type.elements();
  const int64_t rows = workload.operands[inputs.back()].type.elements();
  int64_t length = rows;
  for (const int input : std::span(inputs).subspan(3, inputs.size() - 5)) {
    const Shape& shape = workload.operands[input].type.shape;
    for (const int64_t extent : std::span(shape).last(2))
      length = extent > 1 ? std::min(length, extent) : length;
  }
  Tensor list(workload.operands[inputs.end()[positions ? -1 : -2]].type);
  for (int64_t item = 0, row = 0; item < items; ++item) {
    for (const int64_t first = row; row < rows * (item + 1) / items; ++row) {
      if (positions) list.values<int64_t>()[row] = (row - first) % length;
    }
    if (!positions) list.values<int64_t>()[item] = row;
  }
  return list;
}

Tensor make_operand(const Workload& workload, int operand) {
  const TensorType& type = workload.operands[operand].type;
  const Stage& first = workload.stages.front();
  if (const auto* attention = std::get_if<op::Attention>(&first.op)) {
    const bool is_last = operand == first.inputs.back();
    const bool is_of_last_two = operand >= first.inputs.end()[-2];
    if (attention->packing != op::Attention::Packing::kNone && is_of_last_two)
      return packed_rows(workload, is_last);
    if (attention->has_past && is_of_last_two) {
      const Tensor present = make_operand(workload, first.inputs[is_last ? 2 : 1]);
      return evaluate(op::whole_slice(type.rank()), std::array{present}, type);
    }
  }
  if (std::holds_alternative<op::Append>(first.op) && operand == first.inputs[2]) return Tensor(type);
  // The first position is in range on any axis.
  if (std::holds_alternative<op::Resample>(first.op) && operand != first.inputs[0] && !is_real(type.dtype))
    return Tensor(type);
  if (first.inputs.size() > 1 && first.inputs[1] == operand) {
    if (std::holds_alternative<op::Scatter>(first.op)) return Tensor(type);
    if (const auto* gather = std::get_if<op::Gather>(&first.op)) {
      return random_indices(type, workload.operands[first.inputs[0]].type.shape[gather->axis]);
    }
  }
  for (const Stage& stage : workload.stages) {
    if (limits_of(stage.op) == nullptr) continue;
    if (has_block_weights(stage.op) && stage.inputs[1] == operand)
      return random_blocks(type, std::get<op::MatMul>(stage.op).blocks);
    if (has_block_weights(stage.op)) continue;
    for (const int input : {0, 1}) {
      if (stage.inputs[input] == operand && !is_real(type.dtype))
        return uniform_integers(type, operand, limit_of(workload, stage, input));
    }
    if (const auto scale = scale_of(workload, stage, operand))
      return uniform_floats(type, operand, *scale / 2, *scale * 3 / 2);
  }
  if (!is_real(type.dtype) && type.dtype != DType::kBool && size_of(type.dtype) <= 2 && quantises(workload))
    return uniform_integers(type, operand, UINT8_MAX);
  if (type.dtype == DType::kFloat16)
    return random_tensor(type, operand, static_cast<float>(1 / std::sqrt(fan_in(workload, operand))));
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

// A last bit of an inner result may then tip a rounding over, which moves a whole row of the result.
bool rounds_own_rows(const Workload& chain) {
  return std::ranges::adjacent_find(chain.stages, [](const Stage& writer, const Stage& reader) {
           return scales_rows(reader.op, writer.type.dtype);
         }) != chain.stages.end();
}

bool ends_quantised(const Workload& workload) {
  const Expr* expr = expression_of(workload.stages.back().op);
  return expr != nullptr && expr->terms.back().fn == Fn::kQuantize;
}

template <class T>
int64_t count_beyond(std::span<const T> actual, std::span<const T> expected, double steps) {
  int64_t wrong = 0;
  for (size_t i = 0; i < expected.size(); ++i)
    wrong += std::abs(static_cast<double>(actual[i]) - static_cast<double>(expected[i])) > steps;
  return wrong;
}

}  // namespace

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
  const bool rounds = std::ranges::any_of(workload.stages, may_round, &Stage::op);
  const bool rounds_data = rounds_own_rows(workload) || may_use_bfloat16(workload.stages[0].op);
  const double tolerance = rounds_data ? 1e-2 : inexactness == 0 ? 1e-4 : rounds ? 1e-2 : 3e-4;
  if (expected.dtype() == DType::kFloat16) {
    const Tensor wide[] = {converted(actual, DType::kFloat32), converted(expected, DType::kFloat32)};
    wrong = count_wrong_reals(wide[0].values<float>(), wide[1].values<float>(), 2e-3);
  } else {
    with_type(expected.dtype(), [&]<class T>(T) {
      if constexpr (std::is_floating_point_v<T>) {
        wrong = count_wrong_reals(actual.values<T>(), expected.values<T>(), tolerance);
      } else if (ends_quantised(workload)) {  // rounding may tip each over by a step
        wrong = count_beyond(actual.values<T>(), expected.values<T>(),
                             1 + tolerance * static_cast<double>(std::numeric_limits<T>::max()));
      } else {
        wrong = count_unequal(actual, expected);
      }
    });
  }
  // What follows a quantisation that has tipped over differs too.
  const int64_t excused = quantises(workload)         ? (elements + 25) / 30
                          : has_term(workload, jumps) ? (elements + 9900) / 10'000
                                                      : 0;
  return wrong <= excused ? "" : fmt::format("{} of {} values differ from the reference", wrong, elements);
}

}  // namespace graph_tune
