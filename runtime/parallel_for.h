// How steps reach their threads, so that a host program's pool can stand in for ours.
#pragma once

#include <cstdint>

namespace graph_tune::runtime {

struct ParallelFor {
  using Work = void (*)(void* data, uint32_t task, int thread);

  // Calls `work` for tasks `first` to `first + count`, and returns when all have ended. Calls that overlap
  // get different numbers below `threads`.
  void (*run)(void* pool, Work work, void* data, uint32_t first, uint32_t count) = nullptr;
  void* pool = nullptr;
  int threads = 1;

  void operator()(Work work, void* data, uint32_t first, uint32_t count) const {
    run(pool, work, data, first, count);
  }
};

}  // namespace graph_tune::runtime
