// Stretches of memory that a kernel prefetches while it multiplies. They only ever change the speed.
#pragma once

#include <vector>

#include "plan/kernel_spec.h"
#include "plan/lower/ranges.h"

namespace graph_tune {

struct Region {
  Pointer start;
  int64_t bytes = 0;
};
using Regions = std::vector<Region>;

// One axis of a box of floats.
struct Run {
  int64_t count = 1;
  int64_t step = 0;
};

// A blocked axis is two.
std::vector<Run> runs_of(const Stride& stride, int64_t extent);

// The box at `corner`, in the order of memory. There are none where prefetching would not pay: in scratch
// memory, or where the box is too sparse or too finely cut.
Regions regions_of(Pointer corner, std::vector<Run> box);

void append(Regions& regions, const Regions& more);
int64_t total_bytes(const Regions& regions);

// That share of the regions' bytes.
Regions share_of(const Regions& regions, Share share);

}  // namespace graph_tune
