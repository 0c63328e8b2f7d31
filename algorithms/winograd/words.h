// Winograd on int16: how transformed tiles and weights are scaled, so that no int32 sum can overflow.
#pragma once

#include "algorithms/winograd/matrices.h"

namespace graph_tune::winograd {

struct WordScales {
  // Whether both transforms give whole numbers, the weights' after they are doubled along each axis, and
  // those fit. Otherwise the tiles are scaled to fill an int16, and each position of each channel's weights
  // gets the room that is left.
  bool exact = false;
  double data = 1;
  double data_limit = 0;  // of a transformed tile, scaled
};

constexpr double kExactWeightsScale = 4;

WordScales word_scales(const Limits& limits, int64_t depth, const WinogradMatrices& down,
                       const WinogradMatrices& across);

}  // namespace graph_tune::winograd
