// Which convolutions and matmuls must make each sum from its own products, without being marked `exact`.
#pragma once

#include <cstdint>

namespace graph_tune {

// Of a product without a window, by its input and output channels. The passes take the mark off such a small
// one, and the mark is part of stored keys, so these numbers cannot change.
constexpr bool is_always_exact(int64_t depth, int64_t channels) { return depth < 24 || channels < 32; }

}  // namespace graph_tune
