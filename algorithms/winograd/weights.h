// Winograd's weights, transformed in double. They lie as [block of channels][position], and within that as a
// ContractSpec's do.
#pragma once

#include "algorithms/winograd/matrices.h"
#include "algorithms/winograd/winograd.h"

namespace graph_tune::winograd {

// A Packing's `fill`.
struct WeightTransform {
  int operand;
  ArrangeWeights arrange;
  Matrix vertical;
  Matrix horizontal;
  int64_t depth;
  int64_t channels;
  int64_t padded_channels;
  int64_t panel;
  int64_t block;
  int64_t spread;

  void operator()(std::span<const Tensor> operands, std::byte* packed) const;
};

}  // namespace graph_tune::winograd
