// Turns the values of a network's open dimensions into the arguments of its kernels. A script is a small
// program over integer registers. Running it writes the tasks, calls and arguments of a Program.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/program.h"

namespace graph_tune::runtime {

enum class Arithmetic : uint8_t { kAdd, kMultiply, kDivide, kMin, kMax };

// Division truncates, and gives 0 for a divisor of 0, as an empty tensor may have.
constexpr int64_t apply(Arithmetic operation, int64_t a, int64_t b) {
  switch (operation) {
    case Arithmetic::kAdd:
      return a + b;
    case Arithmetic::kMultiply:
      return a * b;
    case Arithmetic::kDivide:
      return b == 0 ? 0 : a / b;
    case Arithmetic::kMin:
      return a < b ? a : b;
    case Arithmetic::kMax:
      break;
  }
  return a > b ? a : b;
}

// `to`, `a` and `b` number registers, of which 0 always holds 0.
struct Instruction {
  enum Kind : uint8_t {
    kSet,             // to = a + value
    kDimension,       // to = dimensions[value]
    kCompute,         // to = operation(a, b)
    kJumpUnlessLess,  // moves on by `value` instructions, unless a < b
    kCall,            // starts a call of kernel number `value`
    kArgument,        // gives that call the argument a + value
    kEndTask,
  };

  Kind kind;
  Arithmetic operation;
  uint16_t to;
  uint16_t a;
  uint16_t b;
  int64_t value;
};

// Where a script writes, and how much it has. With null arrays it only counts.
struct Binding {
  uint32_t* task_ends = nullptr;  // in calls
  Call* calls = nullptr;
  int64_t* arguments = nullptr;
  size_t task_count = 0;
  size_t call_count = 0;
  size_t argument_count = 0;
};

// `registers` has room for all that the script names. Allocates nothing.
void bind(const Instruction* script, size_t length, const int64_t* dimensions, int64_t* registers,
          Binding& out);

}  // namespace graph_tune::runtime
