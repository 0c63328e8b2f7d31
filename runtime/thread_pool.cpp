#include "runtime/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <new>

#include "runtime/cpu.h"

namespace graph_tune::runtime {

// Two lines wide, because processors fetch lines in pairs.
struct alignas(2 * kCacheLine) ThreadPool::Worker {
  // Of this thread's share: the batch's epoch, then in 16 bits each the tasks claimed from its back and from
  // its front. Another epoch means that nothing is claimed, so the caller never has to reset it.
  std::atomic<uint64_t> claims{0};
  std::atomic<uint64_t> finished{0};  // tasks of all batches
  ThreadPool* pool = nullptr;
  pthread_t handle{};
  bool started = false;
};

namespace {

constexpr uint32_t kMaxBatch = 0xffff;
constexpr int kVictims = 4;  // of a worker; more would cost a large pool more traffic than they save
constexpr int kSpinsPerCheck = 1024;
constexpr int64_t kNapNs = 50'000;
constexpr int64_t kSpinNs = 2'000'000;  // outlasts the one-task steps of a network

std::atomic<uint32_t> forks_so_far{0};

void count_forks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; }); });
}

void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

void nap(int64_t ns) {
  const timespec time{0, ns};
  nanosleep(&time, nullptr);
}

}  // namespace

ThreadPool::ThreadPool(int threads, bool borrows)
    : threads_(std::clamp(threads, 1, kMaxThreads)), borrows_(borrows) {
  if (threads_ > 1 && !workers_.allocate(threads_ * sizeof(Worker))) threads_ = 1;
  if (threads_ == 1) return;
  count_forks();
  start_workers();
}

ThreadPool::~ThreadPool() {
  if (threads_ == 1 || borrows_ || forks_ != forks_so_far) return;
  publish({last_epoch_ += 2, 0, 0, nullptr, nullptr});
  futex(epoch_, FUTEX_WAKE_PRIVATE, INT_MAX);
  for (int thread = 1; thread < threads_; ++thread) {
    const Worker& worker = workers_.as<Worker>()[thread];
    if (worker.started) pthread_join(worker.handle, nullptr);
  }
}

void ThreadPool::start_workers() {
  forks_ = forks_so_far;
  delegated_ = 0;
  epoch_ = last_epoch_ = 0;
  auto* workers = workers_.as<Worker>();
  for (int thread = 0; thread < threads_; ++thread) new (workers + thread) Worker{.pool = this};
  if (borrows_) return;

  const auto start = [](void* argument) -> void* {
    const auto* worker = static_cast<Worker*>(argument);
    worker->pool->serve(static_cast<int>(worker - worker->pool->workers_.as<Worker>()), 0);
    return nullptr;
  };
  // Signals sent to the process are for the host program's threads.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  for (Worker* worker = workers + 1; worker < workers + threads_; ++worker) {
    worker->started = pthread_create(&worker->handle, nullptr, start, worker) == 0;
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void ThreadPool::run(Work work, void* data, uint32_t first, uint32_t count) {
  if (threads_ == 1 || count <= 1 || requests_.load(std::memory_order_relaxed) >= threads_ ||
      is_busy_.exchange(true, std::memory_order_acquire)) {
    for (uint32_t task = first; task < first + count; ++task) work(data, task, 0);
    return;
  }
  if (forks_ != forks_so_far.load(std::memory_order_relaxed)) start_workers();
  while (count > 0) {
    const Batch batch{last_epoch_ += 2, first, std::min(count, kMaxBatch), work, data};
    publish(batch);
    const int64_t start = now_ns();
    delegated_ += batch.count;
    for (int owner = 0; owner < threads_; ++owner) delegated_ -= drain_share(batch, owner, 0);
    await_workers(start);
    first += batch.count;
    count -= batch.count;
  }
  is_busy_.store(false, std::memory_order_release);
}

// Other callers may run batches meanwhile, so the state is touched only while the pool is marked busy.
bool ThreadPool::begin_loan() {
  if (threads_ == 1 || is_on_loan_.exchange(true, std::memory_order_acquire)) return false;
  if (is_busy_.exchange(true, std::memory_order_acquire)) {
    is_on_loan_.store(false, std::memory_order_release);
    return false;
  }
  if (forks_ != forks_so_far.load(std::memory_order_relaxed)) start_workers();
  epoch_before_loan_ = last_epoch_;
  joined_ = 0;
  is_busy_.store(false, std::memory_order_release);
  return true;
}

void ThreadPool::join(void (*job)(void*), void* data) {
  const int thread = joined_++;
  if (thread > 0) return serve(thread, epoch_before_loan_);
  job(data);
  while (is_busy_.exchange(true, std::memory_order_acquire)) relax();
  publish({last_epoch_ += 2, 0, 0, nullptr, nullptr});
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (has_sleepers_.exchange(false)) futex(epoch_, FUTEX_WAKE_PRIVATE, INT_MAX);
  // No later batch may hide this one from a worker, so end_loan() frees the pool.
}

void ThreadPool::end_loan() {
  is_busy_.store(false, std::memory_order_release);
  is_on_loan_.store(false, std::memory_order_release);
}

void ThreadPool::publish(const Batch& batch) {
  // A worker that falls asleep just now misses this batch, and is woken for the next.
  const bool wake = has_sleepers_.load(std::memory_order_relaxed) && has_sleepers_.exchange(false);
  epoch_.store(batch.epoch - 1, std::memory_order_relaxed);
  first_.store(batch.first, std::memory_order_release);
  count_.store(batch.count, std::memory_order_release);
  work_.store(batch.work, std::memory_order_release);
  data_.store(batch.data, std::memory_order_release);
  epoch_.store(batch.epoch, std::memory_order_release);
  if (wake) futex(epoch_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

// Yielding would hand the rest of a time slice to any other program, at every step. So the caller spins for
// as long as a running worker may need, and only then naps, which frees its core for a worker that has lost
// one.
void ThreadPool::await_workers(int64_t batch_start) const {
  int64_t deadline = 0;
  for (uint64_t spins = 1;; ++spins) {
    uint64_t finished = 0;
    for (int thread = 1; thread < threads_; ++thread) {
      finished += workers_.as<Worker>()[thread].finished.load(std::memory_order_acquire);
    }
    if (finished == delegated_) return;
    relax();
    if (spins % kSpinsPerCheck != 0) continue;
    const int64_t now = now_ns();
    if (deadline == 0) deadline = now + (now - batch_start) + kNapNs;
    if (now > deadline) nap(kNapNs);
  }
}

void ThreadPool::serve(int thread, uint32_t seen) {
  const DenormalMode mode(true);
  Worker& self = workers_.as<Worker>()[thread];
  uint64_t finished = self.finished.load(std::memory_order_relaxed);
  for (Batch batch = await_batch(seen); batch.work != nullptr; batch = await_batch(batch.epoch)) {
    // With a task each, looking at the others' shares would only take their cache lines away.
    const int victims = batch.count > threads_ ? std::min(threads_ - 1, kVictims) : 0;
    for (int distance = 0; distance <= victims; ++distance) {
      const uint32_t tasks = drain_share(batch, (thread + distance) % threads_, thread);
      if (tasks > 0) self.finished.store(finished += tasks, std::memory_order_release);
    }
  }
}

ThreadPool::Batch ThreadPool::await_batch(uint32_t seen) {
  int64_t deadline = 0;
  for (uint64_t spins = 1;; ++spins) {
    const uint32_t epoch = epoch_.load(std::memory_order_acquire);
    if (epoch != seen && epoch % 2 == 0) {
      const Batch batch{epoch, first_.load(std::memory_order_acquire), count_.load(std::memory_order_acquire),
                        work_.load(std::memory_order_acquire), data_.load(std::memory_order_acquire)};
      if (epoch_.load(std::memory_order_relaxed) == epoch) return batch;
    }
    relax();
    if (spins % kSpinsPerCheck != 0) continue;
    if (deadline == 0) deadline = now_ns() + kSpinNs;
    if (now_ns() < deadline) {
      sched_yield();
    } else {
      has_sleepers_ = true;
      futex(epoch_, FUTEX_WAIT_PRIVATE, seen);
    }
  }
}

// Runs the unclaimed tasks of one share, and counts them. The owner works from the front and others from the
// back, so that the owner's strip stays in one piece.
uint32_t ThreadPool::drain_share(const Batch& batch, int owner, int thread) {
  const uint32_t begin = (batch.count * owner + threads_ - 1) / threads_;
  const uint32_t end = (batch.count * (owner + 1) + threads_ - 1) / threads_;
  if (begin == end) return 0;
  std::atomic<uint64_t>& claims = workers_.as<Worker>()[owner].claims;
  for (uint32_t tasks = 0;;) {
    uint64_t seen = claims.load(std::memory_order_acquire);
    uint64_t current = seen;
    if (seen >> 32 != batch.epoch) {
      if (thread != 0 && epoch_.load(std::memory_order_acquire) != batch.epoch) return tasks;  // too late
      current = uint64_t{batch.epoch} << 32;
    }
    const uint32_t front = begin + (current & kMaxBatch);
    const uint32_t back = end - (current >> 16 & kMaxBatch);
    if (front == back) return tasks;
    if (!claims.compare_exchange_weak(seen, current + (owner == thread ? 1 : 1 << 16))) continue;
    batch.work(batch.data, batch.first + (owner == thread ? front : back - 1), thread);
    ++tasks;
    if (front + 1 == back) return tasks;
  }
}

}  // namespace graph_tune::runtime
