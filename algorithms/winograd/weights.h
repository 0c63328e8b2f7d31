// Winograd's weights, transformed in double. They lie as [block of channels][position], and within that as a
// ContractSpec's do.
#pragma once

#include <optional>

#include "algorithms/contraction/pairs.h"
#include "algorithms/winograd/matrices.h"
#include "algorithms/winograd/winograd.h"
#include "algorithms/winograd/words.h"

namespace graph_tune::winograd {

// A Packing's `fill`.
struct WeightTransform {
  ArrangeWeights arrange;
  Matrix vertical;
  Matrix horizontal;
  int64_t depth;
  int64_t channels;
  int64_t padded_channels;
  int64_t panel;
  int64_t block;
  int64_t run;  // input channels that lie side by side
  // For int16. The weights are then followed by float32 [position][padded channel], which undo the scales.
  std::optional<WordScales> words;
  // Unless 0, they are paired for vectors of so many lanes, and follow the factors of each position's inputs.
  int paired_lanes = 0;

  int64_t rows() const { return paired_lanes > 0 ? paired_rows(depth) : depth; }
  int64_t input_factors() const { return paired_lanes > 0 ? positions() * round_up(depth, paired_lanes) : 0; }
  int64_t positions() const { return static_cast<int64_t>(vertical.size() * horizontal.size()); }
  int64_t elements() const { return positions() * rows() * padded_channels; }
  size_t bytes() const;
  // As floats, before the transform.
  Tensor arranged(const Tensor& stored) const;
  void operator()(const Tensor& stored, std::byte* packed) const;
};

}  // namespace graph_tune::winograd
