#include "algorithms/winograd/weights.h"

#include <array>
#include <cmath>

#include "graph/dtype.h"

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
      for (int lane = 0; lane < count; ++lane) to[lane * by.run] = static_cast<float>(value[lane]);
      to += step;
    }
  }
}

// Writes the panel that starts at channel `first`, with `step` between its positions.
void transform_panel(const WeightTransform& by, const float* from, int64_t first, int64_t width, float* to,
                     int64_t step) {
  std::vector<Batch> row(by.horizontal[0].size());
  std::vector<Batch> taps(by.vertical[0].size() * row.size());
  for (int64_t k = 0; k < by.depth; ++k) {
    for (int64_t c = first; c < first + width; c += kBatch) {
      for (size_t tap = 0; tap < taps.size(); ++tap) {
        for (int lane = 0; lane < kBatch; ++lane)
          taps[tap][lane] =
              c + lane < by.channels ? from[((c + lane) * by.depth + k) * taps.size() + tap] : 0;
      }
      transform(by, taps, row, std::min<int64_t>(kBatch, first + width - c),
                to + (k - k % by.run) * width + (c - first) * by.run + k % by.run, step);
    }
  }
}

// Rounds one position of a panel, whose input channels lie in pairs.
void round_to_words(const WordScales& words, std::span<const float> reals, int64_t width, int16_t* to,
                    float* factors) {
  const auto row = static_cast<size_t>(2 * width);
  std::vector<float> sums(row);
  std::vector<float> largest(row);
  for (size_t first = 0; !words.exact && first < reals.size(); first += row) {
    for (size_t i = 0; i < row; ++i) {
      sums[i] += std::abs(reals[first + i]);
      largest[i] = std::max(largest[i], std::abs(reals[first + i]));
    }
  }
  // Rounding adds up to a half to each, and the float32 sum may be a little short.
  const double room =
      0.999 * (INT32_MAX / words.data_limit - static_cast<double>(reals.size()) / static_cast<double>(row));
  std::vector<float> scales(row, kExactWeightsScale);
  for (size_t i = 0; i < row; i += 2) {
    const double sum = sums[i] + sums[i + 1];
    if (sum > 0)
      scales[i] = scales[i + 1] =
          static_cast<float>(std::min(room / sum, 32766.0 / std::max(largest[i], largest[i + 1])));
    factors[i / 2] = static_cast<float>(1 / (scales[i] * words.data));
  }
  for (size_t first = 0; first < reals.size(); first += row) {
    for (size_t i = 0; i < row; ++i) {
      const float scaled = reals[first + i] * scales[i];
      to[first + i] =
          static_cast<int16_t>(scaled + std::copysign(0.5F, scaled));  // NOLINT(*-incorrect-roundings)
    }
  }
}

}  // namespace

size_t WeightTransform::bytes() const {
  return words ? elements() * sizeof(int16_t) + positions() * padded_channels * sizeof(float)
               : (input_factors() + elements()) * sizeof(float);
}

Tensor WeightTransform::arranged(const Tensor& stored) const {
  return arrange(converted(stored, DType::kFloat32));
}

void WeightTransform::operator()(const Tensor& stored, std::byte* packed) const {
  const Tensor weights = arranged(stored);
  const float* from = weights.values<float>().data();
  std::vector<float> unrounded(words ? positions() * depth * panel : 0);
  std::vector<std::vector<PairedPanel>> to_pair(paired_lanes > 0 ? positions() : 0);
  for (int64_t first = 0; first < channels; first += panel) {
    const int64_t block_start = first / block * block;
    const int64_t width = std::min(panel, padded_channels - first);
    const int64_t start = (block_start * positions() + first - block_start) * rows();
    const int64_t step = std::min(block, padded_channels - block_start) * rows();
    if (!words) {
      float* to = reinterpret_cast<float*>(packed) + input_factors() + start;
      transform_panel(*this, from, first, width, to + (to_pair.empty() ? 0 : kLeadingRows * width), step);
      for (int64_t position = 0; position < std::ssize(to_pair); ++position)
        to_pair[position].push_back({to + position * step, width});
      continue;
    }
    transform_panel(*this, from, first, width, unrounded.data(), width * depth);
    auto* to = reinterpret_cast<int16_t*>(packed);
    for (int64_t position = 0; position < positions(); ++position) {
      round_to_words(*words, std::span(unrounded).subspan(position * width * depth, width * depth), width,
                     to + start + position * step,
                     reinterpret_cast<float*>(to + elements()) + position * padded_channels + first);
    }
  }
  for (int64_t position = 0; position < std::ssize(to_pair); ++position) {
    pair_weights(to_pair[position], depth, paired_lanes,
                 reinterpret_cast<float*>(packed) + position * round_up(depth, paired_lanes));
  }
}

}  // namespace graph_tune::winograd
