// Runs batches of independent tasks. Thread t starts on the t-th share of a batch, so that it keeps the same
// strip of a tensor from layer to layer, and then takes what others have not begun. A batch ends when its
// tasks have, so a worker that the system has put aside delays nobody.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/pages.h"

namespace graph_tune::runtime {

constexpr int kMaxThreads = 1024;

// The caller is thread 0. One who finds the workers busy with another's batch runs its own alone, so nobody
// waits. A forked child starts workers of its own.
class ThreadPool {
 public:
  // Calls that overlap get different numbers below threads().
  using Work = void (*)(void* data, uint32_t task, int thread);

  // Workers that the system refuses to start are done without. One that `borrows` starts none.
  explicit ThreadPool(int threads, bool borrows = false);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls `work`, which must not throw, for tasks `first` to `first + count`. Workers flush denormals.
  void run(Work work, void* data, uint32_t first, uint32_t count);
  // Counts the requests that share the pool. Where there is one for every thread, workers would only take the
  // cores from them, so each runs its batches alone.
  void add_requests(int count) { requests_.fetch_add(count, std::memory_order_relaxed); }

  // For a pool that borrows a host's threads for the length of a job. If begin_loan() is true, each of up to
  // threads() callers of join() gets a part: the first calls `job`, and the others are workers until that has
  // returned. They may come late, or one after another. end_loan() follows when all have returned.
  bool begin_loan();
  void join(void (*job)(void*), void* data);
  void end_loan();

 private:
  struct Worker;
  struct Batch {
    uint32_t epoch;
    uint32_t first;
    uint32_t count;
    Work work;
    void* data;
  };

  void start_workers();
  void publish(const Batch& batch);
  void await_workers(int64_t batch_start) const;
  void serve(int thread, uint32_t seen);
  Batch await_batch(uint32_t seen);
  uint32_t drain_share(const Batch& batch, int owner, int thread);

  // The current batch: all that a worker needs to begin arrives in one cache line. The epoch is odd while
  // the rest is being written.
  alignas(2 * kCacheLine) std::atomic<uint32_t> epoch_{0};
  std::atomic<uint32_t> first_{0};
  std::atomic<uint32_t> count_{0};
  std::atomic<bool> has_sleepers_{false};
  std::atomic<Work> work_{nullptr};  // null tells the workers to end
  std::atomic<void*> data_{nullptr};

  alignas(2 * kCacheLine) int threads_;
  bool borrows_;
  Pages workers_;

  alignas(2 * kCacheLine) std::atomic<bool> is_on_loan_{false};
  std::atomic<int> joined_{0};
  std::atomic<int> requests_{0};
  uint32_t epoch_before_loan_ = 0;

  // Only the caller who has set the first touches the rest.
  alignas(2 * kCacheLine) std::atomic<bool> is_busy_{false};
  uint64_t delegated_ = 0;  // the tasks, of all batches, that were left to workers
  uint32_t last_epoch_ = 0;
  uint32_t forks_ = 0;
};

}  // namespace graph_tune::runtime
