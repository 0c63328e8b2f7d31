// Emits the loops of a Nest.
#pragma once

#include "codegen/builder.h"
#include "plan/kernel_spec.h"

namespace graph_tune::emit {

// Where the loops are, and how much one turn covers.
struct Point {
  std::vector<Index> offsets;    // by operand, without the vector axis
  Index x;                       // along the vector axis
  std::vector<LaneCount> lanes;  // of each vector; empty outside the vector axis's loop
  int across = 1;                // elements along the cross axis
};

// Loops over the axes whose `reduced` is the given one. Full tiles run in loops, and the rest after them.
void walk(Builder& k, const Nest& nest, bool reduced, const Point& start,
          llvm::function_ref<void(const Point&)> body);

const Stride& lane_stride(const Nest& nest, int operand);
// Of an operand's element in the first lane of vector `vector`.
Index offset_at(Builder& k, const Nest& nest, const Point& point, int operand, int vector);

}  // namespace graph_tune::emit
