#include "algorithms/winograd/bands.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace graph_tune::winograd {
namespace {

double squared_length(const std::vector<double>& row) {
  return std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
}

// How much more than a plain sum the worst output along an axis rounds.
double amplification(const WinogradMatrices& matrices) {
  double most = 0;
  for (const std::vector<double>& row : matrices.output) {
    double variance = 0;
    for (size_t p = 0; p < row.size(); ++p)
      variance += row[p] * row[p] * squared_length(matrices.input[p]) * squared_length(matrices.weights[p]);
    most = std::max(most, variance);
  }
  return std::sqrt(most / static_cast<double>(matrices.weights[0].size()));
}

}  // namespace

float band_ratio(const WinogradMatrices& down, const WinogradMatrices& across) {
  // Both are relative to the largest output. The first is measured, on pixels of one size.
  constexpr double kErrorOfAPlainSum = 2e-7;
  constexpr double kToleratedError = 1e-4;
  constexpr double kLeastRatio = 4;
  const double error = kErrorOfAPlainSum * amplification(down) * amplification(across);
  return static_cast<float>(std::max(kLeastRatio, kToleratedError / error));
}

void write_channel_factors(const Tensor& weights, float* factors) {
  // Even a channel without weights counts a little, since a huge value in it overflows the transform.
  constexpr float kLeastFactor = 0x1p-32F;
  const int64_t depth = weights.shape()[1];
  const int64_t taps = weights.type().elements() / weights.shape()[0] / depth;
  const std::span<const float> values = weights.values<float>();
  std::fill_n(factors, depth, kLeastFactor);
  std::vector<float> largest(depth);  // in one filter
  for (const float* next = values.data(); next < values.data() + values.size();) {
    for (float& own : largest) {
      own = 0;
      for (const float* end = next + taps; next < end; ++next)
        own = std::max(own, std::isfinite(*next) ? std::abs(*next) : 0);
    }
    const float top = std::ranges::max(largest);
    for (int64_t c = 0; top > 0 && c < depth; ++c) factors[c] = std::max(factors[c], largest[c] / top);
  }
}

}  // namespace graph_tune::winograd
