#include "codegen/stream.h"

namespace graph_tune::emit {

void prefetch_and_advance(Builder& k, const Variable& cursor, int lines, Index step_bytes) {
  const Address at{&k.ir(), cursor.get(), k.ir().getInt8Ty()};
  for (int64_t line = 0; line < lines; ++line) k.prefetch(at + 64 * line);
  cursor.set((at + step_bytes).pointer);
}

Stream::Stream(Builder& k, int first_integer, int lines) : k_(k), lines_(lines) {
  if (lines == 0) return;
  entry_ = k.variable(k.integers_from(first_integer).pointer);
  cursor_ = k.variable(entry_.get());
  tiles_left_ = k.variable(k.ir().getInt64(0));
  step_ = k.variable(k.ir().getInt64(0));
}

void Stream::start_tile() const {
  if (lines_ == 0) return;
  k_.when(k_.index(tiles_left_.get()).equals(0), [&] {
    const Address entry{&k_.ir(), entry_.get(), k_.ir().getInt64Ty()};
    const auto word = [&](int64_t number) {
      return k_.ir().CreateLoad(entry.element, (entry + number).pointer);
    };
    cursor_.set(k_.pointer_at(entry));
    tiles_left_.set(word(2));
    step_.set(word(3));
    entry_.set((entry + 4).pointer);
  });
  tiles_left_.set((k_.index(tiles_left_.get()) - 1).value);
}

void Stream::turn() const {
  if (lines_ > 0) prefetch_and_advance(k_, cursor_, lines_, k_.index(step_.get()));
}

}  // namespace graph_tune::emit
