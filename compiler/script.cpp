#include "compiler/script.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "graph_tune/error.h"

namespace graph_tune {

namespace {

using runtime::Instruction;

class ScriptWriter {
 public:
  ScriptWriter(std::span<const uint32_t> kernels, const OriginOf& origin_of, Script& script)
      : kernels_(kernels), origin_of_(origin_of), script_(script) {}

  void operator()(const KernelCall& call) {
    script_.push_back({.kind = Instruction::kCall, .value = kernels_[call.kernel]});
    for (const auto& argument : call.arguments) {
      if (const auto* pointer = std::get_if<Pointer>(&argument)) {
        const runtime::Reference origin = origin_of_(*pointer);
        add_argument(origin.base, 0);
        add_argument(pointer->bytes, origin.bytes);
      } else {
        add_argument(std::get<Extent>(argument), 0);
      }
    }
  }

  void operator()(const LoopStart& loop) {
    const uint16_t end = register_of(loop.range.end);
    const uint16_t counter = define({.kind = Instruction::kSet, .a = register_of(loop.range.begin)});
    loops_.push_back({script_.size(), registers_});
    registers_[loop.counter.fingerprint()] = counter;
    script_.push_back({.kind = Instruction::kJumpUnlessLess, .a = counter, .b = end});
  }

  void operator()(const LoopEnd& /*end*/) {
    const size_t test = loops_.back().test;
    const uint16_t counter = script_[test].a;
    script_.push_back({.kind = Instruction::kSet, .to = counter, .a = counter, .value = 1});
    const auto length = static_cast<int64_t>(script_.size() - test);
    script_.push_back({.kind = Instruction::kJumpUnlessLess, .value = -length - 1});
    script_[test].value = length;
    // What the body computed is stale now, or was never computed.
    registers_ = std::move(loops_.back().registers);
    loops_.pop_back();
  }

 private:
  using Registers = std::unordered_map<uint64_t, uint16_t>;  // by the fingerprint of what each holds

  struct OpenLoop {
    size_t test;
    Registers registers;
  };

  void add_argument(const Extent& extent, int64_t more) {
    if (extent.is_fixed())
      return script_.push_back({.kind = Instruction::kArgument, .value = extent.fixed() + more});
    script_.push_back({.kind = Instruction::kArgument, .a = register_of(extent), .value = more});
  }

  uint16_t define(Instruction instruction) {
    if (last_register_ == std::numeric_limits<uint16_t>::max())
      throw UnsupportedError("a step has too many extents that vary");
    instruction.to = ++last_register_;
    script_.push_back(instruction);
    return instruction.to;
  }

  uint16_t register_of(const Extent& extent) {
    if (const auto found = registers_.find(extent.fingerprint()); found != registers_.end())
      return found->second;
    const Extent::Node* node = extent.node();
    const Instruction instruction =
        node == nullptr     ? Instruction{.kind = Instruction::kSet, .value = extent.fixed()}
        : node->is_variable ? Instruction{.kind = Instruction::kDimension, .value = node->variable}
                            : Instruction{.kind = Instruction::kCompute,
                                          .operation = node->operation,
                                          .a = register_of(node->a),
                                          .b = register_of(node->b)};
    return registers_[extent.fingerprint()] = define(instruction);
  }

  std::span<const uint32_t> kernels_;
  const OriginOf& origin_of_;
  Script& script_;
  Registers registers_;
  uint16_t last_register_ = 0;
  std::vector<OpenLoop> loops_;
};

}  // namespace

void append_calls(const Task& task, std::span<const uint32_t> kernels, const OriginOf& origin_of,
                  Script& script) {
  ScriptWriter writer(kernels, origin_of, script);
  for (const auto& item : task.items) std::visit(writer, item);
}

void end_task(Script& script) { script.push_back({.kind = Instruction::kEndTask}); }

BoundCalls bind_calls(const Script& script, std::span<const int64_t> dimensions) {
  std::vector<int64_t> registers(script.empty() ? 1 : std::ranges::max(script, {}, &Instruction::to).to + 1);
  runtime::Binding sizes;
  runtime::bind(script.data(), script.size(), dimensions.data(), registers.data(), sizes);
  if (sizes.argument_count > std::numeric_limits<uint32_t>::max())
    throw UnsupportedError("the network has too many calls");
  BoundCalls bound{std::vector<uint32_t>(sizes.task_count + 1), std::vector<runtime::Call>(sizes.call_count),
                   std::vector<int64_t>(sizes.argument_count)};
  runtime::Binding arrays{bound.task_starts.data() + 1, bound.calls.data(), bound.arguments.data()};
  runtime::bind(script.data(), script.size(), dimensions.data(), registers.data(), arrays);
  return bound;
}

}  // namespace graph_tune
