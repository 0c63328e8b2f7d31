// Scalar expressions over the elements of tensors: the body of a Map and the epilogue of a Conv or MatMul.
// An expression may reduce along its Map's axes, so softmax and layer normalisation are expressions too.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "graph/dtype.h"

namespace graph_tune {

// Arguments have the term's own type unless noted. The numbers are hashed into stored keys, so they never
// change.
enum class Fn : uint8_t {
  kInput = 0,     // the element of input number `integer`
  kConstant = 1,  // `real` or `integer`, by its type
  kCount = 43,    // of the points along the Map's axes, where that varies
  kPosition = 2,  // the int64 coordinate along axis `integer`

  kCast =
      3,  // from any type; real to integer truncates and saturates (NaN gives 0), to bool tests for non-zero
  kNeg = 4,
  kAbs = 5,
  kNot = 6,  // of each bit
  kFloor = 7,
  kCeil = 8,
  kRound = 9,  // halves go to the even neighbour
  kSqrt = 10,
  kExp = 11,
  kLog = 12,
  kSin = 13,
  kCos = 14,
  kTanh = 15,
  kErf = 16,
  kSigmoid = 17,
  // These keep the digits of a small result, which their spelled-out forms lose.
  kLog1p = 37,  // log(1 + a)
  kExpm1 = 38,  // exp(a) - 1
  kGelu = 39,   // a (1 + erf(a / sqrt(2))) / 2
  kGate = 40,   // a sigmoid(b)

  // Reduced along the Map's axes and broadcast back. An empty range gives the identity.
  kSum = 18,  // its error does not grow with its length; see also is_mean()
  kProduct = 19,
  kLargest = 20,  // on bool, "any"
  kSmallest = 21,

  kAdd = 22,
  kSub = 23,
  kMul = 24,
  kDiv = 25,  // integers truncate; dividing them by zero gives 0
  kRem = 26,  // has the sign of the dividend, as C's % and fmod; integers give 0 for a zero divisor
  kPow = 27,  // as C's pow
  kMin = 28,  // a < b ? a : b, so a NaN in b survives
  kMax = 29,  // a > b ? a : b, likewise
  kAnd = 30,  // these three of each bit
  kOr = 31,
  kXor = 32,
  kEqual = 33,  // these three give bool from two arguments of one type
  kLess = 34,
  kLessEqual = 35,

  kSelect = 36,  // the first of its three arguments is bool

  // Of a value, a float32 scale and a float32 zero point.
  kQuantize =
      41,  // round(a / scale) + zero, with halves to even, saturated to 8 or 16 bits; NaN gives the least
  kDequantize = 42,  // (a - zero) * scale, from integers to float32
};

struct FnTraits {
  enum Kind : uint8_t {
    kOther,
    kBitwise,   // of bool or integers
    kRounding,  // from here on, of reals only
    kReal,
    kElementary,  // a few dozen instructions in float32
    kLibraryCall,
    kReduction,  // these two take any type
    kComparison,
  };

  Fn fn;
  std::string_view name;
  int arity = 0;
  Kind kind = kOther;

  bool needs_reals() const { return kind >= kRounding && kind <= kLibraryCall; }
};

const FnTraits& traits_of(Fn fn);
inline int arity(Fn fn) { return traits_of(fn).arity; }
// Whether the place where the expression is evaluated gives its value.
inline bool is_leaf(Fn fn) { return fn == Fn::kInput || fn == Fn::kPosition || fn == Fn::kCount; }
inline bool is_reduction(Fn fn) { return traits_of(fn).kind == FnTraits::kReduction; }
inline bool is_comparison(Fn fn) { return traits_of(fn).kind == FnTraits::kComparison; }
// Addition, subtraction, multiplication and division.
inline bool is_arithmetic(Fn fn) {
  return fn == Fn::kAdd || fn == Fn::kSub || fn == Fn::kMul || fn == Fn::kDiv;
}

struct Term {
  Fn fn = Fn::kInput;
  DType dtype = DType::kFloat32;
  std::array<int, 3> args = {-1, -1, -1};  // earlier terms
  int64_t integer = 0;
  double real = 0;     // a value of the term's type
  bool exact = false;  // of arithmetic: it is done as written, and rounded by itself

  bool operator==(const Term&) const = default;
};

// The last term is the result. The functions that add a term return its index.
struct Expr {
  std::vector<Term> terms;

  int input(int number, DType dtype = DType::kFloat32);
  int real(double value, DType dtype = DType::kFloat32);
  // A float32 constant that keys leave out, so that layers that differ only in their scales are tuned as one.
  int parameter(double value);
  int integer(int64_t value, DType dtype);
  int position(int axis);
  int count(DType dtype);
  int cast(int value, DType dtype);
  int quantize(int value, int scale, int zero, DType dtype);
  int dequantize(int value, int scale, int zero);
  int apply(Fn fn, int a, int b = -1, int c = -1);

  bool operator==(const Expr&) const = default;
};

inline bool is_parameter(const Term& term) {
  return term.fn == Fn::kConstant && is_real(term.dtype) && term.integer != 0;
}
inline bool is_constant(const Term& term, double value) {
  return term.fn == Fn::kConstant && term.real == value;
}
// Whether it quantises or dequantises.
bool is_quantised(const Expr& expr);
// Of input `number`; float32 if it is never read.
DType input_type(const Expr& expr, int number);
// The type in which an epilogue takes its sum.
inline DType sum_type(const Expr& epilogue) { return input_type(epilogue, 0); }

// The expression that returns input 0.
Expr identity_expr(DType dtype = DType::kFloat32);

// Whether the term divides a float32 sum by a constant, or by its count. The sum is not rounded first, so
// that the mean of equal values is that value.
bool is_mean(const Expr& expr, const Term& term);
// What a mean of `count` values divides by: its constant, or the count where that is its rounding.
double divisor_of_mean(const Expr& expr, const Term& mean, int64_t count);

// For each term, how many arguments name it.
std::vector<int> count_uses(const Expr& expr);

// For each term, whether it can differ along the reduced axes: false for constants, reductions, and what
// is made of those and of inputs that `input_varies` denies.
std::vector<bool> varying_terms(const Expr& expr, const std::vector<bool>& input_varies,
                                const std::vector<int>& reduced_axes);

// A compact text without loss, such as "in0 in1 add(0,1) 0f max(3,2)", and back.
std::string to_string(const Expr& expr);
Expr parse_expr(std::string_view text);

}  // namespace graph_tune
