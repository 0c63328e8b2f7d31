#include "runtime/scan.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace graph_tune::runtime {
namespace {

// A level is the upper half of a float32's bits without the sign. Levels order as magnitudes do, and every
// CPU has a vector maximum of 16-bit integers.
constexpr int kLevelsAnOctave = 128;
constexpr int kLevelOfOne = 127 * kLevelsAnOctave;
constexpr int kLevelOfInfinity = 255 * kLevelsAnOctave;
constexpr int kLevelOfNoData = kLevelOfOne + 13 * kLevelsAnOctave;  // 8,192

constexpr uint64_t kBlock = 16;
constexpr uint64_t kSamples = 509;  // a prime, so that they do not all lie in one column
constexpr uint64_t kElementsForThreads = 1 << 15;

template <class T>
int scalar_level(const T* values, uint64_t count) {
  int most = 0;
  for (uint64_t i = 0; i < count; ++i)
    most = std::max(most,
                    static_cast<int>(__builtin_bit_cast(uint32_t, static_cast<float>(values[i])) << 1 >> 17));
  return most;
}

int vector_level(const float* values, uint64_t count) {
  using Halves = int16_t __attribute__((vector_size(16)));
  constexpr Halves kUpper = {0, 0x7FFF, 0, 0x7FFF, 0, 0x7FFF, 0, 0x7FFF};
  const auto larger = [](Halves a, Halves b) { return a > b ? a : b; };
  const auto load = [&](uint64_t at) {
    Halves halves;
    std::memcpy(&halves, values + at, sizeof halves);
    return halves & kUpper;
  };
  Halves most = {};
  uint64_t i = 0;
  for (; i + kBlock <= count; i += kBlock)
    most = larger(most, larger(larger(load(i), load(i + 4)), larger(load(i + 8), load(i + 12))));
  return std::max<int>({most[1], most[3], most[5], most[7], scalar_level(values + i, count - i)});
}

struct Values {
  const void* data;
  Scan::Type type;
  uint64_t elements;

  // Of the largest from `first` on.
  int level(uint64_t first, uint64_t count) const {
    count = std::min(count, elements - first);
    switch (type) {
      case Scan::kFloat32:
        return vector_level(static_cast<const float*>(data) + first, count);
      case Scan::kFloat64:
        return scalar_level(static_cast<const double*>(data) + first, count);
      case Scan::kInt32:
        return scalar_level(static_cast<const int32_t*>(data) + first, count);
      case Scan::kInt64:
        return scalar_level(static_cast<const int64_t*>(data) + first, count);
    }
    return 0;
  }
};

int top_level(const Values& values, const ParallelFor& pool) {
  if (values.elements < kElementsForThreads) return values.level(0, values.elements);
  struct Search {
    const Values& values;
    uint64_t share;
    std::atomic<int> top;
  } search{values, values.elements / pool.threads + 1, 0};
  const auto search_share = [](void* data, uint32_t task, int) {
    auto& [all, share, top] = *static_cast<Search*>(data);
    const int level = all.level(std::min(task * share, all.elements), share);
    for (int seen = top; seen < level && !top.compare_exchange_weak(seen, level);) {
    }
  };
  pool(search_share, &search, 0, pool.threads);
  return search.top;
}

}  // namespace

bool is_finite(const void* data, Scan::Type type, uint64_t elements, const ParallelFor& pool) {
  return top_level({data, type, elements}, pool) < kLevelOfInfinity;
}

bool has_outlier(const void* data, Scan::Type type, uint64_t elements, const ParallelFor& pool) {
  const Values values{data, type, elements};
  const int top = top_level(values, pool);
  if (top >= kLevelOfInfinity) return true;
  // Beside so large a number even one small element counts, and so does a zero, which a bias will fill.
  if (top >= kLevelOfNoData) {
    for (uint64_t i = 0; i < elements; ++i) {
      if (values.level(i, 1) < top - 4 * kLevelsAnOctave) return true;
    }
    return false;
  }
  int filled = 0;
  int faint = 0;
  for (uint64_t sample = 0; sample < std::min(elements, kSamples); ++sample) {
    const int level = values.level(elements <= kSamples ? sample : sample * elements / kSamples, 1);
    filled += level > 0 ? 1 : 0;
    faint += level > 0 && level < top - 10 * kLevelsAnOctave ? 1 : 0;
  }
  return 25 * faint > filled && faint > 1;
}

}  // namespace graph_tune::runtime
