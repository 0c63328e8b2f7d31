#include "graph/value_type.h"

#include <numeric>

namespace graph_tune {

bool Extents::is_fixed() const { return std::ranges::all_of(*this, &Extent::is_fixed); }

Shape Extents::fixed() const {
  Shape shape(size());
  std::ranges::transform(*this, shape.begin(), &Extent::fixed);
  return shape;
}

Shape Extents::typical() const {
  Shape shape(size());
  std::ranges::transform(*this, shape.begin(), [](const Extent& extent) {
    return extent.is_fixed() ? extent.fixed() : std::clamp<int64_t>(extent.typical(), 2, kMaxElements);
  });
  return shape;
}

Extent Extents::product(int first, int last) const {
  return std::accumulate(begin() + first, begin() + last, Extent(1), std::multiplies());
}

Extents substituted(Extents extents, Substitution& substitution) {
  for (Extent& extent : extents) extent = substitution(extent);
  return extents;
}

std::string shape_text(const Extents& shape) {
  std::string text;
  for (const Extent& extent : shape) text += (text.empty() ? "" : ",") + to_string(extent);
  return "[" + text + "]";
}

std::string to_string(const ValueType& type) { return to_string(type.dtype) + shape_text(type.shape); }

}  // namespace graph_tune
