#include "codegen/bfloat16.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace graph_tune::emit {
namespace {

Value as_halves(Builder& k, Value vector, llvm::Type* element) {
  return k.ir().CreateBitCast(vector, llvm::FixedVectorType::get(element, 2 * k.lanes()));
}

}  // namespace

Value bfloat16_pairs(Builder& k, Value first, Value second) {
  llvm::IRBuilder<>& ir = k.ir();
  const Value both =
      ir.CreateIntrinsic(llvm::Intrinsic::x86_avx512bf16_cvtne2ps2bf16_512, {}, {second, first});
  const Value pairs =
      ir.CreateShuffleVector(as_halves(k, both, ir.getInt16Ty()), llvm::createInterleaveMask(k.lanes(), 2));
  return ir.CreateBitCast(pairs, first->getType());
}

Value add_bfloat16_products(Builder& k, Value sums, Value a, Value b) {
  llvm::Type* half = k.ir().getBFloatTy();
  return k.ir().CreateIntrinsic(llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512, {},
                                {sums, as_halves(k, a, half), as_halves(k, b, half)});
}

}  // namespace graph_tune::emit
