// Rounds weights in blocks. With few bits the scale matters: a few are tried for each block, and the one is
// kept whose errors are least, each weighted by the mean square of the data that it meets.
#include <algorithm>
#include <cmath>

#include "graph/block_weights.h"
#include "graph/dtype.h"
#include "graph/precision/weights.h"

namespace graph_tune {
namespace {

using Floats = std::array<float, kLargestBlock>;

// The value of the largest magnitude gets a code near the least, which has no counterpart above the middle.
Block best_block(const Floats& values, const Floats& importance, int bits) {
  constexpr std::array kShifts = {0.0F, -1.0F, -0.67F, -0.33F, 0.33F, 0.67F, 1.0F};  // of that code
  const auto middle = static_cast<float>(1 << (bits - 1));
  const float largest = std::ranges::max(values, {}, [](float value) { return std::abs(value); });
  Block best{.zero_point = middle};
  if (!std::isnormal(largest)) return best;
  float most_gain = -1;
  for (const float shift : std::span(kShifts).first(bits == 8 ? 1 : kShifts.size())) {
    float along = 0;
    float length = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const float share = values[i] / largest;
      const float steps = nearest_steps((shift - middle) * share, middle);
      along += importance[i] * steps * share;
      length += importance[i] * steps * steps;
    }
    // The scale that fits these codes best takes so much off the squared error.
    if (along * along / length <= most_gain) continue;
    most_gain = along * along / length;
    best.scale = along / length * largest;
  }
  // The scale becomes a float16. A small one has few digits there, so it is rounded up, lest codes be
  // clamped.
  const float size = std::min(std::ceil(std::abs(best.scale) * 0x1p24F) * 0x1p-24F, 65504.0F);
  best.scale = from_float16(to_float16(std::copysign(size, best.scale)));
  std::ranges::transform(values, best.codes.begin(), [&](float value) {
    const float steps = value / best.scale;
    return static_cast<uint8_t>((std::isnan(steps) ? 0 : nearest_steps(steps, middle)) + middle);
  });
  return best;
}

}  // namespace

Tensor round_blocks(const Tensor& weights, const Blocks& blocks, std::span<const float> magnitudes,
                    const ErrorFeedback* feedback) {
  const int64_t depth = std::ssize(magnitudes);
  const int64_t channels = weights.shape().back();
  std::vector<Block> all(depth * channels / kLargestBlock);
  const float* const from = weights.values<float>().data();
  for (int64_t first = 0; first < depth; first += kLargestBlock) {
    Floats importance;
    std::ranges::transform(magnitudes.subspan(first, kLargestBlock), importance.begin(),
                           [](float x) { return x * x; });
    for (int64_t channel = 0; channel < channels; ++channel) {
      Floats values;
      for (int i = 0; i < kLargestBlock; ++i) values[i] = from[(first + i) * channels + channel];
      all[(channel * depth + first) / kLargestBlock] = best_block(values, importance, blocks.bits);
    }
  }
  if (feedback != nullptr) feedback->improve(weights, blocks.bits, all);
  Tensor rounded(block_weights_type(blocks, depth, channels, weights.type().rank()));
  for (int64_t number = 0; number < std::ssize(all); ++number)
    set_block(rounded, blocks, number, all[number]);
  return rounded;
}

}  // namespace graph_tune
