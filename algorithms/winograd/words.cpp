#include "algorithms/winograd/words.h"

#include <algorithm>
#include <cmath>

namespace graph_tune::winograd {
namespace {

// The most by which the matrix can multiply the largest magnitude.
double growth(const Matrix& matrix) {
  double most = 0;
  for (const std::vector<double>& row : matrix) {
    double sum = 0;
    for (const double entry : row) sum += std::abs(entry);
    most = std::max(most, sum);
  }
  return most;
}

bool is_whole(const Matrix& matrix, double factor) {
  return std::ranges::all_of(matrix, [&](const std::vector<double>& row) {
    return std::ranges::all_of(row,
                               [&](double entry) { return entry * factor == std::round(entry * factor); });
  });
}

}  // namespace

WordScales word_scales(const Limits& limits, int64_t depth, const WinogradMatrices& down,
                       const WinogradMatrices& across) {
  const double data = limits.data * growth(down.input) * growth(across.input);
  const double weights = limits.weights * kExactWeightsScale * growth(down.weights) * growth(across.weights);
  if (is_whole(down.input, 1) && is_whole(across.input, 1) && is_whole(down.weights, 2) &&
      is_whole(across.weights, 2) && std::max(data, weights) <= INT16_MAX &&
      static_cast<double>(depth) * data * weights <= INT32_MAX)
    return {true, 1, data};
  return {false, static_cast<float>(INT16_MAX / data), INT16_MAX};
}

}  // namespace graph_tune::winograd
