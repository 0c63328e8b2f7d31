// The matrices of Winograd's minimal filtering along one axis, by Cook and Toom's construction:
// outputs = output * ((weights * taps) . (input * patch)), where "." multiplies position by position.
#pragma once

#include <vector>

#include "graph/ops.h"

namespace graph_tune::winograd {

using Matrix = std::vector<std::vector<double>>;  // by rows

constexpr int kMaxWinogradPoints = 10;

struct WinogradMatrices {
  Matrix input;    // positions x ((tile - 1) * stride + taps)
  Matrix weights;  // positions x taps
  Matrix output;   // tile x positions
};

// For `tile` outputs. A strided window is split into its phases, each with positions of its own; a tile of 1
// is the direct algorithm. winograd_points() must not exceed kMaxWinogradPoints.
WinogradMatrices winograd_matrices(int tile, const WindowAxis& axis);

int64_t winograd_positions(int tile, const WindowAxis& axis);
// The interpolation points that `tile` outputs need along the axis; 0 where there is nothing to save.
int winograd_points(int tile, const WindowAxis& axis);

}  // namespace graph_tune::winograd
