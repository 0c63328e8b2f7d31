#include "graph/block_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/dtype.h"
#include "graph/scaled_rows.h"

namespace graph_tune {

std::array<BitField, 2> fields_of_group(const Blocks& blocks, int group) {
  const int low = blocks.bits == 8 ? 8 : 4;
  const int high = blocks.bits - low;
  const int start = blocks.size / 4 * low + group * high;
  return {{{group * low / 8, group * low % 8, low}, {start / 8, start % 8, high}}};
}

TensorType block_weights_type(const Blocks& blocks, int64_t depth, int64_t channels, int rank) {
  Shape shape(rank - 2, 1);
  shape.insert(shape.end(), {channels, depth / blocks.size * block_bytes(blocks)});
  return {DType::kUint8, shape};
}

void set_block(Tensor& weights, const Blocks& blocks, int64_t number, const Block& block) {
  uint8_t* const bytes = weights.values<uint8_t>().data() + number * block_bytes(blocks);
  std::array<uint32_t, kLargestBlock / 4 + 1> words{};
  for (int first = 0; first < blocks.size; first += 4) {
    uint32_t codes = 0;
    std::memcpy(&codes, &block.codes[first], 4);
    for (const BitField& field : fields_of_group(blocks, first / 4)) {
      words[field.word] |= (codes & field.mask()) << field.first;
      codes >>= field.count;
    }
  }
  std::memcpy(bytes, words.data(), code_bytes(blocks));
  const std::array floats = {block.scale, block.zero_point - static_cast<float>(middle_code(blocks))};
  std::array<uint16_t, 2> halves{};
  if (blocks.has_halves) std::ranges::transform(floats, halves.begin(), to_float16);
  std::memcpy(bytes + code_bytes(blocks),
              blocks.has_halves ? static_cast<const void*>(halves.data()) : floats.data(),
              block_bytes(blocks) - code_bytes(blocks));
}

Tensor dequantised(const Tensor& weights, const Blocks& blocks) {
  Shape shape = weights.shape();
  const uint8_t* bytes = weights.values<uint8_t>().data();
  const int64_t count = shape.end()[-2];
  const int64_t depth = shape.back() / block_bytes(blocks) * blocks.size;
  std::tie(shape.end()[-2], shape.back()) = std::pair(depth, count);
  Tensor floats({DType::kFloat32, shape});
  float* const to = floats.values<float>().data();
  for (int64_t channel = 0; channel < count; ++channel) {
    for (int64_t row = 0; row < depth; row += blocks.size, bytes += block_bytes(blocks)) {
      std::array<float, 2> scale_and_zero{};
      std::array<uint16_t, 2> halves{};
      std::memcpy(blocks.has_halves ? static_cast<void*>(halves.data()) : scale_and_zero.data(),
                  bytes + code_bytes(blocks), block_bytes(blocks) - code_bytes(blocks));
      if (blocks.has_halves) std::ranges::transform(halves, scale_and_zero.begin(), from_float16);
      for (int i = 0; i < blocks.size; ++i) {
        const auto [low, high] = fields_of_group(blocks, i / 4);
        const auto bits = [&](BitField field) {
          return bytes[4 * field.word + i % 4] >> field.first & ((1 << field.count) - 1);
        };
        const int code = (bits(low) | bits(high) << low.count) - middle_code(blocks);
        to[(row + i) * count + channel] = (static_cast<float>(code) - scale_and_zero[1]) * scale_and_zero[0];
      }
    }
  }
  return floats;
}

Tensor rounded_in_blocks(const Tensor& data, int size) {
  constexpr auto kMost = static_cast<float>(kLargestBlockInteger);
  Tensor rounded(data.type());
  for (int64_t first = 0; first < data.type().elements(); first += size) {
    const std::span<const float> block = data.values<float>().subspan(first, size);
    float largest = kLeastRowMagnitude;
    for (const float value : block) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : NAN;
    std::ranges::transform(block, rounded.values<float>().begin() + first, [&](float value) {
      return std::nearbyint(value * (kMost / largest)) * (largest * (1 / kMost));
    });
  }
  return rounded;
}

}  // namespace graph_tune
