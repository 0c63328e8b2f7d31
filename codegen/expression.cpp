#include "codegen/expression.h"

#include <llvm/IR/Module.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>

#include "codegen/byte_table.h"
#include "codegen/integers.h"
#include "codegen/math.h"
#include "codegen/vectors.h"

namespace graph_tune::emit {
namespace {

llvm::Type* vector_type(Builder& k, DType dtype, int width) {
  return llvm::FixedVectorType::get(dtype == DType::kBool ? k.ir().getInt1Ty() : k.memory_type(dtype), width);
}

// The C library's function of doubles, lane by lane.
Value library_function(Builder& k, std::string_view name, Value x) {
  llvm::IRBuilder<>& ir = k.ir();
  const llvm::FunctionCallee function =
      ir.GetInsertBlock()->getModule()->getOrInsertFunction(name, ir.getDoubleTy(), ir.getDoubleTy());
  for (int lane = 0; lane < width_of(x); ++lane)
    x = ir.CreateInsertElement(x, ir.CreateCall(function, {ir.CreateExtractElement(x, lane)}), lane);
  return x;
}

Value elementary_of_doubles(Builder& k, Fn fn, Value a, Value b) {
  llvm::IRBuilder<>& ir = k.ir();
  const auto number = [&](double value) { return llvm::ConstantFP::get(a->getType(), value); };
  if (fn == Fn::kSigmoid) return elementary_of_doubles(k, Fn::kGate, number(1), a);
  if (fn == Fn::kGate)
    return ir.CreateFDiv(a, ir.CreateFAdd(library_function(k, "exp", ir.CreateFNeg(b)), number(1)));
  if (fn != Fn::kGelu) return library_function(k, traits_of(fn).name, a);
  const Value tail = library_function(k, "erfc", ir.CreateFMul(a, number(-std::numbers::sqrt2 / 2)));
  return ir.CreateFMul(ir.CreateFMul(maximum(k, number(-1e3), a), number(0.5)), tail);
}

Value float_function(Builder& k, Fn fn, Value a, Value b) {
  llvm::IRBuilder<>& ir = k.ir();
  switch (fn) {
      // clang-format off
    case Fn::kNeg: return ir.CreateFNeg(a);
    case Fn::kAbs: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a);
    case Fn::kFloor: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a);
    case Fn::kCeil: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::ceil, a);
    case Fn::kRound: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::nearbyint, a);
    case Fn::kSqrt: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a);
    case Fn::kSin: return a->getType()->getScalarType()->isFloatTy() ? sin(k, a) : library_function(k, "sin", a);
    case Fn::kCos: return a->getType()->getScalarType()->isFloatTy() ? cos(k, a) : library_function(k, "cos", a);
    case Fn::kExp: return exp(k, a);
    case Fn::kLog: return log(k, a);
    case Fn::kTanh: return tanh(k, a);
    case Fn::kErf: return erf(k, a);
    case Fn::kSigmoid: return logistic(k, a);
    case Fn::kLog1p: return log1p(k, a);
    case Fn::kExpm1: return expm1(k, a);
    case Fn::kGelu: return gelu(k, a);
    case Fn::kGate: return gate(k, a, b);
    case Fn::kAdd: return ir.CreateFAdd(a, b);
    case Fn::kSub: return ir.CreateFSub(a, b);
    case Fn::kMul: return ir.CreateFMul(a, b);
    case Fn::kDiv: return ir.CreateFDiv(a, b);
    case Fn::kRem: return ir.CreateFRem(a, b);
    case Fn::kPow: return ir.CreateBinaryIntrinsic(llvm::Intrinsic::pow, a, b);
    case Fn::kMin: return minimum(k, a, b);
    case Fn::kMax: return maximum(k, a, b);
    case Fn::kEqual: return ir.CreateFCmpOEQ(a, b);
    case Fn::kLess: return ir.CreateFCmpOLT(a, b);
    case Fn::kLessEqual: return ir.CreateFCmpOLE(a, b);
    default: throw std::logic_error("no such function of floats");
      // clang-format on
  }
}

// The processor traps on a divisor of 0, and on the most negative number over -1; both divide by 1 instead.
Value divide(Builder& k, Fn fn, bool has_sign, Value a, Value b) {
  llvm::IRBuilder<>& ir = k.ir();
  const auto number = [&](int value) { return llvm::ConstantInt::getSigned(a->getType(), value); };
  const Value by_zero = ir.CreateICmpEQ(b, number(0));
  const Value negates = has_sign ? ir.CreateICmpEQ(b, number(-1)) : by_zero;
  const Value divisor = ir.CreateSelect(ir.CreateOr(by_zero, negates), number(1), b);
  if (fn == Fn::kRem) return has_sign ? ir.CreateSRem(a, divisor) : ir.CreateURem(a, divisor);
  const Value quotient = has_sign ? ir.CreateSDiv(a, divisor) : ir.CreateUDiv(a, divisor);
  return ir.CreateSelect(by_zero, number(0), ir.CreateSelect(negates, ir.CreateNeg(a), quotient));
}

Value integer_function(Builder& k, Fn fn, bool has_sign, Value a, Value b) {
  llvm::IRBuilder<>& ir = k.ir();
  const auto less = [&](Value x, Value y) {
    return has_sign ? ir.CreateICmpSLT(x, y) : ir.CreateICmpULT(x, y);
  };
  switch (fn) {
      // clang-format off
    case Fn::kNeg: return ir.CreateNeg(a);
    case Fn::kAbs: return ir.CreateSelect(less(a, llvm::Constant::getNullValue(a->getType())), ir.CreateNeg(a), a);
    case Fn::kNot: return ir.CreateNot(a);
    case Fn::kAdd: return ir.CreateAdd(a, b);
    case Fn::kSub: return ir.CreateSub(a, b);
    case Fn::kMul: return ir.CreateMul(a, b);
    case Fn::kDiv:
    case Fn::kRem: return divide(k, fn, has_sign, a, b);
    case Fn::kMin: return ir.CreateSelect(less(a, b), a, b);
    case Fn::kMax: return ir.CreateSelect(less(b, a), a, b);
    case Fn::kAnd: return ir.CreateAnd(a, b);
    case Fn::kOr: return ir.CreateOr(a, b);
    case Fn::kXor: return ir.CreateXor(a, b);
    case Fn::kEqual: return ir.CreateICmpEQ(a, b);
    case Fn::kLess: return less(a, b);
    case Fn::kLessEqual: return ir.CreateNot(less(b, a));
    default: throw std::logic_error("no such function of integers");
      // clang-format on
  }
}

Value function(Builder& k, Fn fn, DType dtype, Value a, Value b) {
  if (dtype == DType::kFloat64 && traits_of(fn).kind == FnTraits::kElementary)
    return elementary_of_doubles(k, fn, a, b);
  return is_real(dtype) ? float_function(k, fn, a, b)
                        : integer_function(k, fn, is_signed_integer(dtype), a, b);
}

// Whether a kQuantize term only widens bytes less their zero point, and so neither rounds nor saturates.
bool only_widens(const Expr& expr, const Term& term) {
  const Term& value = expr.terms[term.args[0]];
  return term.dtype == DType::kInt16 && is_constant(expr.terms[term.args[1]], 1) &&
         is_constant(expr.terms[term.args[2]], 0) && value.fn == Fn::kDequantize &&
         size_of(expr.terms[value.args[0]].dtype) == 1 && is_constant(expr.terms[value.args[1]], 1);
}

// Emits terms on demand. An expression is a few dozen terms, so the recursion is shallow.
struct Evaluator {
  Builder& k;
  const Expr& expr;
  Values& values;
  Leaf leaf;
  bool scales_exactly = true;
  std::vector<int> uses = count_uses(expr);

  Value operator()(int number) {
    if (values[number] == nullptr) values[number] = emit(expr.terms[number]);
    return values[number];
  }

  // A sum of a product that nothing else reads is one multiply-add. The expression alone decides that, so a
  // term has one value in every pass.
  Value fused(const Term& term) {
    if (term.dtype != DType::kFloat32 || term.fn != Fn::kAdd || term.exact) return nullptr;
    for (int side = 0; side < 2; ++side) {
      const Term& inner = expr.terms[term.args[side]];
      const bool scales = inner.fn == Fn::kDequantize && !scales_exactly;
      if (uses[term.args[side]] > 1 || (inner.fn != Fn::kMul && !scales)) continue;
      const Value other = (*this)(term.args[1 - side]);
      const Value first = scales ? centred(inner.args[0], (*this)(inner.args[2])) : (*this)(inner.args[0]);
      return k.fma(first, (*this)(inner.args[1]), other);
    }
    return nullptr;
  }

  // A kQuantize term's first argument, in steps of its scale.
  Value in_steps(const Term& term) {
    const Value x = (*this)(term.args[0]);
    const Term& scale = expr.terms[term.args[1]];
    if (is_constant(scale, 1)) return x;
    if (const auto inverse = static_cast<float>(1 / scale.real);
        !scales_exactly && scale.fn == Fn::kConstant && std::isnormal(inverse))
      return k.ir().CreateFMul(x, k.splat(inverse));
    return k.ir().CreateFDiv(x, (*this)(term.args[1]));
  }

  Value unsaturated(const Term& term) {
    constexpr float kFar = 1 << 20;
    const Term& zero = expr.terms[term.args[2]];
    Value steps = minimum(k, k.splat(kFar), in_steps(term));
    // The least integer must not wrap around.
    if (zero.fn != Fn::kConstant || zero.real < 0) steps = maximum(k, steps, k.splat(-kFar));
    const Value rounded = nearest_integers(k, steps);
    if (is_constant(zero, 0)) return rounded;
    return k.ir().CreateAdd(rounded, k.ir().CreateFPToSI((*this)(term.args[2]), rounded->getType()));
  }

  // An integer term less a zero point, as floats. What has just been quantised never becomes integers.
  Value centred(int number, Value zero) {
    llvm::IRBuilder<>& ir = k.ir();
    const auto less = [&](Value x, Value y) { return y == k.splat(0) ? x : ir.CreateFSub(x, y); };
    const Term& term = expr.terms[number];
    if (term.fn != Fn::kQuantize || values[number] != nullptr)
      return less(convert(k, (*this)(number), term.dtype, DType::kFloat32), zero);
    const Value own = (*this)(term.args[2]);
    const auto [low, high] = range_of(term.dtype);
    const Value offset = own == zero ? k.splat(0) : ir.CreateFSub(zero, own);
    if (only_widens(expr, term)) return less(in_steps(term), offset);
    Value steps = maximum(k, in_steps(term), less(k.splat(static_cast<float>(low)), own));
    steps = minimum(k, steps, less(k.splat(static_cast<float>(high)), own));
    const Value rounder = k.splat(0x1.8p23F);  // leaves no bits for a fraction
    return ir.CreateFSub(ir.CreateFAdd(steps, rounder), ir.CreateFAdd(rounder, offset));
  }

  Value widened_bytes(const Term& term) {
    const Term& centring = expr.terms[term.args[0]];
    const Value words = convert(k, (*this)(centring.args[0]), expr.terms[centring.args[0]].dtype, term.dtype);
    return k.ir().CreateSub(words, k.ir().CreateFPToSI((*this)(centring.args[2]), words->getType()));
  }

  Value emit(const Term& term) {
    if (term.fn == Fn::kQuantize && only_widens(expr, term)) return widened_bytes(term);
    if (term.fn == Fn::kQuantize) return saturate(k, {unsaturated(term)}, term.dtype)[0];
    if (term.fn == Fn::kDequantize) {
      const Value steps = centred(term.args[0], (*this)(term.args[2]));
      return is_constant(expr.terms[term.args[1]], 1) ? steps
                                                      : k.ir().CreateFMul(steps, (*this)(term.args[1]));
    }
    if (is_leaf(term.fn)) return leaf(term);
    if (term.fn == Fn::kConstant) {
      if (term.dtype == DType::kFloat16)
        return convert(k, k.splat(static_cast<float>(term.real)), DType::kFloat32, term.dtype);
      llvm::Type* type = vector_type(k, term.dtype, k.lanes());
      return is_real(term.dtype) ? llvm::ConstantFP::get(type, term.real)
                                 : llvm::ConstantInt::get(type, term.integer, is_signed_integer(term.dtype));
    }
    if (const Value shorter = fused(term)) return shorter;
    std::array<Value, 3> args{};
    for (int i = 0; i < arity(term.fn); ++i) args[i] = (*this)(term.args[i]);
    const DType from = expr.terms[term.args[0]].dtype;
    if (term.fn == Fn::kCast) return convert(k, args[0], from, term.dtype);
    if (term.fn == Fn::kSelect) return k.ir().CreateSelect(args[0], args[1], args[2]);
    return function(k, term.fn, from, args[0], args[1]);
  }
};

}  // namespace

Value evaluate(Builder& k, const Expr& expr, int wanted, Values& values, Leaf leaf) {
  return Evaluator{k, expr, values, leaf}(wanted);
}

Values evaluate_to_store(Builder& k, const Expr& expr, const Storing& how, std::vector<Values>& values,
                         llvm::function_ref<Value(int, const Term&)> leaf) {
  const auto everywhere = [&](llvm::function_ref<Value(Evaluator&)> compute) {
    return k.interleave(static_cast<int>(values.size()), [&](int i) {
      const auto own_leaf = [&](const Term& term) { return leaf(i, term); };
      Evaluator evaluator{k, expr, values[i], own_leaf, how.scales_exactly};
      return compute(evaluator);
    });
  };
  const auto quantised = [&](const Term& term) {
    return saturate(k, everywhere([&](Evaluator& at) { return at.unsaturated(term); }), term.dtype);
  };
  if (const auto table = find_byte_table(expr, k.target())) {
    const Values found = look_up(k, *table, quantised(expr.terms[table->key]));
    for (size_t i = 0; i < values.size(); ++i) values[i][table->result] = found[i];
  }
  const int last = static_cast<int>(expr.terms.size()) - 1;
  const Term& result = expr.terms[last];
  if (how.dtype != result.dtype)
    return everywhere([&](Evaluator& at) { return at.centred(last, k.splat(0)); });
  if (result.fn == Fn::kQuantize && values[0][last] == nullptr && !only_widens(expr, result))
    return quantised(result);
  return everywhere([&](Evaluator& at) { return to_memory(k, at(last), how.dtype); });
}

Value reduce_step(Builder& k, const Term& reduction, Value sum, Value value) {
  if (reduction.fn == Fn::kSum) return function(k, Fn::kAdd, reduction.dtype, sum, value);
  if (reduction.fn == Fn::kProduct) return function(k, Fn::kMul, reduction.dtype, sum, value);
  const Value extreme =
      function(k, reduction.fn == Fn::kLargest ? Fn::kMax : Fn::kMin, reduction.dtype, value, sum);
  // The sum keeps a NaN once it has one.
  return is_real(reduction.dtype) ? k.ir().CreateSelect(k.ir().CreateFCmpUNO(value, value), value, extreme)
                                  : extreme;
}

Value reduce_identity(Builder& k, const Term& reduction) {
  llvm::Type* type = vector_type(k, reduction.dtype, k.lanes());
  const bool real = is_real(reduction.dtype);
  const bool largest = reduction.fn == Fn::kLargest;
  if (reduction.fn == Fn::kSum) return llvm::Constant::getNullValue(type);
  if (reduction.fn == Fn::kProduct)
    return real ? llvm::ConstantFP::get(type, 1) : llvm::ConstantInt::get(type, 1);
  if (real) return llvm::ConstantFP::getInfinity(type, largest);
  const unsigned bits = type->getScalarSizeInBits();
  const llvm::APInt most = is_signed_integer(reduction.dtype) ? llvm::APInt::getSignedMaxValue(bits)
                                                              : llvm::APInt::getMaxValue(bits);
  return llvm::ConstantInt::get(type, largest ? ~most : most);
}

Value from_memory(Builder& k, Value vector, DType dtype) {
  return dtype == DType::kBool ? convert(k, vector, DType::kUint8, dtype) : vector;
}

Value to_memory(Builder& k, Value vector, DType dtype) {
  return dtype == DType::kBool ? convert(k, vector, dtype, DType::kUint8) : vector;
}

}  // namespace graph_tune::emit
