// Looks for the values that Winograd would spread to outputs that do not depend on them.
#pragma once

#include <cstdint>

namespace graph_tune::runtime {

class ThreadPool;

// An input on which a Winograd step depends, or an output that depends on one.
struct Scan {
  enum Type : uint32_t { kFloat32, kFloat64, kInt32, kInt64 };

  uint32_t base;
  Type type;
  uint64_t elements;
};

// Whether some element is not finite, or over 1,000 times as large as a good part of the others. A no-data
// value is, and so is a peak in a field that is otherwise near zero.
bool has_outlier(const void* data, Scan::Type type, uint64_t elements, ThreadPool& pool);

bool has_nan(const void* data, Scan::Type type, uint64_t elements, ThreadPool& pool);

}  // namespace graph_tune::runtime
