// Ways through row-major tensors that the references share.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "graph/dtype.h"
#include "graph_tune/error.h"
#include "graph_tune/tensor.h"

namespace graph_tune::reference {

// Row-major strides, but 0 along axes of extent 1, so that they broadcast.
inline std::vector<int64_t> broadcast_strides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    strides[axis] = shape[axis] == 1 ? 0 : stride;
  }
  return strides;
}

// A shape seen as [outer, extent, inner] around one axis.
struct AroundAxis {
  int64_t outer = 1;
  int64_t extent = 1;
  int64_t inner = 1;

  AroundAxis(const Shape& shape, int axis) : extent(shape[axis]) {
    for (int i = 0; i < axis; ++i) outer *= shape[i];
    for (size_t i = axis + 1; i < shape.size(); ++i) inner *= shape[i];
  }
};

// The offsets of a shape's points, in row-major order, under any strides.
class Walk {
 public:
  Walk(const Shape& shape, const std::vector<int64_t>& strides) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] == 1) continue;
      if (!axes_.empty() && strides[axis] == axes_.back().extent * axes_.back().stride) {
        axes_.back().extent *= shape[axis];
      } else {
        axes_.push_back({shape[axis], strides[axis]});
      }
    }
    if (axes_.empty()) axes_.push_back({1, 0});
  }

  // Calls visit(i, offset of point first + i) for each i below `count`.
  template <class Visit>
  void over(int64_t first, int64_t count, const Visit& visit) const {
    const auto [extent, stride] = axes_.front();
    for (int64_t done = 0; done < count;) {
      int64_t offset = 0;
      int64_t rest = first + done;
      const int64_t run = std::min(count - done, extent - rest % extent);
      for (const Axis& axis : axes_) {
        offset += rest % axis.extent * axis.stride;
        rest /= axis.extent;
      }
      for (int64_t i = 0; i < run; ++i) visit(done + i, offset + i * stride);
      done += run;
    }
  }

  int64_t at(int64_t point) const {
    int64_t found = 0;
    over(point, 1, [&](int64_t, int64_t offset) { found = offset; });
    return found;
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
  };
  std::vector<Axis> axes_;  // innermost first, neighbours merged where their strides allow
};

// Element `i` of int32 or int64 `indices` as a coordinate along an axis of `extent`.
inline int64_t checked_index(const Tensor& indices, int64_t i, int64_t extent) {
  const auto* bytes = indices.data();
  const int64_t index = indices.dtype() == DType::kInt32 ? reinterpret_cast<const int32_t*>(bytes)[i]
                                                         : reinterpret_cast<const int64_t*>(bytes)[i];
  if (index < -extent || index >= extent) {
    throw InputError(fmt::format("index {} is out of range for an axis of {} elements", index, extent));
  }
  return index < 0 ? index + extent : index;
}

}  // namespace graph_tune::reference
