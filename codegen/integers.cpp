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

}  // namespace

Value convert(Builder& k, Value x, DType from, DType to) {
  llvm::IRBuilder<>& ir = k.ir();
  if (from == to) return x;
  if (from == DType::kFloat16) {
    const Value halves = ir.CreateBitCast(x, with_elements(x, ir.getHalfTy()));
    return convert(k, ir.CreateFPExt(halves, with_elements(x, ir.getFloatTy())), DType::kFloat32, to);
  }
  llvm::Type* type = with_elements(x, k.memory_type(to));
  if (to == DType::kFloat16)
    return ir.CreateBitCast(
        ir.CreateFPTrunc(convert(k, x, from, DType::kFloat32), with_elements(x, ir.getHalfTy())), type);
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
