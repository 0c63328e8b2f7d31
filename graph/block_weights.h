// Weights that are quantised in blocks along the depth of a MatMul, as the files of chat models have them.
// A weight is (code - zero point) * scale. They are one uint8 tensor [1..., channels, bytes], in which each
// channel has its blocks in a row. A block has:
//
// - The codes, in words of four bytes. A group of four codes has the same bits in each byte of a word. With 4
//   bits, a word has one group in the low halves of its bytes, and the next in the high. With 5 or 6 bits,
//   the low four lie so, and further words have the others.
// - The scale, as a float32 or a float16.
// - If there are zero points: this one less the middle of the codes' range, in the same type.
#pragma once

#include <algorithm>
#include <array>

#include "graph/ops.h"

namespace graph_tune {

// Larger blocks are stored as several of this size. The only other is half of it.
constexpr int kLargestBlock = 32;
// A block of data becomes integers up to this, by its largest magnitude.
constexpr int kLargestBlockInteger = 127;

// The kind that tuning rounds float weights to.
constexpr Blocks tuned_blocks(int bits) { return {bits, kLargestBlock, false, true, true}; }
constexpr int middle_code(const Blocks& blocks) { return 1 << (blocks.bits - 1); }
constexpr int code_bytes(const Blocks& blocks) { return blocks.size * blocks.bits / 8; }
constexpr int scale_bytes(const Blocks& blocks) { return blocks.has_halves ? 2 : 4; }
constexpr int block_bytes(const Blocks& blocks) {
  return code_bytes(blocks) + (blocks.has_zero_points ? 2 : 1) * scale_bytes(blocks);
}

// Where some bits of each code in a group of four lie.
struct BitField {
  int word = 0;
  int first = 0;  // bit in each byte of that word
  int count = 0;

  // So many low bits of each byte.
  uint32_t mask() const { return ((1U << count) - 1) * 0x01010101U; }
};
// The codes' low bits, and those above them, of which there may be none.
std::array<BitField, 2> fields_of_group(const Blocks& blocks, int group);

struct Block {
  std::array<uint8_t, kLargestBlock> codes{};
  float scale = 0;
  float zero_point = 0;  // the middle code, unless the blocks have zero points
};

// Rounds weight / scale to the nearest integer that a code can stand for, from -middle to middle - 1.
inline float nearest_steps(float steps, float middle) {
  constexpr float kRounder = 0x1.8p23F;  // leaves no bits for a fraction
  return (std::clamp(steps, -middle, middle - 1) + kRounder) - kRounder;
}

// `depth` is a multiple of the size.
TensorType block_weights_type(const Blocks& blocks, int64_t depth, int64_t channels, int rank);
// Blocks are numbered through the channels, one channel after the other.
void set_block(Tensor& weights, const Blocks& blocks, int64_t number, const Block& block);

// As float32 [1..., depth, channels].
Tensor dequantised(const Tensor& weights, const Blocks& blocks);
// The values that kernels round the data to. A block that is not finite becomes NaN.
Tensor rounded_in_blocks(const Tensor& data, int size);

}  // namespace graph_tune
