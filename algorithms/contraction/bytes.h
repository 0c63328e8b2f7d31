// The instructions that add four products of bytes to each lane of int32.
#pragma once

#include "codegen/builder.h"

namespace graph_tune::emit {

// On x86 `a` is unsigned and `b` is signed; on Arm both are signed. Where x86 has no such instruction, two
// neighbouring products must fit an int16.
Value add_byte_products(Builder& k, Value sums, Value a, Value b);

// The two halves of that on x86 without such an instruction: sums of two products as int16, and of two of
// those.
Value pairs_of_byte_products(Builder& k, Value a, Value b);
Value add_pairs_of_words(Builder& k, Value sums, Value words);

}  // namespace graph_tune::emit
