#include "algorithms/winograd/matrices.h"

#include <cmath>

#include "plan/ranges.h"

namespace graph_tune::winograd {
namespace {

// The finite points; infinity is always the last. Pairs of opposite sign halve the transforms' work, near
// reciprocal sizes keep rounding small, and binary fractions keep the transforms' constants exact.
std::vector<double> finite_points(int points) {
  if (points == 5) return {0, 1, -1, 0.5};
  if (points == 6) return {0, 0.625, -0.625, 1.5, -1.5};
  std::vector<double> all = {0, 1, -1, 0.5, -0.5, 2, -2, 0.75, -0.75};
  all.resize(points - 1);
  return all;
}

// Coefficients, lowest first, of the product of (x - root) over all roots but number `skipped`.
std::vector<double> polynomial(const std::vector<double>& roots, size_t skipped) {
  std::vector<double> product(roots.size() + 1);
  product[0] = 1;
  for (size_t r = 0; r < roots.size(); ++r) {
    if (r == skipped) continue;
    for (size_t k = roots.size(); k > 0; --k) product[k] = product[k - 1] - roots[r] * product[k];
    product[0] *= -roots[r];
  }
  return product;
}

Matrix identity(int size) {
  Matrix matrix(size, std::vector<double>(size));
  for (int i = 0; i < size; ++i) matrix[i][i] = 1;
  return matrix;
}

// F(tile, taps) with a stride of 1.
WinogradMatrices cook_toom(int tile, int taps) {
  if (tile == 1) return {identity(taps), identity(taps), {std::vector<double>(taps, 1)}};
  if (taps == 1) return {identity(tile), Matrix(tile, {1}), identity(tile)};
  const std::vector<double> roots = finite_points(tile + taps - 1);
  WinogradMatrices m{{}, {}, Matrix(tile)};
  for (size_t p = 0; p <= roots.size(); ++p) {
    const bool infinite = p == roots.size();
    const auto power = [&](int k, int count) {
      return infinite ? (k == count - 1 ? 1 : 0) : std::pow(roots[p], k);
    };
    double scale = 1;
    for (size_t other = 0; !infinite && other < roots.size(); ++other) {
      if (other != p) scale *= roots[p] - roots[other];
    }
    m.input.push_back(polynomial(roots, p));
    m.weights.emplace_back();
    for (int k = 0; k < taps; ++k) m.weights.back().push_back(power(k, taps) / scale);
    for (int k = 0; k < tile; ++k) m.output[k].push_back(power(k, tile));
  }
  return m;
}

// Adds the rows of `phase`, with their columns spread to first, first + stride, ...
void append_spread(Matrix& matrix, const Matrix& phase, int64_t columns, int64_t first, int64_t stride) {
  for (const auto& row : phase) {
    matrix.emplace_back(columns);
    for (size_t k = 0; k < row.size(); ++k) matrix.back()[first + k * stride] = row[k];
  }
}

}  // namespace

WinogradMatrices winograd_matrices(int tile, const WindowAxis& axis) {
  WinogradMatrices whole{{}, {}, Matrix(tile)};
  for (int64_t first = 0; first < std::min(axis.stride, axis.size); ++first) {
    const WinogradMatrices phase =
        cook_toom(tile, static_cast<int>(ceil_div(axis.size - first, axis.stride)));
    append_spread(whole.input, phase.input, (tile - 1) * axis.stride + axis.size, first, axis.stride);
    append_spread(whole.weights, phase.weights, axis.size, first, axis.stride);
    for (int k = 0; k < tile; ++k) {
      whole.output[k].insert(whole.output[k].end(), phase.output[k].begin(), phase.output[k].end());
    }
  }
  return whole;
}

int64_t winograd_positions(int tile, const WindowAxis& axis) {
  return axis.size + std::min(axis.stride, axis.size) * (tile - 1);
}

int winograd_points(int tile, const WindowAxis& axis) {
  const int64_t taps = (axis.size + axis.stride - 1) / axis.stride;  // of the longest phase
  return tile <= 1 || taps == 1 ? 0 : static_cast<int>(tile + taps - 1);
}

}  // namespace graph_tune::winograd
