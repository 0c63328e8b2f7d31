// A primitive and all its attributes as a list of integers, for comparing, hashing and sending.
#pragma once

#include <span>
#include <vector>

#include "graph/ops.h"

namespace graph_tune {

// Equal exactly for equal primitives, except that a Constant's value and control flow are left out. Keys hide
// the values of parameters too.
std::vector<int64_t> to_words(const Op& op, bool hides_parameters = false);

// Of a primitive without symbols. Throws InputError when the words are not those of a primitive.
Op op_from_words(std::span<const int64_t> words);

}  // namespace graph_tune
