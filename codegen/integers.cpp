#include "codegen/integers.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <bit>

#include "codegen/vectors.h"
#include "codegen/x86.h"
#include "graph/dtype.h"

namespace graph_tune::emit {
namespace {

namespace ids = llvm::Intrinsic;

constexpr ByWidth kRound = {ids::x86_sse2_cvtps2dq, ids::x86_avx_cvt_ps2dq_256};

llvm::Type* with_elements(Value vector, llvm::Type* element) {
  return vector->getType()->getWithNewType(element);
}

// Where the CPU cannot convert float16, the next two functions do so with integers. LLVM would call libgcc
// for each lane, and old systems lack those functions.
constexpr int kHalfShift = 13;        // float32 has 23 bits of fraction, and float16 has 10
constexpr int kHalfBias = 112 << 23;  // the biases of their exponents are 127 and 15

Value from_halves(Builder& k, Value halves) {
  llvm::IRBuilder<>& ir = k.ir();
  llvm::Type* floats = with_elements(halves, ir.getFloatTy());
  if (k.target().converts_halves())
    return ir.CreateFPExt(ir.CreateBitCast(halves, with_elements(halves, ir.getHalfTy())), floats);
  const Value bits = ir.CreateZExt(halves, with_elements(halves, ir.getInt32Ty()));
  const auto number = [&](int value) { return llvm::ConstantInt::get(bits->getType(), value); };
  const Value size = ir.CreateAnd(bits, 0x7fff);
  const Value bias =
      ir.CreateSelect(ir.CreateICmpSLT(size, number(0x7c00)), number(kHalfBias), number(2 * kHalfBias));
  const Value normal = ir.CreateAdd(ir.CreateShl(size, kHalfShift), bias);
  const Value subnormal = ir.CreateBitCast(
      ir.CreateFMul(ir.CreateSIToFP(size, floats), llvm::ConstantFP::get(floats, 0x1p-24)), bits->getType());
  const Value sign = ir.CreateShl(ir.CreateAnd(bits, 0x8000), 16);
  return ir.CreateBitCast(
      ir.CreateOr(ir.CreateSelect(ir.CreateICmpSLT(size, number(0x400)), subnormal, normal), sign), floats);
}

Value to_halves(Builder& k, Value floats) {
  llvm::IRBuilder<>& ir = k.ir();
  llvm::Type* halves = with_elements(floats, ir.getInt16Ty());
  if (k.target().converts_halves())
    return ir.CreateBitCast(ir.CreateFPTrunc(floats, with_elements(floats, ir.getHalfTy())), halves);
  const Value bits = ir.CreateBitCast(floats, with_elements(floats, ir.getInt32Ty()));
  const auto number = [&](int value) { return llvm::ConstantInt::get(bits->getType(), value); };
  const Value size = ir.CreateAnd(bits, INT32_MAX);
  // Ties go to the even neighbour, and a carry moves into the exponent, as far as infinity.
  const Value carry = ir.CreateAdd(ir.CreateAnd(ir.CreateLShr(size, kHalfShift), 1), number(0xfff));
  Value half = ir.CreateLShr(ir.CreateAdd(ir.CreateSub(size, number(kHalfBias)), carry), kHalfShift);
  half = ir.CreateBinaryIntrinsic(ids::smin, half, number(0x7c00));
  // Beside 0.5, a float32 has the steps of a subnormal float16.
  const Value beside =
      ir.CreateFAdd(ir.CreateBitCast(size, floats->getType()), llvm::ConstantFP::get(floats->getType(), 0.5));
  half = ir.CreateSelect(ir.CreateICmpSLT(size, number(kHalfBias + (1 << 23))),
                         ir.CreateAnd(ir.CreateBitCast(beside, bits->getType()), 0x7ff), half);
  half = ir.CreateSelect(ir.CreateFCmpUNO(floats, floats), number(0x7e00), half);
  return ir.CreateTrunc(ir.CreateOr(half, ir.CreateAnd(ir.CreateLShr(bits, 16), 0x8000)), halves);
}

}  // namespace

Value convert(Builder& k, Value x, DType from, DType to) {
  llvm::IRBuilder<>& ir = k.ir();
  if (from == to) return x;
  if (from == DType::kFloat16) return convert(k, from_halves(k, x), DType::kFloat32, to);
  if (to == DType::kFloat16) return to_halves(k, convert(k, x, from, DType::kFloat32));
  llvm::Type* type = with_elements(x, k.memory_type(to));
  const Value zero = llvm::Constant::getNullValue(x->getType());
  if (to == DType::kBool) return is_real(from) ? ir.CreateFCmpUNE(x, zero) : ir.CreateICmpNE(x, zero);
  if (is_real(from) && is_real(to)) return ir.CreateFPCast(x, type);
  if (is_real(to)) return is_signed_integer(from) ? ir.CreateSIToFP(x, type) : ir.CreateUIToFP(x, type);
  if (!is_real(from)) return ir.CreateIntCast(x, type, is_signed_integer(from));
  return ir.CreateIntrinsic(is_signed_integer(to) ? ids::fptosi_sat : ids::fptoui_sat, {type, x->getType()},
                            {x});
}

Value nearest_integers(Builder& k, Value floats) {
  llvm::IRBuilder<>& ir = k.ir();
  llvm::Type* type = with_elements(floats, ir.getInt32Ty());
  if (!k.target().is_x86()) {
    const Value number = ir.CreateMaxNum(floats, k.splat(INT32_MIN));
    return ir.CreateIntrinsic(ids::aarch64_neon_fcvtns, {type, floats->getType()}, {number});
  }
  if (k.lanes() < 16 || !k.target().has("avx512bw")) return x86_call(k, kRound, {floats});
  constexpr int kCurrentRounding = 4;
  return ir.CreateIntrinsic(
      ids::x86_avx512_mask_cvtps2dq_512, {},
      {floats, llvm::Constant::getNullValue(type), ir.getInt16(UINT16_MAX), ir.getInt32(kCurrentRounding)});
}

Values saturate(Builder& k, const Values& integers, DType dtype) {
  llvm::IRBuilder<>& ir = k.ir();
  const auto [low, high] = range_of(dtype);
  // x86's packing instructions fill a register from two.
  const size_t together = k.target().is_x86() && k.lanes() < 16 ? 4 / size_of(dtype) : 1;
  Values narrow;
  for (size_t first = 0; first < integers.size();) {
    const size_t count = std::min(together, integers.size() - first);
    Values some(&integers[first], &integers[first] + count);
    some.resize(std::bit_ceil(count), some.back());
    Value all = join(k, some);
    all = ir.CreateBinaryIntrinsic(ids::smax, all, llvm::ConstantInt::getSigned(all->getType(), low));
    all = ir.CreateBinaryIntrinsic(ids::smin, all, llvm::ConstantInt::getSigned(all->getType(), high));
    all = ir.CreateTrunc(all, with_elements(all, k.memory_type(dtype)));
    for (size_t i = 0; i < count; ++i, ++first)
      narrow.push_back(slice(k, all, static_cast<int>(i) * k.lanes(), k.lanes()));
  }
  return narrow;
}

}  // namespace graph_tune::emit
