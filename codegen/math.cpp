#include "codegen/math.h"

#include <llvm/IR/IntrinsicsX86.h>

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

namespace graph_tune::emit {
namespace {

// Minimax fits, lowest coefficient first. 2^f on [0, 1], to 9e-8:
constexpr std::array kExp2 = {1.0F,          0.693151312F,   0.240164444F,
                              0.0557999348F, 0.00901700001F, 0.00186714439F};
// 2^f on [-0.5, 0.5] as (f^2 + even + odd f) / (f^2 + even - odd f), to 5e-7:
constexpr float kExp2Even = 25.0394278F;
constexpr float kExp2Odd = 8.67794938F;
// x P(x^2) / Q(x^2) up to the limit past which the function rounds to 1:
constexpr float kErfLimit = 3.85F;
constexpr std::array kErfP = {1.12837911F,   0.187899411F,    0.0524799265F,
                              0.0036740012F, 0.000285675982F, 2.10826261e-06F};
constexpr std::array kErfQ = {1.0F,          0.499854386F,   0.11312966F,
                              0.0147850355F, 0.00114551722F, 3.87317996e-05F};
constexpr float kTanhLimit = 9;
constexpr std::array kTanhP = {1.0F, 0.133810297F, 0.00349559262F, 2.06091518e-05F, 1.33547484e-08F};
constexpr std::array kTanhQ = {1.0F, 0.467143446F, 0.0258769989F, 0.000328564201F, 7.77659579e-07F};

// The normal distribution's tail beyond a, over exp(-a^2 / 2), as P(a) / Q(a) on [0, 13.5], to 4e-7:
constexpr std::array kTailP = {0.5F, 0.360001703F, 0.11836163F, 0.0167546222F};
constexpr std::array kTailQ = {1.0F, 1.51787568F, 0.947931073F, 0.296472125F, 0.0420030751F};

// 1 / (2 pi) in pieces of 29 bits, whose products with a float are exact as doubles.
constexpr std::array kTurnsOfARadian = {0x145f306dp-31,  0x19391054p-60, 0x14fe13abp-89, 0x1d1f534dp-118,
                                        0x1b81b6c5p-147, 0x5664f10p-176, 0x1c820ff2p-205};

constexpr float kLog2E = std::numbers::log2e_v<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Adding this to a small number rounds it to an integer, which then stands in the sum's low bits.
constexpr float kRounder = 0x1.8p23F;
constexpr int kMantissaBits = 23;
constexpr float kLeastExponent = -88;  // power_of_e() gives exactly 0 here

Value like(Value x, double value) { return llvm::ConstantFP::get(x->getType(), static_cast<float>(value)); }

Value bits_of(Builder& k, Value x) {
  return k.ir().CreateBitCast(x, x->getType()->getWithNewType(k.ir().getInt32Ty()));
}

Value polynomial(Builder& k, Value x, std::span<const float> coefficients, float scale = 1) {
  Value sum = like(x, coefficients.back() * scale);
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = k.fma(sum, x, like(x, coefficients[i] * scale));
  return sum;
}

Value magnitude(Builder& k, Value x) { return k.ir().CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }

Value clamp(Builder& k, Value x, float low, float high) {
  return minimum(k, like(x, high), maximum(k, like(x, low), x));
}

// Moves the integer in a rounded sum's low bits into the exponent.
Value power_of_two(Builder& k, Value rounded) {
  return k.ir().CreateBitCast(k.ir().CreateShl(bits_of(k, rounded), kMantissaBits), rounded->getType());
}

// exp(x) = 2^n * 2^f with n rounded down, so that the exponent's extremes, 0 and infinity, give underflow
// and overflow just where they are due. A shade less than a half is taken off, so that exp(0) is 1.
// With `is_precise`, it adds the part of log2(e) that a float lacks, which matters for large x.
Value power_of_e(Builder& k, Value x, bool is_precise) {
  const Value bias = like(x, kRounder + 127);
  const Value rounded =
      k.fma(k.ir().CreateFSub(x, like(x, std::numbers::ln2 / 2 - 1e-6)), like(x, kLog2E), bias);
  Value f = k.fma(x, like(x, kLog2E), k.ir().CreateFSub(bias, rounded));
  if (is_precise) f = k.fma(x, like(x, std::numbers::log2e - kLog2E), f);
  return k.ir().CreateFMul(polynomial(k, f, kExp2), power_of_two(k, rounded));
}

Value odd_rational(Builder& k, Value x, float limit, std::span<const float> p, std::span<const float> q) {
  x = clamp(k, x, -limit, limit);
  const Value square = k.ir().CreateFMul(x, x);
  // A shade more than the fit, so that the limit gives exactly 1, with fused multiply-adds or without: GELU
  // of a very negative number must be 0.
  const Value numerator =
      k.ir().CreateFMul(x, polynomial(k, square, p, k.target().has("fma") ? 1 + 0x1p-23F : 1 + 0x3p-23F));
  return clamp(k, k.ir().CreateFDiv(numerator, polynomial(k, square, q)), -1, 1);
}

// The whole turns drop out of each exact product, so no argument is too large.
Value sine(Builder& k, Value x, bool is_cosine) {
  constexpr int kHighestPower = 15;
  llvm::IRBuilder<>& ir = k.ir();
  const Value wide = ir.CreateFPExt(x, x->getType()->getWithNewType(ir.getDoubleTy()));
  const auto number = [&](double value) -> Value { return llvm::ConstantFP::get(wide->getType(), value); };
  const auto fraction = [&](Value turns) {
    return ir.CreateFSub(turns, ir.CreateUnaryIntrinsic(llvm::Intrinsic::nearbyint, turns));
  };
  Value turns = number(0);
  for (const double piece : kTurnsOfARadian)
    turns = ir.CreateFAdd(turns, fraction(ir.CreateFMul(wide, number(piece))));
  turns = fraction(turns);

  const Value size = magnitude(k, turns);
  const Value folded = is_cosine
                           ? ir.CreateFSub(number(0.25), size)
                           : ir.CreateCopySign(minimum(k, ir.CreateFSub(number(0.5), size), size), turns);
  const Value angle = ir.CreateFMul(folded, number(2 * std::numbers::pi));
  const Value square = ir.CreateFMul(angle, angle);
  Value sum = number(0);
  for (int power = kHighestPower; power > 0; power -= 2)
    sum = k.fma(sum, square, number((power % 4 == 1 ? 1 : -1) / std::tgamma(power + 1)));
  const Value result = ir.CreateFPTrunc(ir.CreateFMul(angle, sum), x->getType());
  return is_cosine ? result : ir.CreateSelect(ir.CreateFCmpOEQ(x, like(x, 0)), x, result);
}

}  // namespace

Value sin(Builder& k, Value x) { return sine(k, x, false); }
Value cos(Builder& k, Value x) { return sine(k, x, true); }

Value minimum(Builder& k, Value a, Value b) { return k.ir().CreateSelect(k.ir().CreateFCmpOLT(a, b), a, b); }
Value maximum(Builder& k, Value a, Value b) { return k.ir().CreateSelect(k.ir().CreateFCmpOGT(a, b), a, b); }

Value exp(Builder& k, Value x) { return power_of_e(k, clamp(k, x, kLeastExponent, 89.3F), true); }

Value exp_of_negative(Builder& k, Value x) {
  if (llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements() != 16 || !k.target().has("avx512dq"))
    return power_of_e(k, maximum(k, like(x, kLeastExponent), x), false);
  llvm::IRBuilder<>& ir = k.ir();
  constexpr int kRoundDownQuietly = 9;
  constexpr int kCurrentRounding = 4;
  const auto call = [&](llvm::Intrinsic::ID id, Value a, Value b) {
    return ir.CreateIntrinsic(id, {}, {a, b, a, ir.getInt16(UINT16_MAX), ir.getInt32(kCurrentRounding)});
  };
  // The first gives the fraction, and the second multiplies by 2 to the whole part.
  const Value power = ir.CreateFMul(x, like(x, kLog2E));
  const Value f = call(llvm::Intrinsic::x86_avx512_mask_reduce_ps_512, power, ir.getInt32(kRoundDownQuietly));
  return call(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512, polynomial(k, f, kExp2), power);
}

Value expm1(Builder& k, Value x) {
  constexpr std::array kTaylor = {1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040};
  llvm::IRBuilder<>& ir = k.ir();
  const Value near_zero = ir.CreateFMul(x, polynomial(k, x, kTaylor));
  const Value elsewhere = ir.CreateFSub(exp(k, x), like(x, 1));
  return ir.CreateSelect(ir.CreateFCmpOLT(magnitude(k, x), like(x, 0.35)), near_zero, elsewhere);
}

Value logistic(Builder& k, Value x) {
  // All is in eighths, so that the sums below stay under 1 and do not overflow before the result underflows.
  x = clamp(k, x, -88.7F, 87.0F);
  const Value bias = like(x, (kRounder + 127) / 8);
  const Value rounded = k.fma(x, like(x, -kLog2E / 8), bias);
  const Value f = k.fma(x, like(x, -kLog2E / 8), k.ir().CreateFSub(bias, rounded));
  // There is a division anyway, so 2^f is the quotient (even + odd) / (even - odd), which needs few
  // constants.
  const Value even = k.fma(f, f, like(x, kExp2Even / 64));
  const Value above = k.fma(f, like(x, kExp2Odd / 8), even);
  const Value below = k.fma(k.ir().CreateFNeg(f), like(x, kExp2Odd / 8), even);
  return k.ir().CreateFDiv(below, k.fma(above, power_of_two(k, rounded), below));
}

Value gate(Builder& k, Value a, Value b) {
  // Far out, the logistic function is exp(b), and would underflow before the product does.
  constexpr double kShift = 20;
  llvm::IRBuilder<>& ir = k.ir();
  const Value is_far = ir.CreateFCmpOLT(b, like(b, -64));
  const Value product =
      ir.CreateFMul(a, logistic(k, ir.CreateFAdd(b, ir.CreateSelect(is_far, like(b, kShift), like(b, 0)))));
  return ir.CreateFMul(product, ir.CreateSelect(is_far, like(b, std::exp(-kShift)), like(b, 1)));
}

Value gelu(Builder& k, Value x) {
  llvm::IRBuilder<>& ir = k.ir();
  const Value a = minimum(k, magnitude(k, x), like(x, 13.5));
  const Value ratio = ir.CreateFDiv(ir.CreateFMul(a, polynomial(k, a, kTailP, -1)), polynomial(k, a, kTailQ));
  const Value bell = exp(k, ir.CreateFMul(ir.CreateFMul(a, like(x, -0.5)), a));
  return k.fma(ratio, bell, maximum(k, like(x, 0), x));
}

Value log(Builder& k, Value x) {
  // x = 2^e * m with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh((m - 1) / (m + 1)).
  constexpr std::array kAtanh = {2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
  llvm::IRBuilder<>& ir = k.ir();
  const Value is_denormal = ir.CreateFCmpOLT(x, like(x, std::numeric_limits<float>::min()));
  const Value bits = bits_of(k, ir.CreateSelect(is_denormal, ir.CreateFMul(x, like(x, 0x1p23)), x));
  const Value e =
      ir.CreateAShr(ir.CreateSub(bits, bits_of(k, like(x, std::numbers::sqrt2 / 2))), kMantissaBits);
  const Value m = ir.CreateBitCast(ir.CreateSub(bits, ir.CreateShl(e, kMantissaBits)), x->getType());
  const Value s = ir.CreateFDiv(ir.CreateFSub(m, like(x, 1)), ir.CreateFAdd(m, like(x, 1)));
  const Value exponent =
      ir.CreateFSub(ir.CreateSIToFP(e, x->getType()), ir.CreateSelect(is_denormal, like(x, 23), like(x, 0)));
  Value result = k.fma(exponent, like(x, std::numbers::ln2),
                       ir.CreateFMul(s, polynomial(k, ir.CreateFMul(s, s), kAtanh)));
  result = ir.CreateSelect(ir.CreateFCmpOEQ(x, like(x, kInfinity)), x, result);
  result = ir.CreateSelect(ir.CreateFCmpOEQ(x, like(x, 0)), like(x, -kInfinity), result);
  return ir.CreateSelect(ir.CreateFCmpULT(x, like(x, 0)), llvm::ConstantFP::getNaN(x->getType()), result);
}

Value log1p(Builder& k, Value x) {
  // The quotient makes up for the rounding of 1 + x. It is NaN for an infinite x, which the minimum drops.
  llvm::IRBuilder<>& ir = k.ir();
  const Value sum = ir.CreateFAdd(x, like(x, 1));
  const Value quotient = minimum(k, ir.CreateFDiv(x, ir.CreateFSub(sum, like(x, 1))), like(x, 2));
  const Value result = ir.CreateFMul(log(k, sum), quotient);
  return ir.CreateSelect(ir.CreateFCmpOEQ(sum, like(x, 1)), x, result);
}

Value largest(Builder& k, Value so_far, Value x) {
  llvm::IRBuilder<>& ir = k.ir();
  if (k.target().triple.starts_with("aarch64")) return ir.CreateMaximum(so_far, x);
  // A mask of ones is a NaN, which maximum() keeps from then on.
  const Value bits = bits_of(k, maximum(k, x, so_far));
  return ir.CreateBitCast(ir.CreateOr(bits, ir.CreateSExt(ir.CreateFCmpUNO(x, x), bits->getType())),
                          x->getType());
}

Value tanh(Builder& k, Value x) { return odd_rational(k, x, kTanhLimit, kTanhP, kTanhQ); }
Value erf(Builder& k, Value x) { return odd_rational(k, x, kErfLimit, kErfP, kErfQ); }

}  // namespace graph_tune::emit
