#include "frontends/onnx/formula.h"

#include <algorithm>
#include <cmath>

#include "frontends/errors.h"

namespace graph_tune::onnx_import {
namespace {

Scalar resolve(Operand operand, Expr* expr, DType dtype) {
  if (operand.scalar.expr != nullptr) return operand.scalar;
  if (is_real(dtype)) return {expr, expr->real(operand.number, dtype)};
  if (operand.number != std::trunc(operand.number) || std::abs(operand.number) > kMaxElements) {
    refuse("{} operands and the factor {}", to_string(dtype), operand.number);
  }
  return {expr, expr->integer(static_cast<int64_t>(operand.number), dtype)};
}

// Two operands as terms of one type.
std::pair<Scalar, Scalar> unify(Operand a, Operand b, Expr* expr) {
  const Scalar typed = a.scalar.expr != nullptr ? a.scalar : b.scalar;
  const DType dtype = typed.expr != nullptr ? typed.dtype() : DType::kFloat32;
  const Scalar first = resolve(a, expr, dtype);
  const Scalar second = resolve(b, expr, dtype);
  if (first.dtype() != second.dtype()) {
    reject("its operands are {} and {}, but must have one type", to_string(first.dtype()),
           to_string(second.dtype()));
  }
  return {first, second};
}

void check_operand(Fn fn, DType dtype) {
  const FnTraits& traits = traits_of(fn);
  const bool bitwise = traits.kind == FnTraits::kBitwise;
  const bool takes_bool = bitwise || fn == Fn::kEqual || fn == Fn::kLargest || fn == Fn::kSmallest;
  if (bitwise && is_real(dtype)) reject("an operand is {}, not bool or an integer", to_string(dtype));
  if ((dtype == DType::kBool && !takes_bool) || (traits.needs_reals() && !is_real(dtype))) {
    refuse("{} operands", to_string(dtype));
  }
}

}  // namespace

Formula::Formula(Builder& builder, std::vector<int> axes) : builder_(builder), axes_(std::move(axes)) {
  std::ranges::sort(axes_);
}

Scalar Formula::input(NodeId node) {
  span(builder_.shape(node));
  const auto number = static_cast<int>(std::ranges::find(inputs_, node) - inputs_.begin());
  if (number == std::ssize(inputs_)) inputs_.push_back(node);
  return {&expr_, expr_.input(number, builder_.dtype(node))};
}

Scalar Formula::parameter(NodeId node) {
  const Tensor* value = builder_.value(node);
  if (value == nullptr || value->dtype() != DType::kFloat32 || value->type().elements() != 1)
    return input(node);
  span(value->shape());
  return {&expr_, expr_.real(value->values<float>()[0])};
}

Scalar Formula::position(int axis) { return {&expr_, expr_.position(axis)}; }

Scalar Formula::integer(const Extent& value) {
  return value.is_fixed() ? Scalar{&expr_, expr_.integer(value.fixed(), DType::kInt64)}
                          : input(builder_.integers({value}, {}));
}

Scalar Formula::real(const Extent& value, DType dtype) {
  return value.is_fixed() ? constant(static_cast<double>(value.fixed()), dtype) : cast(integer(value), dtype);
}

Scalar Formula::reduction(Fn fn, Scalar x) { return axes_.empty() ? x : apply(fn, x); }

Scalar Formula::mean(Scalar x) {
  double count = 1;
  for (const int axis : axes_) {
    if (domain_[axis].is_fixed()) {
      count *= static_cast<double>(domain_[axis].fixed());
      continue;
    }
    const Scalar total = sum(x);
    return total / Scalar{&expr_, expr_.count(x.dtype())};
  }
  return sum(x) / count;
}

NodeId Formula::emit(Scalar result, Extents shape) {
  const Term last = expr_.terms[result.term];
  if (last.fn == Fn::kInput) return builder_.expand(inputs_[last.integer], shape);
  expr_.terms.resize(result.term + 1);
  std::vector<NodeId> inputs;
  inputs.reserve(inputs_.size());
  for (const NodeId node : inputs_)
    inputs.push_back(builder_.align(builder_.with_rank(node, static_cast<int>(shape.size())), domain_));
  return builder_.add(op::Map{expr_, axes_}, std::move(inputs), {last.dtype, std::move(shape)});
}

NodeId Formula::map(Scalar result) { return emit(result, domain_); }

NodeId Formula::reduce(Scalar result, bool keep_axes) {
  builder_.checked(domain_);
  Extents shape = domain_;
  for (const int axis : axes_) shape[axis] = 1;
  const NodeId reduced = emit(result, shape);
  if (keep_axes) return reduced;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return builder_.reshape(reduced, std::move(shape));
}

Scalar apply(Fn fn, Scalar x) {
  check_operand(fn, x.dtype());
  return {x.expr, x.expr->apply(fn, x.term)};
}

Scalar apply(Fn fn, Operand a, Operand b) {
  Expr* expr = a.scalar.expr != nullptr ? a.scalar.expr : b.scalar.expr;
  const auto [first, second] = unify(a, b, expr);
  check_operand(fn, first.dtype());
  return {expr, expr->apply(fn, first.term, second.term)};
}

Scalar cast(Scalar x, DType dtype) {
  return x.dtype() == dtype ? x : Scalar{x.expr, x.expr->cast(x.term, dtype)};
}

Scalar select(Scalar condition, Operand yes, Operand no) {
  if (condition.dtype() != DType::kBool)
    reject("the condition is {}, not bool", to_string(condition.dtype()));
  const auto [first, second] = unify(yes, no, condition.expr);
  return {condition.expr, condition.expr->apply(Fn::kSelect, condition.term, first.term, second.term)};
}

Scalar power(Scalar base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 4) return power(base * base, 2);
  if (exponent == 0.5F) return sqrt(base);
  if (exponent == 0.75F) return sqrt(base) * sqrt(sqrt(base));
  if (exponent == -0.5F || exponent == -1 || exponent == -2) return 1 / power(base, -exponent);
  return apply(Fn::kPow, base, exponent);
}

NodeId combine(Builder& builder, Fn fn, NodeId a, NodeId b) {
  Formula f(builder);
  const Scalar first = f.input(a);
  return f.map(apply(fn, first, f.input(b)));
}

NodeId scale(Builder& builder, NodeId x, float factor) {
  if (factor == 1) return x;
  Formula f(builder);
  return f.map(f.input(x) * factor);
}

NodeId convert(Builder& builder, NodeId x, DType dtype) {
  Formula f(builder);
  return f.map(cast(f.input(x), dtype));
}

}  // namespace graph_tune::onnx_import
