#include "runtime/bind.h"

namespace graph_tune::runtime {

void bind(const Instruction* script, size_t length, const int64_t* dimensions, int64_t* registers,
          Binding& out) {
  const bool writes = out.task_ends != nullptr;
  registers[0] = 0;
  for (const Instruction* next = script; next < script + length;) {
    const auto [kind, operation, to, a, b, value] = *next++;
    switch (kind) {
      case Instruction::kSet:
        registers[to] = registers[a] + value;
        break;
      case Instruction::kDimension:
        registers[to] = dimensions[value];
        break;
      case Instruction::kCompute:
        registers[to] = apply(operation, registers[a], registers[b]);
        break;
      case Instruction::kJumpUnlessLess:
        if (registers[a] >= registers[b]) next += value;
        break;
      case Instruction::kCall:
        if (writes)
          out.calls[out.call_count] = {static_cast<uint32_t>(value),
                                       static_cast<uint32_t>(out.argument_count)};
        ++out.call_count;
        break;
      case Instruction::kArgument:
        if (writes) out.arguments[out.argument_count] = registers[a] + value;
        ++out.argument_count;
        break;
      case Instruction::kEndTask:
        if (writes) out.task_ends[out.task_count] = static_cast<uint32_t>(out.call_count);
        ++out.task_count;
        break;
    }
  }
}

}  // namespace graph_tune::runtime
