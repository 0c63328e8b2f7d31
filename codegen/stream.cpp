#include "codegen/stream.h"

namespace graph_tune::emit {

void prefetch_lines(Builder& k, Address first, int64_t lines) {
  for (int64_t line = 0; line < lines; ++line) k.prefetch(first + line * 64 / first.element_bytes());
}

Stream::Stream(Builder& k, const std::vector<Prefetch>& entries, int lines)
    : k_(k), entries_(entries), lines_(lines) {
  if (lines == 0) return;
  passed_ = k.variable(k.ir().getInt64(0));
  cursor_ = k.variable(llvm::ConstantPointerNull::get(k.ir().getPtrTy()));
  tiles_left_ = k.variable(k.ir().getInt64(0));
  step_ = k.variable(k.ir().getInt64(0));
}

void Stream::start_tile() const {
  if (lines_ == 0) return;
  k_.when(k_.index(tiles_left_.get()).equals(0), [&] {
    const Index passed = k_.index(passed_.get());
    cursor_.set(k_.address(entries_[0].start, DType::kUint8, passed).pointer);
    tiles_left_.set(k_.integer(entries_[0].tiles, passed).value);
    step_.set(k_.integer(entries_[0].step, passed).value);
    passed_.set((passed + (entries_[1].start.index - entries_[0].start.index)).value);
  });
  tiles_left_.set((k_.index(tiles_left_.get()) - 1).value);
}

void Stream::turn() const {
  if (lines_ == 0) return;
  const Address at{&k_.ir(), cursor_.get(), k_.ir().getInt8Ty()};
  prefetch_lines(k_, at, lines_);
  cursor_.set((at + k_.index(step_.get())).pointer);
}

}  // namespace graph_tune::emit
