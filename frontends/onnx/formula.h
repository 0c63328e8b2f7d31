// Writes a Map as ordinary arithmetic:
//
//   Formula f(builder, {axis});
//   const Scalar x = f.input(node);
//   const Scalar e = exp(x - f.largest(x));
//   return f.map(e / f.sum(e));
//
// Inputs broadcast as in NumPy. Operands whose types do not fit throw InputError.
#pragma once

#include "graph/builder.h"

namespace graph_tune::onnx_import {

// One term of a formula.
struct Scalar {
  Expr* expr = nullptr;
  int term = 0;

  DType dtype() const { return expr->terms[term].dtype; }
};

// A term, or a number that takes the type of the other operand.
struct Operand {
  Operand(Scalar scalar) : scalar(scalar) {}
  Operand(double number) : number(number) {}

  Scalar scalar;
  double number = 0;
};

class Formula {
 public:
  // Reductions run along `axes`, and change nothing if there are none.
  explicit Formula(Builder& builder, std::vector<int> axes = {});
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;

  Scalar input(NodeId node);
  // As input(), but a float32 constant of one element is written into the formula.
  Scalar parameter(NodeId node);
  Scalar position(int axis);
  Scalar integer(const Extent& value);  // int64
  Scalar real(const Extent& value, DType dtype = DType::kFloat32);
  Scalar constant(double value, DType dtype = DType::kFloat32) { return {&expr_, expr_.real(value, dtype)}; }
  // Makes the result at least this large, as an input of that shape would.
  void span(const Extents& shape) { domain_ = builder_.broadcast(domain_, shape); }

  Scalar sum(Scalar x) { return reduction(Fn::kSum, x); }
  Scalar product(Scalar x) { return reduction(Fn::kProduct, x); }
  Scalar largest(Scalar x) { return reduction(Fn::kLargest, x); }
  Scalar smallest(Scalar x) { return reduction(Fn::kSmallest, x); }
  Scalar mean(Scalar x);

  // The node that holds `result` at every point.
  NodeId map(Scalar result);
  // The node that holds a `result` that does not vary along the axes, which get extent 1 or are dropped.
  NodeId reduce(Scalar result, bool keep_axes = true);

 private:
  Scalar reduction(Fn fn, Scalar x);
  NodeId emit(Scalar result, Extents shape);

  Builder& builder_;
  std::vector<int> axes_;
  std::vector<NodeId> inputs_;
  Extents domain_;
  Expr expr_;
};

Scalar apply(Fn fn, Scalar x);
Scalar apply(Fn fn, Operand a, Operand b);
Scalar cast(Scalar x, DType dtype);
// If both `yes` and `no` are numbers, the result is float32.
Scalar select(Scalar condition, Operand yes, Operand no);
// Multiplications or a square root where the exponent allows.
Scalar power(Scalar base, double exponent);

inline Scalar operator+(Operand a, Operand b) { return apply(Fn::kAdd, a, b); }
inline Scalar operator-(Operand a, Operand b) { return apply(Fn::kSub, a, b); }
inline Scalar operator*(Operand a, Operand b) { return apply(Fn::kMul, a, b); }
inline Scalar operator/(Operand a, Operand b) { return apply(Fn::kDiv, a, b); }
inline Scalar operator%(Operand a, Operand b) { return apply(Fn::kRem, a, b); }
inline Scalar operator<(Operand a, Operand b) { return apply(Fn::kLess, a, b); }
inline Scalar operator<=(Operand a, Operand b) { return apply(Fn::kLessEqual, a, b); }
inline Scalar operator&(Scalar a, Scalar b) { return apply(Fn::kAnd, a, b); }
inline Scalar operator|(Scalar a, Scalar b) { return apply(Fn::kOr, a, b); }
inline Scalar operator^(Scalar a, Scalar b) { return apply(Fn::kXor, a, b); }
inline Scalar operator-(Scalar x) { return apply(Fn::kNeg, x); }
inline Scalar operator!(Scalar x) { return apply(Fn::kNot, x); }
inline Scalar equal(Operand a, Operand b) { return apply(Fn::kEqual, a, b); }
// A NaN in `b` survives both.
inline Scalar min(Operand a, Operand b) { return apply(Fn::kMin, a, b); }
inline Scalar max(Operand a, Operand b) { return apply(Fn::kMax, a, b); }
inline Scalar abs(Scalar x) { return apply(Fn::kAbs, x); }
inline Scalar exp(Scalar x) { return apply(Fn::kExp, x); }
inline Scalar log(Scalar x) { return apply(Fn::kLog, x); }
inline Scalar sqrt(Scalar x) { return apply(Fn::kSqrt, x); }
inline Scalar tanh(Scalar x) { return apply(Fn::kTanh, x); }

// Maps of one operation.
NodeId combine(Builder& builder, Fn fn, NodeId a, NodeId b);
NodeId scale(Builder& builder, NodeId x, float factor);
NodeId convert(Builder& builder, NodeId x, DType dtype);

}  // namespace graph_tune::onnx_import
