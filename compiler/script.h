// Writes the instructions of runtime/script.h. A script is segments, with control flow between them. A
// segment computes its extents and binds its calls only when one of its symbols has changed.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/program.h"
#include "plan/plan.h"
#include "plan/step_code.h"
#include "runtime/program.h"

namespace graph_tune {

// Where a pointer's space starts.
using OriginOf = std::function<runtime::Reference(const Pointer&)>;

class ScriptWriter {
 public:
  using Kind = runtime::Instruction::Kind;

  // Writes into the program. Begins by setting the open dimensions from the inputs' shapes, which it checks.
  ScriptWriter(std::span<const PortType> inputs, Program& out);

  // The parts of a segment. Its requirements come first.
  void require(const Condition& condition, std::string message);
  // The calls are made if all `conditions` hold. `kernels` has the program's number for each of the step's.
  void add_calls(const Task& task, std::span<const Condition> conditions, std::span<const uint32_t> kernels,
                 const OriginOf& origin_of);
  void end_task() { calls_.push_back({.kind = Kind::kEndTask}); }
  void end_phase(size_t number) {
    calls_.push_back({.kind = Kind::kEndPhase, .value = static_cast<int64_t>(number)});
  }
  // Asks for the largest of the sizes, with kReserve, kExtend or kScratch.
  void reserve(Kind kind, uint32_t block, std::span<const Extent> sizes);
  void add_output(int port, const ValueType& type);
  void end_segment();

  // Between segments. A kBind reads from `base`.
  void follow(const op::Control& control, uint32_t base);
  void swap_blocks(uint32_t a, uint32_t b) {
    out_.script.push_back({.kind = Kind::kSwap, .a = a, .value = b});
  }

 private:
  using Instructions = std::vector<runtime::Instruction>;
  using Registers = std::unordered_map<uint64_t, uint32_t>;  // by the fingerprint of what each holds
  struct Value {
    uint32_t number;
    bool follows_counter;
  };
  struct Region {
    size_t start;
    size_t test;
    bool repeats;
  };

  void take_extent(const PortType& input, uint32_t port, int axis);
  uint32_t new_register();
  uint32_t define(Instructions& where, runtime::Instruction instruction);
  uint32_t register_of(const Symbol& symbol);
  Value value_of(const Extent& extent);
  uint32_t register_of(const Extent& extent) { return value_of(extent).number; }
  void add_argument(const Extent& extent, int64_t more);
  void flush_arithmetic();

  Program& out_;
  std::map<int, uint32_t> symbols_ = {{Symbol::kRunNumber, runtime::kRunRegister}};
  std::vector<Region> regions_;

  // Of the segment that is being written.
  Instructions arithmetic_;  // that depends on no loop of a task
  Instructions calls_;
  Instructions memory_;
  Registers known_;
  Registers known_in_loop_;
  std::vector<uint32_t> symbols_read_;
};

}  // namespace graph_tune
