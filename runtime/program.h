// A network as flat constant data: phases of tasks of calls. It holds no address but its kernels', so it can
// be built in memory or written out as the source of a library.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/kernel.h"
#include "runtime/scan.h"

namespace graph_tune::runtime {

// The numbers into a kernel's `bases`. The inputs start at kFirstPortBase; the outputs follow them, and then
// the constants.
constexpr uint32_t kScratchBase = 0;
constexpr uint32_t kArenaBase = 1;
constexpr uint32_t kFirstPortBase = 2;

struct Call {
  uint32_t kernel;
  uint32_t first_argument;
};

// Phase p has the tasks phase_starts[p] to phase_starts[p + 1], which are independent of each other. Task t
// has the calls task_starts[t] to task_starts[t + 1], which run in order.
struct Program {
  const Kernel* kernels;
  const uint32_t* phase_starts;
  const uint32_t* task_starts;
  const Call* calls;
  const int64_t* arguments;
  uint32_t phases;
  uint32_t inputs;
  uint32_t outputs;
  uint32_t constants;
  size_t arena_bytes;
  size_t scratch_bytes;
  bool keeps_denormals;  // since the model has one as a guard against zero
  // An inexact algorithm spreads the error of a huge input, or a NaN, over a whole tile. When one of the
  // `scans` finds such a value, the run starts again, and phase p gives way to phase detours[p], which is p
  // itself or one from `phases` on.
  const uint32_t* detours;
  const Scan* scans;  // in the order of their phases
  uint32_t scan_count;
};

}  // namespace graph_tune::runtime
