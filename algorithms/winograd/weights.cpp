#include "algorithms/winograd/weights.h"

#include <array>

namespace graph_tune::winograd {
namespace {

constexpr int kBatch = 4;  // output channels at a time
using Batch = std::array<double, kBatch>;

Batch combine(const std::vector<double>& factors, const Batch* values, size_t step) {
  Batch sum{};
  for (size_t i = 0; i < factors.size(); ++i) {
    for (int lane = 0; lane < kBatch; ++lane) sum[lane] += factors[i] * values[i * step][lane];
  }
  return sum;
}

// Writes one input channel of `count` output channels to all positions.
void transform(const WeightTransform& by, const std::vector<Batch>& taps, std::vector<Batch>& row,
               int64_t count, float* to, int64_t step) {
  for (const auto& down : by.vertical) {
    for (size_t w = 0; w < row.size(); ++w) row[w] = combine(down, &taps[w], row.size());
    for (const auto& across : by.horizontal) {
      const Batch value = combine(across, row.data(), 1);
      for (int lane = 0; lane < count; ++lane) to[lane * by.spread] = static_cast<float>(value[lane]);
      to += step;
    }
  }
}

}  // namespace

void WeightTransform::operator()(std::span<const Tensor> operands, std::byte* packed) const {
  const Tensor weights = arrange ? arrange(operands[operand]) : operands[operand];
  const float* from = weights.values<float>().data();
  const auto positions = static_cast<int64_t>(vertical.size() * horizontal.size());
  std::vector<Batch> row(horizontal[0].size());
  std::vector<Batch> taps(vertical[0].size() * row.size());
  for (int64_t first = 0; first < channels; first += panel) {
    const int64_t block_start = first / block * block;
    const int64_t width = std::min(panel, padded_channels - first);
    float* to = reinterpret_cast<float*>(packed) + (block_start * positions + first - block_start) * depth;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t c = first; c < first + width; c += kBatch) {
        for (size_t tap = 0; tap < taps.size(); ++tap) {
          for (int lane = 0; lane < kBatch; ++lane) {
            taps[tap][lane] = c + lane < channels ? from[((c + lane) * depth + k) * taps.size() + tap] : 0;
          }
        }
        transform(*this, taps, row, std::min<int64_t>(kBatch, first + width - c),
                  to + (k - k % spread) * width + (c - first) * spread + k % spread,
                  std::min(block, padded_channels - block_start) * depth);
      }
    }
  }
}

}  // namespace graph_tune::winograd
