// Runs a program's script, in memory of its own. Several contexts may run one program at once.
#pragma once

#include <atomic>

#include "runtime/array.h"
#include "runtime/pages.h"
#include "runtime/program.h"
#include "runtime/thread_pool.h"

namespace graph_tune::runtime {

enum class Status : uint8_t { kDone, kIndexOutOfRange, kOutOfMemory, kUnmet, kOverflow, kCancelled };

// The callbacks may be null, and may throw.
struct Request {
  const void* const* inputs = nullptr;
  // Of each input, unless the program is fixed. The caller has checked the ranks and the fixed extents.
  const int64_t* const* shapes = nullptr;
  // In place of these, `allocate` may be asked for each output once its shape is known. Null means no memory.
  void* const* outputs = nullptr;
  void* (*allocate)(void* user, uint32_t output, const int64_t* shape, size_t bytes) = nullptr;
  // Asked now and then inside loops.
  bool (*cancelled)(void* user) = nullptr;
  void* user = nullptr;

  int64_t number = 0;           // seeds the random operators
  int64_t* phase_ns = nullptr;  // if given, each phase's time is added to its entry
};

class Context {
 public:
  // The program's arrays and the pool must outlive the context.
  Context(const Program& program, ThreadPool& pool);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // False when there was no memory for it; it must not be used then.
  bool is_ready() const { return ready_; }
  // Of the arena and the blocks, as they have grown so far.
  size_t bytes() const;
  // After the program's constants have moved.
  void find_constants(const void* const* addresses);

  // Allocates only for shapes that need more than any before, and gives back what only one of the recent runs
  // has needed. The context stays usable after a failure.
  Status run(const Request& request);
  // The phase that met an index out of range, or the requirement that was not met.
  uint32_t culprit() const { return culprit_; }
  int64_t value_of(uint32_t register_number) const { return registers_.as<int64_t>()[register_number]; }

 private:
  struct Call {
    uint32_t kernel;
    uint32_t first_argument;
  };
  struct Phase {
    uint32_t number;
    uint32_t task_end;
  };
  // Each phase's tasks follow those of the one before. Task t has the calls task_starts[t] to task_starts[t +
  // 1].
  struct Segment {
    Array<Phase> phases;
    Array<uint32_t> task_starts;
    Array<Call> calls;
    Array<int64_t> arguments;

    bool bind(const Instruction& instruction);
  };

  // Without a request, it only binds.
  Status interpret(const Request* request);
  Status find_memory(const Instruction& instruction, const Request* request);
  Status run_segment(const Segment& segment, const Request& request);
  void give_back_memory();
  static void run_task(void* context, uint32_t task, int thread);
  char** bases_of(int thread) const { return bases_.as<char*>() + thread * bases_stride_; }
  void set_base(uint32_t base, const void* data);

  Program program_;
  ThreadPool& pool_;
  int threads_ = pool_.threads();
  size_t bases_stride_;
  Pages arena_;
  Pages scratch_;
  size_t scratch_bytes_ = 0;  // of one thread
  Pages bases_;
  Pages registers_;
  Pages blocks_;    // of Pages
  Pages segments_;  // of Segment
  static constexpr uint32_t kRecentRuns = 16;
  size_t needs_[kRecentRuns] = {};  // the most that each asked of one block, or of the scratch memory
  uint32_t latest_ = 0;
  size_t most_needed_ = 0;  // since memory was last given back
  const Segment* running_ = nullptr;
  bool ready_ = false;
  uint32_t culprit_ = 0;
  std::atomic<bool> has_failed_{false};
};

}  // namespace graph_tune::runtime
