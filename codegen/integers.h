// Narrow numbers in vectors: their conversions, their rounding, and sums of their products.
#pragma once

#include "codegen/builder.h"

namespace graph_tune::emit {

// As a cast in an expression does. A float16 is held as its bits.
Value convert(Builder& k, Value x, DType from, DType to);

// Floats as the nearest int32, halves to even. NaN and all below -2^31 give the least; no float may reach
// 2^31.
Value nearest_integers(Builder& k, Value floats);
// Each vector of int32, saturated to a type of 8 or 16 bits. Several at once take fewer instructions.
Values saturate(Builder& k, const Values& integers, DType dtype);

// Adds to each lane of `sums` the products of `depth` neighbouring elements of `data` and of `weights`. The
// sums are exact, or wrap around, with one exception that the caller must rule out: without the target's dot
// products, two neighbouring products of bytes saturate at int16.
//   depth 0: floats, one product     depth 2: int16
//   depth 1: int32                   depth 4: int8 weights, and data that is uint8 on x86 and int8 on Arm
Value add_products(Builder& k, int depth, Value sums, Value data, Value weights);

}  // namespace graph_tune::emit
