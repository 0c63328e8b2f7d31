// One matrix of queries with its keys and values, as the two emitters of attention see it.
#pragma once

#include "algorithms/attention/attention.h"
#include "codegen/builder.h"

namespace graph_tune::attention {

// One matrix of a tensor, where it lies or in a copy.
struct Rows {
  emit::Address start;
  emit::Index step;

  emit::Address at(emit::Index row) const { return start + row * step; }
  Rows from(emit::Index row) const { return {at(row), step}; }
};

struct Head {
  emit::Builder& k;
  const Spec& spec;
  const Arguments& arguments;
  std::vector<Rows> tensors;  // the keys and values may be copies, whose step is not the spec's
  emit::Index first_key;
  emit::Index end_key;
  emit::Index past_keys;

  // The past keys or values if they reach to the key `last`, and otherwise the present ones.
  Rows rows_up_to(Role role, emit::Index last) const;
  // Where a key or a query lies for the operands of the scores.
  emit::Index position_of(emit::Index row, bool is_packed) const;
  // An operand at `count` neighbouring rows, which lie `step` apart by their positions.
  emit::Value load_along(emit::Address start, const Extent& step, emit::Index first,
                         const emit::LaneCount& count, bool are_packed) const;
  // A vector of a row's features, from `first` on. Lanes past `count` are 0.
  emit::Value features(Role role, emit::Address row, emit::Index first, int count) const;
  // The expression of the scores. `operand` is given a tensor's number.
  emit::Value scores(emit::Value products, llvm::function_ref<emit::Value(int)> operand) const;
  // Makes weighted means of sums, given the total of the weights.
  emit::Values means(const emit::Values& sums, emit::Value total) const;
};

// At most spec.vectors vectors of queries, from `first` on.
void emit_block(const Head& head, emit::Index first, emit::Index count);
// One query of `heads` neighbouring heads, from `head` on. They are at most spec.heads_together.
void emit_query(const Head& head, emit::Index heads, emit::Index query);

}  // namespace graph_tune::attention
