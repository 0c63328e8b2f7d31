// Functions of several tensors that broadcast, and casts.
#include <algorithm>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

// Before opset 7, the second operand's axes could start at any axis of the first.
NodeId second_operand(const OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId second = use.tensor(1);
  if (use.opset >= 7 && (use.find("axis") != nullptr || use.find("broadcast") != nullptr)) {
    reject("\"axis\" and \"broadcast\" are not attributes from opset 7 on");
  }
  if (!use.flag("broadcast") || use.find("axis") == nullptr) return second;
  const int rank = b.rank(use.tensor(0));
  Extents shape = b.shape(second);
  shape.resize(std::max<size_t>(shape.size(), rank - checked_axis(use.integer("axis"), rank)), 1);
  return b.reshape(second, shape);
}

template <Fn kFn>
Results binary(OperatorUse& use) {
  const NodeId second = second_operand(use);
  return {combine(use.builder, kFn, use.tensor(0), second)};
}

template <Fn kFn>
Results swapped(OperatorUse& use) {
  return {combine(use.builder, kFn, second_operand(use), use.tensor(0))};
}

Results sum(OperatorUse& use) {
  NodeId result = use.tensor(0);
  for (size_t i = 1; i < use.inputs.size(); ++i)
    result = combine(use.builder, Fn::kAdd, result, use.tensor(i));
  return {result};
}

Results mean(OperatorUse& use) {
  use.real_tensor(0);
  const NodeId total = sum(use)[0];
  Formula f(use.builder);
  return {f.map(f.input(total) / static_cast<double>(use.inputs.size()))};
}

// A NaN in either operand wins, while kMin and kMax keep only one in the second.
template <Fn kFn>
Results extreme(OperatorUse& use) {
  Builder& b = use.builder;
  const auto has_no_nan = [&](NodeId node) {
    if (!is_real(b.dtype(node))) return true;
    return b.value(node) != nullptr && b.dtype(node) == DType::kFloat32 &&
           std::ranges::all_of(b.value(node)->values<float>(), [](float value) { return value == value; });
  };
  NodeId result = use.tensor(0);
  for (size_t i = 1; i < use.inputs.size(); ++i) {
    NodeId first = use.tensor(i);
    NodeId second = result;
    if (!has_no_nan(first)) std::swap(first, second);
    Formula f(b);
    const Scalar x = f.input(first);
    const Scalar best = apply(kFn, x, f.input(second));
    result = f.map(has_no_nan(first) ? best : select(equal(x, x), best, x));
  }
  return {result};
}

Results mod(OperatorUse& use) {
  Formula f(use.builder);
  const Scalar dividend = f.input(use.tensor(0));
  const Scalar divisor = f.input(use.tensor(1));
  const Scalar rest = dividend % divisor;
  if (use.flag("fmod")) return {f.map(rest)};
  // The result takes the sign of the divisor.
  const Scalar negative = rest < 0;
  const Scalar opposed = negative ^ (divisor < 0);
  const Scalar adjust = opposed & !equal(rest, 0);
  const Scalar floored = select(adjust, rest + divisor, rest);
  if (!is_real(rest.dtype())) return {f.map(floored)};
  const Scalar zero = select(divisor < 0, -0.0, f.constant(0, rest.dtype()));
  return {f.map(select(equal(rest, 0), zero, floored))};
}

// By squaring, since float32 holds too few digits. Past an exponent of 63 only the bases 0, 1 and -1 do not
// overflow, and for those the parity decides.
Scalar integer_power(Formula& f, Scalar base, Scalar exponent) {
  const Scalar magnitude = abs(exponent);
  const Scalar parity = magnitude % 2 + 62;
  Scalar bits = min(parity, magnitude);
  Scalar square = base;
  Scalar result = cast(f.integer(1), base.dtype());
  for (int bit = 0; bit < 6; ++bit) {
    if (bit > 0) {
      square = square * square;
      bits = bits / 2;
    }
    const Scalar is_set = equal(bits % 2, 1);
    result = result * select(is_set, square, 1);
  }
  const Scalar inverted = exponent < 0;
  return select(inverted & !equal(abs(base), 1), 0, result);
}

// Whether float32 holds the exponent exactly. An odd one must not become even.
bool fits_float32(Builder& b, NodeId exponent) {
  if (b.dtype(exponent) == DType::kFloat32) return true;
  if (b.value(exponent) == nullptr || b.type(exponent).elements() != 1) return false;
  const double value = b.value(convert(b, exponent, DType::kFloat64))->values<double>()[0];
  return value == static_cast<float>(value);
}

Results pow(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId exponent = second_operand(use);
  use.sets_result_type = use.inputs[0].foreign != ElementType::kFloat16;
  Formula f(b);
  const Scalar base = f.input(use.tensor(0));
  if (base.dtype() == DType::kFloat32 && fits_float32(b, exponent)) {
    const Scalar real = f.parameter(convert(b, exponent, DType::kFloat32));
    const Term term = real.expr->terms[real.term];
    return {f.map(term.fn == Fn::kConstant ? power(base, term.real) : apply(Fn::kPow, base, real))};
  }
  const Scalar given = f.input(exponent);
  const auto in_double = [&] {
    const Scalar wide = cast(base, DType::kFloat64);
    return cast(apply(Fn::kPow, wide, cast(given, DType::kFloat64)), base.dtype());
  };
  if (is_real(base.dtype())) return {f.map(in_double())};
  const Scalar whole = integer_power(f, base, cast(given, DType::kInt64));
  if (!is_real(given.dtype())) return {f.map(whole)};
  const Scalar fractional = in_double();
  return {f.map(select(equal(apply(Fn::kFloor, given), given), whole, fractional))};
}

// A shift by a negative count, or by the type's width or more, leaves only copies of the sign bit.
Results bit_shift(OperatorUse& use) {
  Formula f(use.builder);
  const Scalar x = f.input(use.tensor(0));
  if (is_real(x.dtype()) || x.dtype() == DType::kBool) refuse("{} operands", to_string(x.dtype()));
  const Scalar count = cast(f.input(use.tensor(1)), DType::kInt64);
  // It is 0 for a negative exponent, and so are its products and quotients.
  const Scalar factor = integer_power(f, f.integer(2), select(63 < count, -1, count));
  const Scalar wide = cast(x, DType::kInt64);
  if (use.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return {f.map(cast(wide * factor, x.dtype()))};
  const Scalar sign_bits = -cast(wide < 0, DType::kInt64);
  return {f.map(cast(((wide ^ sign_bits) / factor) ^ sign_bits, x.dtype()))};
}

Results where(OperatorUse& use) {
  Formula f(use.builder);
  const Scalar condition = f.input(use.tensor(0));
  const Scalar yes = f.input(use.tensor(1));
  return {f.map(select(condition, yes, f.input(use.tensor(2))))};
}

Results cast_to(OperatorUse& use, DType dtype) {
  // It was read as int64, which is only right on the way to an integer.
  const ElementType from = use.inputs[0].foreign;
  if (from == ElementType::kUint64 && is_real(dtype)) {
    refuse("{} cast to {}", name_of(from), to_string(dtype));
  }
  if (dtype != DType::kFloat16) return {convert(use.builder, use.tensor(0), dtype)};
  use.foreign_result = ElementType::kFloat16;
  if (from == ElementType::kFloat16) return {use.tensor(0)};
  Formula f(use.builder);
  return {f.map(cast(cast(f.input(use.tensor(0)), dtype), DType::kFloat32))};
}

// "saturate" and "round_mode" only bear on 8-bit floats, which are refused.
Results cast_operator(OperatorUse& use) {
  use.tensor(0);
  return cast_to(use, use.result_type("to"));
}

Results cast_like(OperatorUse& use) {
  const NodeId like = use.tensor(1);
  if (use.inputs[1].foreign == ElementType::kFloat16) return cast_to(use, DType::kFloat16);
  if (use.inputs[1].foreign != ElementType::kUndefined) refuse("{} results", name_of(use.inputs[1].foreign));
  return cast_to(use, use.builder.dtype(like));
}

constexpr Operator kOperators[] = {
    {"Add", 2, "axis broadcast", binary<Fn::kAdd>},
    {"And", 2, "axis broadcast", binary<Fn::kAnd>},
    {"BitShift", 2, "direction", bit_shift},
    {"BitwiseAnd", 2, "", binary<Fn::kAnd>},
    {"BitwiseOr", 2, "", binary<Fn::kOr>},
    {"BitwiseXor", 2, "", binary<Fn::kXor>},
    {"Cast", 1, "round_mode saturate to", cast_operator, "to the element types of inputs", Foreign::kRead},
    {"CastLike", 2, "round_mode saturate", cast_like, "to the element types of inputs", Foreign::kRead},
    {"Div", 2, "axis broadcast", binary<Fn::kDiv>, "an integer divided by zero gives 0"},
    {"Equal", 2, "axis broadcast", binary<Fn::kEqual>},
    {"Greater", 2, "axis broadcast", swapped<Fn::kLess>},
    {"GreaterOrEqual", 2, "", swapped<Fn::kLessEqual>},
    {"Less", 2, "axis broadcast", binary<Fn::kLess>},
    {"LessOrEqual", 2, "", binary<Fn::kLessEqual>},
    {"Max", kAnyNumber, "", extreme<Fn::kMax>},
    {"Mean", kAnyNumber, "", mean},
    {"Min", kAnyNumber, "", extreme<Fn::kMin>},
    {"Mod", 2, "fmod", mod},
    {"Mul", 2, "axis broadcast", binary<Fn::kMul>},
    {"Or", 2, "axis broadcast", binary<Fn::kOr>},
    {"Pow", 2, "axis broadcast", pow},
    {"Sub", 2, "axis broadcast", binary<Fn::kSub>},
    {"Sum", kAnyNumber, "", sum},
    {"Where", 3, "", where},
    {"Xor", 2, "axis broadcast", binary<Fn::kXor>},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
