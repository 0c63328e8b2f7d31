// Prefetching that is spread over a kernel's arithmetic: each turn of the innermost loop asks for a few cache
// lines at a cursor, and moves it on by a step that the call chose so that it ends with the arithmetic.
#pragma once

#include "codegen/builder.h"

namespace graph_tune::emit {

// Asks for so many consecutive cache lines.
void prefetch_lines(Builder& k, Address first, int64_t lines);

// A cursor that follows the list of Prefetches that ends a call's arguments.
class Stream {
 public:
  // `entries` are the arguments for the list's first two. With no lines, nothing is emitted.
  Stream(Builder& k, const std::vector<Prefetch>& entries, int lines);

  void start_tile() const;
  void turn() const;

 private:
  Builder& k_;
  const std::vector<Prefetch>& entries_;
  int lines_;
  Variable passed_;  // words of the list
  Variable tiles_left_;
  Variable cursor_;
  Variable step_;
};

}  // namespace graph_tune::emit
