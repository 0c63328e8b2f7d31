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
constexpr ByWidth kMultiplyWords = {ids::x86_sse2_pmadd_wd, ids::x86_avx2_pmadd_wd,
                                    ids::x86_avx512_pmaddw_d_512};
constexpr ByWidth kMultiplyBytes = {ids::x86_ssse3_pmadd_ub_sw_128, ids::x86_avx2_pmadd_ub_sw,
                                    ids::x86_avx512_pmaddubs_w_512};
constexpr ByWidth kDotOfWords = {ids::x86_avx512_vpdpwssd_128, ids::x86_avx512_vpdpwssd_256,
                                 ids::x86_avx512_vpdpwssd_512};
constexpr ByWidth kDotOfBytes = {ids::x86_avx512_vpdpbusd_128, ids::x86_avx512_vpdpbusd_256,
                                 ids::x86_avx512_vpdpbusd_512};

llvm::Type* with_elements(Value vector, llvm::Type* element) {
  return vector->getType()->getWithNewType(element);
}

Value add_on_x86(Builder& k, int depth, Value sums, Value data, Value weights) {
  llvm::IRBuilder<>& ir = k.ir();
  if (!k.target().dot_products.empty()) {
    return x86_call(
        k, depth == 4 ? kDotOfBytes : kDotOfWords,
        {sums, ir.CreateBitCast(data, sums->getType()), ir.CreateBitCast(weights, sums->getType())});
  }
  if (depth == 4) {
    data = x86_call(k, kMultiplyBytes, {data, weights});
    weights = llvm::ConstantInt::get(data->getType(), 1);
  }
  return ir.CreateAdd(sums, x86_call(k, kMultiplyWords, {data, weights}));
}

Value add_on_arm(Builder& k, int depth, Value sums, Value data, Value weights) {
  llvm::IRBuilder<>& ir = k.ir();
  if (depth == 4)
    return ir.CreateIntrinsic(ids::aarch64_neon_sdot, {sums->getType(), data->getType()},
                              {sums, data, weights});
  const auto products = [&](int first) {
    return ir.CreateIntrinsic(ids::aarch64_neon_smull, {sums->getType()},
                              {slice(k, data, first, 4), slice(k, weights, first, 4)});
  };
  const Value low = products(0);
  return ir.CreateAdd(sums,
                      ir.CreateIntrinsic(ids::aarch64_neon_addp, {sums->getType()}, {low, products(4)}));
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

Value add_products(Builder& k, int depth, Value sums, Value data, Value weights) {
  if (depth == 0) return k.fma(data, weights, sums);
  if (depth == 1) return k.ir().CreateAdd(sums, k.ir().CreateMul(data, weights));
  return (k.target().is_x86() ? add_on_x86 : add_on_arm)(k, depth, sums, data, weights);
}

}  // namespace graph_tune::emit
