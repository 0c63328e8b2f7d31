#include "runtime/context.h"

#include "runtime/cpu.h"

namespace graph_tune::runtime {

Context::Context(const Program& program, ThreadPool& pool)
    : program_(program),
      pool_(pool),
      bases_stride_(round_up(size_t{kFirstPortBase} + program.inputs + program.outputs + program.constants,
                             2 * kCacheLine / sizeof(char*))) {
  // A page between two threads' memory keeps one's hardware prefetch out of the other's.
  constexpr size_t kPage = 4096;
  const size_t arena = round_up(program.arena_bytes, kPage) + kPage;
  const size_t scratch = round_up(program.scratch_bytes, kPage) + kPage;
  ready_ = arena_.allocate(arena + scratch * pool.threads()) &&
           bases_.allocate(bases_stride_ * sizeof(char*) * pool.threads());
  if (!ready_) return;
  set_base(kArenaBase, arena_.data());
  for (int thread = 0; thread < pool.threads(); ++thread) {
    bases_of(thread)[kScratchBase] = arena_.data() + arena + scratch * thread;
  }
}

void Context::set_base(uint32_t base, const void* data) {
  for (int thread = 0; thread < pool_.threads(); ++thread) {
    char*& entry = bases_of(thread)[base];
    // Even an equal store would take the line from its thread.
    if (entry != data) entry = static_cast<char*>(const_cast<void*>(data));
  }
}

void Context::set_constant(uint32_t index, const void* data) {
  set_base(kFirstPortBase + program_.inputs + program_.outputs + index, data);
}

void Context::before_detours(void (*prepare)(void*), void* data) {
  prepare_ = prepare;
  prepare_data_ = data;
}

void Context::run_task(void* context, uint32_t task, int thread) {
  auto& self = *static_cast<Context*>(context);
  const Program& program = self.program_;
  const DenormalMode mode(!program.keeps_denormals);
  char* const* bases = self.bases_of(thread);
  const Call* end = program.calls + program.task_starts[task + 1];
  for (const Call* call = program.calls + program.task_starts[task]; call < end; ++call) {
    const int32_t status = program.kernels[call->kernel](bases, program.arguments + call->first_argument);
    if (status != 0) self.status_.store(status, std::memory_order_relaxed);
  }
}

int32_t Context::run(const void* const* inputs, void* const* outputs, int64_t* phase_ns) {
  for (uint32_t i = 0; i < program_.inputs; ++i) set_base(kFirstPortBase + i, inputs[i]);
  for (uint32_t i = 0; i < program_.outputs; ++i) set_base(kFirstPortBase + program_.inputs + i, outputs[i]);

  const int32_t status = run_phases(false, phase_ns);
  if (status != kNeedsDetours) return status;
  if (prepare_ != nullptr) prepare_(prepare_data_);
  return run_phases(true, phase_ns);
}

bool Context::finds_spill(const Scan& scan) {
  const char* data = bases_of(0)[scan.base] + scan.offset;
  return scan.phase == 0 ? has_outlier(data, scan.type, scan.elements, pool_)
                         : !is_finite(data, scan.type, scan.elements, pool_);
}

int32_t Context::run_phases(bool takes_detours, int64_t* phase_ns) {
  const DenormalMode mode(!program_.keeps_denormals);
  int64_t start = phase_ns == nullptr ? 0 : now_ns();
  uint32_t scan = takes_detours ? program_.scan_count : 0;
  for (uint32_t phase = 0; phase < program_.phases; ++phase) {
    for (; scan < program_.scan_count && program_.scans[scan].phase == phase; ++scan) {
      if (finds_spill(program_.scans[scan])) return kNeedsDetours;
    }
    const uint32_t* starts = program_.phase_starts + (takes_detours ? program_.detours[phase] : phase);
    pool_.run(run_task, this, starts[0], starts[1] - starts[0]);
    if (status_.load(std::memory_order_relaxed) != 0) {
      failed_phase_ = phase;
      return status_.exchange(0);
    }
    if (phase_ns != nullptr) {
      const int64_t end = now_ns();
      phase_ns[phase] = end - start;
      start = end;
    }
  }
  return 0;
}

}  // namespace graph_tune::runtime
