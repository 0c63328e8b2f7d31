// How fast one core is, for the estimates. The defaults are those of a Zen 3.
#pragma once

#include <compare>

namespace graph_tune {

struct Rates {
  // A cycle is the time of two multiply-adds of the target's vectors.
  double cycles_per_ns = 3;
  // Bytes a cycle that it reads from each level.
  double l2 = 32;
  double l3 = 16;
  double memory = 5.2;

  auto operator<=>(const Rates&) const = default;
};

}  // namespace graph_tune
