#include "compiler/roofline.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <new>

#include "codegen/loader.h"
#include "codegen/peak.h"
#include "runtime/cpu.h"
#include "runtime/kernel.h"

namespace graph_tune {
namespace {

// The shortest of several times that the pool takes to call `body` once for each of its threads.
template <class Body>
double best_ns(runtime::ThreadPool& pool, int repeat, Body body) {
  const auto work = [](void* data, uint32_t task, int) { (*static_cast<Body*>(data))(task); };
  int64_t best = INT64_MAX;
  for (int i = 0; i < repeat; ++i) {
    const int64_t start = runtime::now_ns();
    pool.run(work, &body, 0, pool.threads());
    best = std::min(best, runtime::now_ns() - start);
  }
  return static_cast<double>(best);
}

// From every cache.
void evict(const char* data, size_t bytes) {
  for (size_t i = 0; i < bytes; i += runtime::kCacheLine) {
#if defined(__x86_64__)
    __builtin_ia32_clflush(data + i);
#else
    asm volatile("dc civac, %0" : : "r"(data + i) : "memory");
#endif
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace

double measure_peak_gflops(const Target& target, runtime::ThreadPool& pool, int tries) {
  constexpr int64_t kTurns = 500'000;
  constexpr int kFlopsPerLane = kPeakSums * 2;
  const ObjectCode object = shared_object_cache().get(peak_kernel(), target);
  const LoadedCode code = load_objects({&object, 1});
  const auto kernel = reinterpret_cast<runtime::Kernel>(code(object.symbol));
  const double ns = best_ns(pool, tries, [&](uint32_t) {
    char* const no_base = nullptr;
    kernel(&no_base, &kTurns);
  });
  return static_cast<double>(kTurns * kFlopsPerLane * target.lanes * pool.threads()) / ns;
}

double measure_bandwidth_gbs(runtime::ThreadPool& pool, std::optional<size_t> cached_bytes) {
  const size_t bytes = cached_bytes.value_or(size_t{16} << 20);
  constexpr size_t kLeastRead = size_t{128} << 20;
  runtime::Pages pages;
  if (!pages.allocate(bytes)) throw std::bad_alloc();
  const size_t share = bytes / pool.threads();
  best_ns(pool, 1, [&](uint32_t task) { std::memset(pages.data() + task * share, 1, share); });
  // libc's search for a byte that is not there reads with the widest vectors that the machine has.
  std::atomic<const void*> found;
  const auto read = [&](uint32_t task) { found = std::memchr(pages.data() + task * share, 0, share); };
  double ns = INFINITY;
  for (size_t i = 0; i < std::max<size_t>(4, kLeastRead / bytes); ++i) {
    if (!cached_bytes) best_ns(pool, 1, [&](uint32_t task) { evict(pages.data() + task * share, share); });
    ns = std::min(ns, best_ns(pool, 1, read));
  }
  return static_cast<double>(bytes) / ns;
}

}  // namespace graph_tune
