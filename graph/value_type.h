// The shapes and types of a graph's values, whose extents may vary. Where none does, they convert to and from
// those of tensors.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "graph/extent.h"

namespace graph_tune {

class Extents : public std::vector<Extent> {
 public:
  using vector::vector;
  Extents(const Shape& shape) : vector(shape.begin(), shape.end()) {}

  bool is_fixed() const;
  // Both throw VaryingExtent.
  Shape fixed() const;
  operator Shape() const { return fixed(); }
  // What varies is at least 2 here, so that it does not pass for a broadcast.
  Shape typical() const;

  // Of the axes from `first` up to `last`.
  Extent product(int first, int last) const;
  Extent product() const { return product(0, static_cast<int>(size())); }

  friend bool operator==(const Extents& a, const Extents& b) { return std::ranges::equal(a, b); }
  friend bool operator==(const Extents& a, const Shape& b) { return std::ranges::equal(a, Extents(b)); }
};

struct ValueType {
  ValueType() = default;
  ValueType(DType dtype, Extents shape) : dtype(dtype), shape(std::move(shape)) {}
  ValueType(const TensorType& type) : dtype(type.dtype), shape(type.shape) {}

  int rank() const { return static_cast<int>(shape.size()); }
  Extent elements() const { return shape.product(); }
  Extent bytes() const { return elements() * static_cast<int64_t>(size_of(dtype)); }
  bool is_empty() const { return std::ranges::count(shape, Extent(0)) > 0; }  // whatever the symbols

  bool is_fixed() const { return shape.is_fixed(); }
  TensorType fixed() const { return {dtype, shape.fixed()}; }
  operator TensorType() const { return fixed(); }
  TensorType typical() const { return {dtype, shape.typical()}; }

  bool operator==(const ValueType&) const = default;
  bool operator==(const TensorType& type) const { return dtype == type.dtype && shape == type.shape; }

  DType dtype = DType::kFloat32;
  Extents shape;
};

Extents substituted(Extents extents, Substitution& substitution);

std::string shape_text(const Extents& shape);  // "[batch,3,224,224]"
std::string to_string(const ValueType& type);  // "float32[batch,3,224,224]"

}  // namespace graph_tune
