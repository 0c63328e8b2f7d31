// The numbers that seed the random operators, one for each run of a session or of a library's context. The
// low bits count the runs, and an operator with a seed reads only those, so every session repeats its series.
// The high bits differ between sessions, and are for the operators without a seed.
#pragma once

#include <sys/random.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "runtime/cpu.h"

namespace graph_tune::runtime {

class RunNumbers {
 public:
  static constexpr int64_t kCountedRuns = int64_t{1} << 32;

  // With a seed, the high bits follow from that alone.
  explicit RunNumbers(std::optional<uint32_t> seed = {})
      : entropy_(seed.value_or(0)), has_seed_(seed.has_value()) {
    if (!has_seed_ && getrandom(&entropy_, sizeof entropy_, GRND_NONBLOCK) != sizeof entropy_)
      entropy_ = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(this));
  }

  // Any thread may call it. The clock tells apart the copies of a session that fork() has made.
  int64_t next() {
    constexpr int64_t kVariants = int64_t{1} << 30;  // so that a number is within the bounds of an extent
    const int64_t count = runs_.fetch_add(1, std::memory_order_relaxed);
    return ((has_seed_ ? 0 : now_ns()) + entropy_) % kVariants * kCountedRuns + count % kCountedRuns;
  }

 private:
  uint32_t entropy_;
  bool has_seed_;
  std::atomic<int64_t> runs_ = 0;
};

}  // namespace graph_tune::runtime
