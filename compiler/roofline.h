// Measures the limits of this machine: those that a profile is held against, and the rates of the estimates.
#pragma once

#include <cstddef>
#include <optional>

#include "plan/target.h"
#include "runtime/thread_pool.h"

namespace graph_tune {

// Of FMAs on registers, in the target's vector width, on all of the pool's threads: the best of so many tries
// of about a millisecond.
double measure_peak_gflops(const Target& target, runtime::ThreadPool& pool, int tries = 40);

// In GB/s, of reading so many bytes again and again. Without a count, of reading from main memory. Throws
// std::bad_alloc.
double measure_bandwidth_gbs(runtime::ThreadPool& pool, std::optional<size_t> cached_bytes = {});

}  // namespace graph_tune
