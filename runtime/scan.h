// Looks for the values that an inexact algorithm would spread to outputs that do not depend on them.
#pragma once

#include <cstdint>

#include "runtime/kernel.h"
#include "runtime/parallel_for.h"

namespace graph_tune::runtime {

// A tensor on which an inexact step depends: an input, or a result that may not be finite.
struct Scan {
  enum Type : uint32_t { kFloat32, kFloat64, kInt32, kInt64 };

  Reference data;
  int64_t type;
  int64_t elements;
  int64_t is_input;
};

bool is_finite(const void* data, Scan::Type type, uint64_t elements, const ParallelFor& pool);

// Whether some element is not finite, or far larger than others. A no-data value is, and so is a peak in a
// field that is otherwise near zero.
bool has_outlier(const void* data, Scan::Type type, uint64_t elements, const ParallelFor& pool);

}  // namespace graph_tune::runtime
