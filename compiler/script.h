// Writes tasks as the instructions of runtime/bind.h, and runs those.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "plan/step_code.h"
#include "runtime/bind.h"

namespace graph_tune {

// Scripts may be joined end to end.
using Script = std::vector<runtime::Instruction>;

// Where a pointer's space starts.
using OriginOf = std::function<runtime::Reference(const Pointer&)>;

// Appends the task's calls, but not its end. `kernels` has the program's number for each of the step's.
void append_calls(const Task& task, std::span<const uint32_t> kernels, const OriginOf& origin_of,
                  Script& script);
void end_task(Script& script);

// The arrays of a runtime::Program.
struct BoundCalls {
  std::vector<uint32_t> task_starts;
  std::vector<runtime::Call> calls;
  std::vector<int64_t> arguments;
};

BoundCalls bind_calls(const Script& script, std::span<const int64_t> dimensions);

}  // namespace graph_tune
