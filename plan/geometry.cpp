#include "plan/geometry.h"

#include <algorithm>

namespace graph_tune {

bool Geometry::is_fixed() const {
  const auto is_fixed_stride = [](const Stride& stride) {
    return stride.step.is_fixed() && stride.block_step.is_fixed();
  };
  return offset.is_fixed() && std::ranges::all_of(extents, &Extent::is_fixed) &&
         std::ranges::all_of(strides, is_fixed_stride);
}

Geometry geometry_of(const Extents& shape, const Placement& placement) {
  Geometry geometry{shape, std::vector<Stride>(shape.size()), placement.offset};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool is_blocked = axis == 1 && placement.block > 0;
    geometry.strides[axis] =
        is_blocked ? Stride{1, placement.block, placement.block_stride} : Stride{placement.strides[axis]};
  }
  return geometry;
}

}  // namespace graph_tune
