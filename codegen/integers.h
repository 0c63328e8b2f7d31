// Narrow numbers in vectors: their conversions and their rounding.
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

}  // namespace graph_tune::emit
