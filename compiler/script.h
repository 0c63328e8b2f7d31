// Writes the instructions of runtime/script.h. A script is basic blocks of steps, with control flow between
// them. A basic block computes its extents only when one of its symbols has changed. It is cut into segments
// by the symbols that its calls depend on, and binds only the segments of the changed ones. So the next token
// of a decoder binds its attention again, but not its matmuls.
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

  // The parts of a basic block. Its requirements come first.
  void require(const Condition& condition, std::string message);
  // The calls are made if all `conditions` hold. `kernels` has the program's number for each of the step's.
  void add_calls(const Task& task, std::span<const Condition> conditions, std::span<const uint32_t> kernels,
                 const OriginOf& origin_of);
  void end_task() { calls_.push_back({.kind = Kind::kEndTask}); }
  void end_phase(size_t number);
  // Asks for the largest of the sizes, with kReserve, kExtend or kScratch.
  void reserve(Kind kind, uint32_t block, std::span<const Extent> sizes);
  void add_output(int port, const ValueType& type);
  void end_basic_block();

  // Between basic blocks. A kBind reads from `base`.
  void follow(const op::Control& control, uint32_t base);
  void swap_blocks(uint32_t a, uint32_t b) {
    out_.script.push_back({.kind = Kind::kSwap, .a = a, .value = b});
  }

 private:
  using Instructions = std::vector<runtime::Instruction>;
  using SymbolBits = uint64_t;  // by their place in symbols_read_; beyond 64, they share bits
  struct Value {
    uint32_t number = 0;
    bool follows_counter = false;
    SymbolBits symbols = 0;
  };
  using Registers = std::unordered_map<uint64_t, Value>;  // by the fingerprint of what each holds
  struct Segment {
    SymbolBits symbols = 0;
    Instructions calls;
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
  uint32_t register_of(const Extent& extent);
  void add_argument(const Extent& extent, int64_t more);
  void flush_arithmetic();
  // Writes `body` so that it runs only if `is_bound` is 0, or one of those symbols differs from its copy.
  void if_changed(uint32_t is_bound, SymbolBits symbols,
                  std::span<const std::pair<uint32_t, uint32_t>> copies, const std::function<void()>& body);

  Program& out_;
  std::vector<Region> regions_;

  // Of the basic block that is being written.
  Instructions arithmetic_;  // that depends on no loop of a task
  std::vector<Segment> segments_;
  Instructions calls_;  // these two are of the current phase
  SymbolBits symbols_of_calls_ = 0;
  Instructions memory_;
  Registers known_;
  Registers known_in_loop_;
  std::vector<uint32_t> symbols_read_;
};

}  // namespace graph_tune
