// Pairs of bfloat16, as AVX-512 multiplies them. Each pair stands in the place of one float of a vector.
#pragma once

#include "codegen/builder.h"

namespace graph_tune::emit {

inline bool multiplies_bfloat16(const Target& target) { return target.has_bfloat16 && target.lanes == 16; }

// Each lane gets those of both vectors, rounded to the nearest.
Value bfloat16_pairs(Builder& k, Value first, Value second);
// Adds both products of each lane's pairs.
Value add_bfloat16_products(Builder& k, Value sums, Value a, Value b);

}  // namespace graph_tune::emit
