// A tensor's shape and placement in one, where any extent, stride or offset may vary.
#pragma once

#include <vector>

#include "plan/kernel_spec.h"
#include "plan/layout.h"

namespace graph_tune {

struct Geometry {
  Extents extents;
  std::vector<Stride> strides;  // 0 along an axis of extent 1, which so broadcasts
  Extent offset;

  bool is_fixed() const;
};

Geometry geometry_of(const Extents& shape, const Placement& placement);

}  // namespace graph_tune
