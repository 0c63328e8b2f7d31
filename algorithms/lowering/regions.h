// Stretches of memory that a kernel prefetches while it multiplies. They only ever change the speed.
#pragma once

#include <vector>

#include "plan/kernel_spec.h"
#include "plan/ranges.h"

namespace graph_tune {

// One axis of a box of elements.
struct Run {
  Extent count = 1;
  Extent step;
};

// A blocked axis is two.
std::vector<Run> runs_of(const Stride& stride, const Extent& extent);

// The box at `corner`, in the order of memory. There are none where prefetching would not pay: in scratch
// memory, or where the box is too sparse, too finely cut, or of a size that varies.
Regions regions_of(const Pointer& corner, const std::vector<Run>& box);

void append(Regions& regions, const Regions& more);
int64_t total_bytes(const Regions& regions);

// Those of the regions' bytes, counted end to end.
Regions part_of(const Regions& regions, Range bytes);
inline Regions share_of(const Regions& regions, Share share) {
  return part_of(regions, share.of(total_bytes(regions)));
}

}  // namespace graph_tune
