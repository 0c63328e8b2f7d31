// A MatMul that has float32 data and integer Limits rounds each row of its data by a scale that it finds at
// run time. Its last input, after those of the epilogue, is a constant with a factor for each channel.
//
// A row is multiplied by the factors, rotated, and rounded so that its largest magnitude becomes
// `Limits::data`. The epilogue gets the sums of the integers times the row's scale, as float32. They are NaN
// for a row that is not finite.
//
// The rotation is a Hadamard transform of each block of channels, and the weights are stored with its
// inverse. It spreads an outlier over its block, which halves the error of a transformer in int8.
#pragma once

#include <span>

#include "graph/ops.h"

namespace graph_tune {

inline bool scales_rows(const Op& op, DType data) {
  return std::holds_alternative<op::MatMul>(op) && has_integer_data(op) && is_real(data);
}

constexpr int64_t kLargestRotation = 128;
// A row's largest magnitude counts as at least this, so that its scale is a normal number.
constexpr float kLeastRowMagnitude = 1e-33F;

// The channels of a block: the largest power of two that divides the depth, up to kLargestRotation.
int64_t rotation_block(int64_t depth);
// Rotates each column of a row-major matrix. Doing that twice multiplies it by the size of a block.
void rotate_columns(std::span<float> matrix, int64_t columns);

struct ScaledRows {
  Tensor integers;  // as float32
  std::vector<float> scales;
};
// Kernels give these very integers and scales.
ScaledRows scale_rows(const Tensor& data, const Tensor& factors, int limit);

}  // namespace graph_tune
