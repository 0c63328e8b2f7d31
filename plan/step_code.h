// The lowering of one step: a workload, a schedule and placements become kernels, calls and packed weights.
// All of it is data, so the same step can be timed in a runner, run in a network, or linked into a library.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plan/schedule.h"
#include "plan/target.h"
#include "plan/workload.h"

namespace graph_tune {

struct KernelSpec;  // plan/kernel_spec.h

// A function of the signature runtime::Kernel.
struct Kernel {
  // Equal for equal code on one target. Generated kernels are "gt_" and a hash of their spec.
  std::string symbol;
  // Null for the plain C++ kernels of runtime/builtins.h.
  std::shared_ptr<const KernelSpec> spec;
};

struct Pointer {
  enum class Space : uint8_t {
    kOperand,  // the buffer of operand `index`, from its start: a placement's offset is in `bytes`
    kResult,   // the result's buffer, likewise
    kPacked,   // packing number `index`
    kScratch,  // the running thread's own memory
  };
  Space space = Space::kOperand;
  int index = 0;
  int64_t bytes = 0;  // may be negative or past the end, where the kernel adds to it
};

// For so many register tiles, each turn of the innermost loop prefetches `step` bytes further on.
struct Prefetch {
  Pointer start;
  int64_t tiles = 0;  // negative: for all that remain
  int64_t step = 0;
};

struct Call {
  int kernel = 0;
  std::vector<Pointer> pointers;
  std::vector<int64_t> integers;
  std::vector<Prefetch> prefetches;
};

// Where a pointer's space starts: a number into a kernel's `bases`, and bytes from there.
struct Origin {
  int64_t base = 0;
  int64_t offset = 0;
};

// Appends the call's arguments, as runtime::Kernel takes them: the pointers, the integers, then the
// prefetches.
void append_arguments(const Call& call, const std::function<Origin(const Pointer&)>& origin_of,
                      std::vector<int64_t>& arguments);

// Calls that run in order on one thread. The tasks of a step are independent of each other.
using Task = std::vector<Call>;

// Constant data in the order that a kernel reads it.
struct Packing {
  size_t bytes = 0;
  // Fills zeroed memory that is aligned to 64 bytes. `operands` has a row-major tensor at each constant
  // operand's number. Safe to call from any thread.
  std::function<void(std::span<const Tensor> operands, std::byte* packed)> fill;
  // Set when any finite floats would take the same time, so a runner may point the step at other memory.
  bool is_weights = false;
  // Equal for two packings of one computation exactly when they fill the same bytes.
  std::string key;
};

struct StepCode {
  std::vector<Kernel> kernels;
  std::vector<Packing> packings;  // best laid out in this order: kernels prefetch past their own
  std::vector<Task> tasks;        // neighbours touch neighbouring data
  size_t scratch_bytes = 0;
};

// Whether any schedule computes this workload in its layouts. A single stage without blocked layouts always
// has one, except that the plain C++ primitives need dense row-major operands and results, and a Gather a
// dense row-major result and indices.
bool is_supported(const Workload& workload);

// Why the schedule cannot compute the workload on the target, or "" when it can. Any knobs may be asked
// about.
std::string why_illegal(const Workload& workload, const Schedule& schedule, const Target& target);

// `operands` has a placement for each operand; those of constants are ignored. The placements may have any
// strides, but a block exactly where the workload's layout does. The result must not overlap an operand.
StepCode lower_step(const Workload& workload, const Schedule& schedule, const Target& target,
                    std::span<const Placement> operands, const Placement& result);

// Takes no pointers and one integer n, and does n * 12 * lanes * 2 flops at the core's peak rate.
Kernel peak_kernel();

}  // namespace graph_tune
