// A script is a small program over integer registers. It turns the extents of a run's inputs into the calls
// of kernels, finds memory for their buffers, runs them, and takes the branches and loops in between.
#pragma once

#include <cstdint>

namespace graph_tune::runtime {

enum class Arithmetic : uint8_t { kAdd, kMultiply, kDivide, kMin, kMax };

// False on an overflow. Division rounds down, and gives 0 for a divisor of 0, as an empty tensor may have.
constexpr bool apply(Arithmetic operation, int64_t a, int64_t b, int64_t& result) {
  switch (operation) {
    case Arithmetic::kAdd:
      return !__builtin_add_overflow(a, b, &result);
    case Arithmetic::kMultiply:
      return !__builtin_mul_overflow(a, b, &result);
    case Arithmetic::kDivide:
      if (b == 0 || b == -1) return !__builtin_mul_overflow(a, b, &result);
      result = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
      return true;
    case Arithmetic::kMin:
      result = a < b ? a : b;
      return true;
    case Arithmetic::kMax:
      break;
  }
  result = a > b ? a : b;
  return true;
}

// No tensor has more elements, so an integer that is read as an extent is clamped just beyond this.
constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;

// Registers start at 0, and keep their values from run to run.
constexpr uint32_t kZeroRegister = 0;
constexpr uint32_t kRunRegister = 1;  // holds Request::number

// `to` and `a` number registers. A jump moves on by `value` instructions.
struct Instruction {
  enum Kind : uint8_t {
    kAdd,  // as Arithmetic has these five: to = a + registers[value]
    kMultiply,
    kDivide,
    kMin,
    kMax,
    kSet,             // to = a + value
    kExtent,          // to = axis `value` of input number `a`
    kRead,            // to = int64 number `value` at base number `a`
    kJumpUnlessLess,  // unless a < to
    kJumpIfEqual,
    kRequire,  // fails the run with requirement number `value`, if a is negative
    kPoll,     // fails the run if it is cancelled

    // A segment's phases are bound once, and run for as long as the registers behind them keep their values.
    kBind,      // forgets those of segment `value`; the next four add to it
    kCall,      // starts a call of kernel number `value`
    kArgument,  // gives that call the argument a + value
    kEndTask,   // its calls run in order
    kEndPhase,  // its tasks are independent; `value` is its number
    kRun,       // runs segment `value`

    kReserve,  // block number `value` gets room for a bytes
    kExtend,   // likewise, and keeps what it holds
    kScratch,  // likewise for each thread's own memory
    kSwap,     // exchanges the blocks `a` and `value`
    kOutput,   // output number `value` gets `to` bytes; its shape is in the registers from `a` on
  };

  Kind kind : 8;
  uint32_t to : 24;
  uint32_t a;
  int64_t value;
};
constexpr uint32_t kMaxRegisters = 1 << 24;

}  // namespace graph_tune::runtime
