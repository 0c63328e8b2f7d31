#include "graph/scaled_rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace graph_tune {

int64_t rotation_block(int64_t depth) { return std::gcd(depth, kLargestRotation); }

void rotate_columns(std::span<float> matrix, int64_t columns) {
  const int64_t block = rotation_block(std::ssize(matrix) / columns) * columns;
  for (float* first = matrix.data(); first != matrix.data() + matrix.size(); first += block) {
    for (int64_t distance = columns; distance < block; distance *= 2) {
      for (float* pair = first; pair != first + block; pair += 2 * distance) {
        for (int64_t i = 0; i < distance; ++i) {
          const float other = pair[i + distance];
          pair[i + distance] = pair[i] - other;
          pair[i] += other;
        }
      }
    }
  }
}

ScaledRows scale_rows(const Tensor& data, const Tensor& factors, int limit) {
  const int64_t depth = data.shape().back();
  const auto most = static_cast<float>(limit);
  ScaledRows rows{Tensor(data.type())};
  for (int64_t first = 0; first < data.type().elements(); first += depth) {
    const std::span<float> row = rows.integers.values<float>().subspan(first, depth);
    std::ranges::transform(data.values<float>().subspan(first, depth), factors.values<float>(), row.begin(),
                           std::multiplies());
    rotate_columns(row, 1);
    const bool is_finite = std::ranges::all_of(row, [](float value) { return std::isfinite(value); });
    float largest = kLeastRowMagnitude;
    for (const float value : row) largest = std::max(largest, std::abs(value));
    const float inverse = most / largest;
    for (float& value : row) value = is_finite ? std::nearbyint(value * inverse) : 0;
    rows.scales.push_back(is_finite ? largest * (1 / most) : NAN);
  }
  return rows;
}

}  // namespace graph_tune
