// Keeps long float32 sums from drifting. Each addition rounds to the size of the sum so far, and over a flat
// image all of them round the same way. So the sums are moved into totals in double every few hundred terms.
#pragma once

#include <vector>

#include "codegen/builder.h"

namespace graph_tune::emit {

class LongSums {
 public:
  // Emits nothing, here or later, unless each of `sums` gets more `terms` than `longest`.
  LongSums(Builder& k, std::vector<Variable> sums, int64_t terms, int64_t longest);

  // Each sum has just got up to this many terms.
  void added(int64_t terms) const;
  // Leaves the whole sums in the variables.
  void finish() const;

 private:
  // Adds sum number `i` to its total, and returns that.
  Value move(size_t i) const;

  Builder& k_;
  std::vector<Variable> sums_;  // none when they are short
  std::vector<Value> totals_;   // on the stack, since the sums fill the registers
  Variable pending_;
};

// A vector of floats as one of doubles.
Value widened(Builder& k, Value floats);

}  // namespace graph_tune::emit
