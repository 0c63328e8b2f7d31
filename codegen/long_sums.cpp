#include "codegen/long_sums.h"

namespace graph_tune::emit {
namespace {

constexpr int64_t kBlock = 256;

}  // namespace

Value widened(Builder& k, Value floats) {
  return k.ir().CreateFPExt(floats, floats->getType()->getWithNewType(k.ir().getDoubleTy()));
}

LongSums::LongSums(Builder& k, std::vector<Variable> sums, int64_t terms, int64_t longest) : k_(k) {
  if (terms <= longest) return;
  sums_ = std::move(sums);
  pending_ = k.variable(k.ir().getInt64(0));
  for (size_t i = 0; i < sums_.size(); ++i) {
    totals_.push_back(k.stack_floats(int64_t{2} * k.lanes()).pointer);
    k.ir().CreateAlignedStore(widened(k, k.splat(0)), totals_.back(), llvm::Align(8));
  }
}

Value LongSums::move(size_t i) const {
  const Value sum = widened(k_, sums_[i].get());
  const Value total =
      k_.ir().CreateFAdd(k_.ir().CreateAlignedLoad(sum->getType(), totals_[i], llvm::Align(8)), sum);
  k_.ir().CreateAlignedStore(total, totals_[i], llvm::Align(8));
  return total;
}

void LongSums::added(int64_t terms) const {
  if (sums_.empty() || terms == 0) return;
  const Index pending = k_.index(pending_.get()) + terms;
  pending_.set(pending.value);
  k_.when(k_.index(kBlock - 1) < pending, [&] {
    for (size_t i = 0; i < sums_.size(); ++i) {
      move(i);
      sums_[i].set(k_.splat(0));
    }
    pending_.set(k_.ir().getInt64(0));
  });
}

void LongSums::finish() const {
  for (size_t i = 0; i < sums_.size(); ++i)
    sums_[i].set(k_.ir().CreateFPTrunc(move(i), k_.splat(0)->getType()));
}

}  // namespace graph_tune::emit
