// Attention as one kernel. It takes a block of queries through blocks of keys with a running softmax, so the
// scores never reach memory, and it skips the keys that the mask hides from the whole block. A few queries,
// as a decoder's single token, would leave most lanes of such a block empty, and go one by one instead.
//
// In bfloat16, a block's operands are rounded into scratch memory in pairs: each feature of the first half of
// a query or key with that of the second half, and each even key's weight and value with the next key's.
#pragma once

#include <vector>

#include "algorithms/lowering/stage_code.h"

namespace graph_tune::attention {

// Their scores, a block's queries and its sums fit the first-level cache together.
constexpr int kKeysOfABlock = 96;
// Rows that lie far apart compete for a few sets of the caches. So a thread that takes at least this many
// blocks of one matrix's queries first copies strided keys and values into contiguous scratch memory.
constexpr int kBlocksWorthACopy = 8;
// Rows of scores that a tile, or the softmax, may write past the last key.
constexpr int kSpareKeys = 8;

// A stack of matrices. For an operand of the scores, a row is a query and a column is a key.
struct Matrices {
  DType dtype = DType::kFloat32;
  std::vector<Extent> batch_steps;
  Extent row;
  Extent column;
  bool may_be_copied = false;  // of keys or values

  auto fields() { return std::tie(dtype, batch_steps, row, column, may_be_copied); }
};

// The numbers of the tensors. The operands of the scores follow these, and then any past keys and values.
enum Role : uint8_t { kResult, kQueries, kKeys, kValues, kFirstOperand };

struct Spec {
  static constexpr std::string_view kKind = "attention";

  Expr scores;
  op::Attention::Empty empty = op::Attention::Empty::kNan;
  op::Attention::Packing packing = op::Attention::Packing::kNone;
  std::vector<Extent> batch;
  Extent queries;
  Extent keys;
  int64_t depth = 0;  // of a query
  int64_t width = 0;  // of a value
  std::vector<Matrices> tensors;
  Extent ends_step;  // these two are of packed rows
  Extent positions_step;
  int vectors = 1;  // of queries in a block
  // In grouped-query attention, the heads along the last batch axis share their keys and values. For a single
  // query, this many heads make one pass over them.
  int heads_together = 1;
  bool in_bfloat16 = false;
  // The rows of the past, or 0 if it is not read. It is in the CPU's caches, which its copy in the present
  // has bypassed. It is read only if the rows of both lie back to back.
  Extent past_keys;

  bool reads_past() const { return past_keys != 0; }
  size_t end_of_operands() const { return tensors.size() - (reads_past() ? 2 : 0); }
  bool packs_keys() const { return packing != op::Attention::Packing::kNone; }
  bool packs_queries() const { return packing == op::Attention::Packing::kQueriesAndKeys; }
  int64_t row_length(Role role) const { return role == kValues ? width : depth; }
  int64_t row_step_of_copy(Role role, int lanes) const { return round_up(row_length(role), lanes); }
  int64_t queries_worth_a_copy(int lanes) const { return int64_t{kBlocksWorthACopy} * vectors * lanes; }
  Extent row_of_scores(int lanes) const { return (keys / lanes + 2) * lanes; }
  // So many queries, or fewer, go one by one.
  static int few(int lanes) { return lanes / 2; }

  auto fields() {
    return std::tie(scores, empty, packing, batch, queries, keys, depth, width, tensors, ends_step,
                    positions_step, vectors, heads_together, in_bfloat16, past_keys);
  }
  void emit(emit::Builder& k) const;
};

struct Arguments {
  std::vector<Pointer> tensors;
  Pointer ends;
  Pointer positions;
  Pointer block;   // scratch memory for a block of queries,
  Pointer row;     // for the scores of single ones,
  Pointer pairs;   // for a block of keys or values in bfloat16,
  Pointer keys;    // and for copies of a matrix's keys
  Pointer values;  // and values
  // A piece is one block of one matrix's queries; where they are packed, it is all of them.
  Extent pieces_of_a_matrix;
  Interval pieces;

  auto fields() {
    return std::tie(tensors, ends, positions, block, row, pairs, keys, values, pieces_of_a_matrix, pieces);
  }
};

// The rows of a block's scratch memory, each of which has a float for each query.
struct BlockRows {
  explicit BlockRows(const Spec& spec) : sums(spec.depth), scores(sums + spec.width) {}

  int64_t queries = 0;  // transposed
  int64_t sums;         // of weighted values
  int64_t scores;
  int64_t largest = scores + kKeysOfABlock + kSpareKeys;  // score so far
  int64_t total = largest + 1;                            // of the weights so far
  int64_t decay = total + 1;  // of the sums so far, since the largest score has grown
  int64_t count = decay + 1;
};

}  // namespace graph_tune::attention
