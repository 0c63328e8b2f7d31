#include "compiler/assembly.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_map>

#include "algorithms/algorithms.h"
#include "compiler/denormals.h"
#include "compiler/memory_plan.h"
#include "compiler/script.h"
#include "graph/symbols.h"

namespace graph_tune {
namespace {

using runtime::Instruction;

// A step under one of its schedules.
struct LoweredStep {
  const Step* step = nullptr;
  std::vector<Condition> conditions;  // under which it runs
  std::vector<Task> tasks;
  Extent scratch_bytes;
  std::vector<Kernel> code;
  std::vector<uint32_t> kernels;  // their numbers
  std::vector<int64_t> packings;  // their bases
};

using Phase = std::vector<LoweredStep>;

// Lowers the steps, and numbers their kernels and constants.
class Lowerer {
 public:
  Lowerer(const Plan& plan, const MemoryPlan& memory, Assembly& out)
      : plan_(plan), memory_(memory), out_(out) {}

  std::vector<Phase> lower_phases() {
    const std::vector<int>& first_steps = out_.program.first_steps;
    std::vector<Phase> phases(first_steps.size() - 1);
    for (size_t phase = 0; phase < phases.size(); ++phase)
      phases[phase] =
          lower_phase({&plan_.steps[first_steps[phase]], plan_.steps.data() + first_steps[phase + 1]});
    for (Phase& phase : phases) number_kernels(phase);
    return phases;
  }

  runtime::Reference origin_of(const LoweredStep& lowered, const Pointer& pointer) {
    if (pointer.space == Pointer::Space::kScratch) return {runtime::kScratchBase};
    if (pointer.space == Pointer::Space::kPacked) return {lowered.packings[pointer.index]};
    return origin_of(pointer.space == Pointer::Space::kResult ? lowered.step->result.buffer
                                                              : lowered.step->operands[pointer.index].buffer);
  }

  runtime::Reference origin_of(int index) {
    const Buffer& buffer = plan_.buffers[index];
    if (buffer.kind == Buffer::Kind::kInput) return {runtime::kFirstPortBase + buffer.port};
    if (buffer.kind == Buffer::Kind::kOutput) return {out_.program.sizes.output_base(buffer.port)};
    if (buffer.kind == Buffer::Kind::kConstant) {
      const auto [entry, is_new] = unpacked_bases_.try_emplace(index);
      if (is_new) entry->second = base_of(unpacked(buffer.value));
      return {entry->second};
    }
    const int block = memory_.block_of[index];
    return {block == MemoryPlan::kNoBlock ? runtime::kArenaBase : out_.program.sizes.block_base(block),
            static_cast<int64_t>(memory_.arena.offsets[index])};
  }

 private:
  Phase lower_phase(std::span<const Step> steps) {
    // Each thread gets the same strip of every step. The threads meet anyway, so a step too small to be worth
    // splitting alone is split too: one thread would fetch the others' strips, and share cache lines with
    // them.
    int splits = 1;
    for (const Step& step : steps)
      splits = std::max(splits, step.sizes.size() > 1 ? 1 : step.schedule.pixel_splits);
    std::vector<LoweredStep> all;
    for (const Step& step : steps) {
      const std::vector<SizedSchedule> sizes =
          step.sizes.empty() ? std::vector<SizedSchedule>{{0, step.schedule}} : step.sizes;
      for (size_t i = 0; i < sizes.size(); ++i) {
        Schedule schedule = sizes[i].schedule;
        if (steps.size() > 1) schedule.pixel_splits = std::max(schedule.pixel_splits, splits);
        std::vector<Condition>& conditions = all.emplace_back(lower(step, schedule)).conditions;
        if (i > 0) conditions.push_back(size_of(step.workload) >= sizes[i].least);
        if (i + 1 < sizes.size()) conditions.push_back(size_of(step.workload) < sizes[i + 1].least);
      }
    }
    return all;
  }

  void number_kernels(Phase& phase) {
    out_.step_kernels.resize(plan_.steps.size());
    for (LoweredStep& lowered : phase) {
      for (const Kernel& kernel : lowered.code) {
        const auto [entry, is_new] = kernel_numbers_.emplace(kernel.symbol, out_.kernels.size());
        if (is_new) out_.kernels.push_back(kernel);
        lowered.kernels.push_back(entry->second);
        out_.step_kernels[lowered.step - plan_.steps.data()].push_back(entry->second);
      }
    }
  }

  LoweredStep lower(const Step& step, const Schedule& schedule) {
    std::vector<Placement> placements;
    for (const Location& operand : step.operands) placements.push_back(operand.placement);
    StepCode code =
        lower_step(step.workload, schedule, out_.target, placements, step.result.placement, step.stores);
    LoweredStep lowered{.step = &step,
                        .conditions = {step.workload.stages.back().extents().product() > 0},
                        .tasks = std::move(code.tasks),
                        .scratch_bytes = code.scratch_bytes,
                        .code = std::move(code.kernels)};
    const std::string computation = code.packings.empty() ? "" : computation_key(step.workload);
    for (Packing& packing : code.packings) {
      const int i = packing.operand;
      const Tensor operand =
          i < 0 ? Tensor()
                : plan_.buffers[step.operands[i].buffer].value.reshaped(step.workload.operands[i].type.shape);
      std::string identity =
          fmt::format("{} {} {} {} {}", computation, packing.bytes, packing.key, i, fmt::ptr(operand.data()));
      lowered.packings.push_back(base_of({std::move(packing), operand, std::move(identity)}));
    }
    for (const Task& task : lowered.tasks) number_unpacked(lowered, task);
    return lowered;
  }

  void number_unpacked(const LoweredStep& lowered, const Task& task) {
    for (const auto& item : task.items) {
      const auto* call = std::get_if<KernelCall>(&item);
      for (size_t i = 0; call != nullptr && i < call->arguments.size(); ++i) {
        if (const auto* pointer = std::get_if<Pointer>(&call->arguments[i])) origin_of(lowered, *pointer);
      }
    }
  }

  static Constant unpacked(const Tensor& value) {
    const size_t bytes = value.type().bytes();
    const auto copy = [bytes](const Tensor& own, std::byte* packed) {
      std::memcpy(packed, own.data(), bytes);
    };
    return {{.bytes = bytes, .fill = copy, .is_verbatim = true},
            value,
            fmt::format("{} {}", bytes, fmt::ptr(value.data()))};
  }

  // Steps that need the same bytes share them, so the weights of a recurrent layer stay in the cache.
  int64_t base_of(Constant constant) {
    const auto [entry, is_new] = constant_numbers_.emplace(constant.identity, out_.constants.size());
    if (is_new) out_.constants.push_back(std::move(constant));
    return out_.program.sizes.constant_base(entry->second);
  }

  const Plan& plan_;
  const MemoryPlan& memory_;
  Assembly& out_;
  std::unordered_map<std::string, uint32_t> kernel_numbers_;
  std::unordered_map<std::string, uint32_t> constant_numbers_;  // by identity
  std::unordered_map<int, int64_t> unpacked_bases_;             // by buffer
};

// The KV caches that go straight from an input to an output, and that no other step reads.
std::map<size_t, size_t> extended_inputs(const Plan& plan) {
  std::vector<int> readers(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const Location& operand : step.operands) ++readers[operand.buffer];
  }
  std::map<size_t, size_t> inputs;
  for (const Step& step : plan.steps) {
    const Stage& stage = step.workload.stages[0];
    if (!std::holds_alternative<op::Append>(stage.op)) continue;
    const int past = step.operands[stage.inputs[0]].buffer;
    const Buffer& present = plan.buffers[step.result.buffer];
    if (plan.buffers[past].kind == Buffer::Kind::kInput && readers[past] == 1 &&
        present.kind == Buffer::Kind::kOutput)
      inputs[present.port] = plan.buffers[past].port;
  }
  return inputs;
}

// Writes the phases and the controls as a script.
class Assembler {
 public:
  Assembler(const Plan& plan, const Target& target)
      : plan_(plan), out_{target, {.first_steps = group_into_phases(plan)}} {
    runtime::ProgramSizes& sizes = out_.program.sizes;
    sizes.inputs = static_cast<uint32_t>(plan.inputs.size());
    sizes.outputs = static_cast<uint32_t>(plan.outputs.size());
    sizes.blocks = memory_.blocks;
    sizes.arena_bytes = memory_.arena.bytes;
    sizes.keeps_denormals = has_denormal_guard(plan);
  }

  Assembly assemble() && {
    phases_ = lowerer_.lower_phases();
    std::vector<std::set<int>> next_turns;  // the variables that each open region changes at its end
    for (const auto& [before, control] : plan_.controls) {
      if (control.kind == op::Control::Kind::kRequire) {
        writer_.require(control.condition, control.message);
        continue;
      }
      for (int step = out_.program.first_steps[written_]; step < before; ++step) {
        const Buffer& buffer = plan_.buffers[plan_.steps[step].result.buffer];
        if (buffer.kind == Buffer::Kind::kNextTurn)
          next_turns.back().insert(memory_.variables.at(buffer.port));
      }
      write_basic_block(before);
      writer_.end_basic_block();
      if (control.opens_region()) next_turns.emplace_back();
      if (control.kind == op::Control::Kind::kEnd) {
        for (const int block : next_turns.back()) writer_.swap_blocks(block, block + 1);
        next_turns.pop_back();
      }
      const bool reads = control.kind == op::Control::Kind::kBind;
      writer_.follow(control,
                     reads ? out_.program.sizes.block_base(memory_.variables.at(control.variable)) : 0);
    }
    write_basic_block(static_cast<int>(plan_.steps.size()));
    for (int port = 0; port < std::ssize(plan_.outputs); ++port) add_output(port);
    writer_.end_basic_block();

    describe(out_.program);
    return std::move(out_);
  }

 private:
  void describe(Program& program) const {
    program.sizes.instructions = static_cast<uint32_t>(program.script.size());
    program.sizes.constants = static_cast<uint32_t>(out_.constants.size());
    for (const auto& [name, type] : plan_.inputs) program.inputs.push_back({name, open_type(type)});
    for (const auto& [name, type] : plan_.outputs) program.outputs.push_back({name, open_type(type)});
    for (const Step& step : plan_.steps) {
      program.step_names.push_back(step.name);
      program.step_bytes.push_back(static_cast<int64_t>(step.workload.type().bytes()));
    }
    program.live_bytes = memory_.arena.live_bytes;
    program.extended_inputs = extended_inputs(plan_);
  }

  void write_basic_block(int end_step) {
    const size_t first = written_;
    std::vector<Extent> scratch;
    for (; out_.program.first_steps[written_] < end_step; ++written_) write_phase(phases_[written_], scratch);
    if (first == written_) return;
    writer_.reserve(Instruction::kScratch, 0, scratch);
    find_memory(static_cast<int>(first), end_step);
  }

  void write_phase(const Phase& steps, std::vector<Extent>& scratch) {
    // By their position within their step, from 0 to 1.
    std::map<double, std::vector<std::pair<const LoweredStep*, const Task*>>> tasks;
    for (const LoweredStep& step : steps) {
      scratch.push_back(step.scratch_bytes);
      for (size_t i = 0; i < step.tasks.size(); ++i)
        tasks[static_cast<double>(i) / static_cast<double>(step.tasks.size())].emplace_back(&step,
                                                                                            &step.tasks[i]);
    }
    for (const auto& [position, parts] : tasks) {
      for (const auto& [step, task] : parts) {
        writer_.add_calls(*task, step->conditions, step->kernels,
                          [&](const Pointer& pointer) { return lowerer_.origin_of(*step, pointer); });
      }
      writer_.end_task();
    }
    writer_.end_phase(written_);
  }

  // For the results of the steps from that phase on.
  void find_memory(int first_phase, int end_step) {
    std::map<int, std::vector<Extent>> sizes;  // by block
    std::set<int> kept;
    for (int step = out_.program.first_steps[first_phase]; step < end_step; ++step) {
      const int index = plan_.steps[step].result.buffer;
      const Buffer& buffer = plan_.buffers[index];
      if (buffer.kind == Buffer::Kind::kOutput) add_output(buffer.port);
      const int block = memory_.block_of[index];
      if (block == MemoryPlan::kNoBlock) continue;
      sizes[block].push_back(buffer.bytes + static_cast<int64_t>(memory_.arena.offsets[index]));
      if (buffer.kind == Buffer::Kind::kVariable) kept.insert(block);
    }
    for (size_t i = 0; i < memory_.lifetimes.size(); ++i) {
      if (memory_.lifetimes[i].first < first_phase && memory_.lifetimes[i].last >= first_phase)
        kept.insert(memory_.block_of[i]);
    }
    for (const auto& [block, bytes] : sizes)
      writer_.reserve(kept.contains(block) ? Instruction::kExtend : Instruction::kReserve, block, bytes);
  }

  void add_output(int port) {
    if (outputs_.insert(port).second) writer_.add_output(port, plan_.outputs[port].type);
  }

  const Plan& plan_;
  Assembly out_;
  MemoryPlan memory_ = plan_memory(plan_, out_.program.first_steps);
  Lowerer lowerer_{plan_, memory_, out_};
  ScriptWriter writer_{plan_.inputs, out_.program};
  std::vector<Phase> phases_;
  size_t written_ = 0;     // phases
  std::set<int> outputs_;  // that have their memory
};

}  // namespace

Assembly assemble(const Plan& plan, const Target& target) { return Assembler(plan, target).assemble(); }

}  // namespace graph_tune
