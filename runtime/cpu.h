// What the runtime needs from the processor and the clock.
#pragma once

#include <cstdint>
#include <ctime>

namespace graph_tune::runtime {

#if defined(__x86_64__)
constexpr uint64_t kFlushDenormalBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero
inline uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
inline void relax() { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushDenormalBits = 1 << 24;  // FPCR's FZ
inline uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
inline void relax() { asm volatile("isb"); }
#else
#error "graph_tune runs on x86-64 and AArch64"
#endif

// Arithmetic on a denormal can take a hundred times as long, unless they are flushed to zero. Restores the
// thread's mode when it ends.
class DenormalMode {
 public:
  explicit DenormalMode(bool flush)
      : wanted_(flush ? saved_ | kFlushDenormalBits : saved_ & ~kFlushDenormalBits) {
    if (wanted_ != saved_) set_float_mode(wanted_);
  }
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;
  ~DenormalMode() {
    if (wanted_ != saved_) set_float_mode(saved_);
  }

 private:
  uint64_t saved_ = float_mode();
  uint64_t wanted_;
};

inline int64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
}

}  // namespace graph_tune::runtime
