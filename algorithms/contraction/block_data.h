// The data of a MatMul with block weights, rounded to int8 block by block as graph/block_weights.h says.
#pragma once

#include "algorithms/lowering/stage_code.h"
#include "graph/block_weights.h"

namespace graph_tune {

// A rounded block has its integers, and then these words.
enum BlockWord : uint8_t {
  kBlockScale,
  kBlockSum,     // of its integers, as a float32
  kBlockOffset,  // that sum times minus the middle code, as an int32
  kBlockWords = 4,
};
constexpr int rounded_block_bytes(const Blocks& blocks) { return blocks.size + 4 * kBlockWords; }

struct RoundBlocksSpec {
  static constexpr std::string_view kKind = "round blocks";

  int64_t depth = 0;
  Access input;
  Blocks blocks;

  int64_t row_bytes() const { return depth / blocks.size * rounded_block_bytes(blocks); }

  auto fields() { return std::tie(depth, input, blocks.bits, blocks.size); }
  void emit(emit::Builder& k) const;
};

struct RoundBlocksArguments {
  Pointer input;
  Pointer rounded;
  Extent rows;

  auto fields() { return std::tie(input, rounded, rows); }
};

}  // namespace graph_tune
