// The memory that one run of a program writes. Several contexts may run one program at once.
#pragma once

#include <cstdint>

#include "runtime/pages.h"
#include "runtime/program.h"
#include "runtime/thread_pool.h"

namespace graph_tune::runtime {

class Context {
 public:
  // The program's arrays and the pool must outlive the context.
  Context(const Program& program, ThreadPool& pool);

  // False when there was no memory for it; it must not be used then.
  bool is_ready() const { return ready_; }
  char* arena() const { return arena_.data(); }
  void set_constant(uint32_t index, const void* data);

  // Has `prepare` called before each run that takes the detours, so that their kernels and constants can be
  // made on first need. It may throw.
  void before_detours(void (*prepare)(void*), void* data);

  // Allocates nothing. Returns 0, or the status of a kernel that failed, whose phase was the last to run.
  // `phase_ns`, if given, receives each phase's time.
  int32_t run(const void* const* inputs, void* const* outputs, int64_t* phase_ns = nullptr);
  uint32_t failed_phase() const { return failed_phase_; }

 private:
  static constexpr int32_t kNeedsDetours = -1;

  static void run_task(void* context, uint32_t task, int thread);
  int32_t run_phases(bool takes_detours, int64_t* phase_ns);
  bool finds_spill(const Scan& scan);
  char** bases_of(int thread) const { return bases_.as<char*>() + thread * bases_stride_; }
  void set_base(uint32_t base, const void* data);

  Program program_;
  ThreadPool& pool_;
  Pages arena_;  // then each thread's scratch
  Pages bases_;
  size_t bases_stride_;
  void (*prepare_)(void*) = nullptr;
  void* prepare_data_ = nullptr;
  bool ready_ = false;
  uint32_t failed_phase_ = 0;
  std::atomic<int32_t> status_{0};
};

}  // namespace graph_tune::runtime
