// Looks for the values that an inexact algorithm would spread to outputs that do not depend on them.
#pragma once

#include <cstdint>

namespace graph_tune::runtime {

class ThreadPool;

// A tensor on which an inexact step depends: an input, or a result that may not be finite.
struct Scan {
  enum Type : uint32_t { kFloat32, kFloat64, kInt32, kInt64 };

  uint32_t phase;  // before which it is scanned; 0 for an input
  Type type;
  uint64_t base;
  uint64_t offset;  // in bytes
  uint64_t elements;
};

bool is_finite(const void* data, Scan::Type type, uint64_t elements, ThreadPool& pool);

// Whether some element is not finite, or far larger than others. A no-data value is, and so is a peak in a
// field that is otherwise near zero.
bool has_outlier(const void* data, Scan::Type type, uint64_t elements, ThreadPool& pool);

}  // namespace graph_tune::runtime
