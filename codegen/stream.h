// Prefetching that is spread over a kernel's arithmetic: each turn of the innermost loop asks for a few cache
// lines at a cursor, and moves it on by a step that the call chose so that it ends with the arithmetic.
#pragma once

#include "codegen/builder.h"

namespace graph_tune::emit {

void prefetch_and_advance(Builder& k, const Variable& cursor, int lines, Index step_bytes);

// A cursor that follows the call's list of Prefetches.
class Stream {
 public:
  // The list starts at this integer. With no lines, nothing is emitted.
  Stream(Builder& k, int first_integer, int lines);

  void start_tile() const;
  void turn() const;

 private:
  Builder& k_;
  int lines_;
  Variable entry_;
  Variable tiles_left_;
  Variable cursor_;
  Variable step_;
};

}  // namespace graph_tune::emit
