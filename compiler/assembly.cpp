#include "compiler/assembly.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <set>
#include <unordered_map>

#include "algorithms/algorithms.h"
#include "compiler/guards.h"
#include "graph_tune/error.h"

namespace graph_tune {
namespace {

// Steps that only move data share a phase while none reads a buffer that another writes. The fields of one
// concat may write the same buffer, since a store never touches a neighbour's lanes.
std::vector<int> group_into_phases(const Plan& plan) {
  std::vector<int> first_steps;
  std::set<int> read;
  std::set<int> written;
  const Step* previous = nullptr;
  for (const Step& step : plan.steps) {
    const bool joins = previous != nullptr && previous->kind != Step::Kind::kKernel &&
                       step.kind != Step::Kind::kKernel && !read.contains(step.result.buffer) &&
                       std::ranges::none_of(step.operands, [&](const Location& operand) {
                         return written.contains(operand.buffer);
                       });
    if (!joins) {
      first_steps.push_back(static_cast<int>(&step - plan.steps.data()));
      read.clear();
      written.clear();
    }
    for (const Location& operand : step.operands) read.insert(operand.buffer);
    written.insert(step.result.buffer);
    previous = &step;
  }
  first_steps.push_back(static_cast<int>(plan.steps.size()));
  return first_steps;
}

std::vector<Lifetime> lifetimes_of(const Plan& plan, const std::vector<int>& first_steps) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  for (int phase = 0; phase + 1 < first_steps.size(); ++phase) {
    const auto use = [&](const Location& location) {
      const Buffer& buffer = plan.buffers[location.buffer];
      if (buffer.kind != Buffer::Kind::kArena) return;
      Lifetime& lifetime = lifetimes[location.buffer];
      lifetime = {buffer.bytes, lifetime.last < 0 ? phase : lifetime.first, phase};
    };
    for (int step = first_steps[phase]; step < first_steps[phase + 1]; ++step) {
      std::ranges::for_each(plan.steps[step].operands, use);
      use(plan.steps[step].result);
    }
  }
  return lifetimes;
}

uint32_t narrow(size_t count) {
  if (count > std::numeric_limits<uint32_t>::max()) throw UnsupportedError("the network has too many calls");
  return static_cast<uint32_t>(count);
}

class Assembler {
 public:
  Assembler(const Plan& plan, const Target& target) : plan_(plan), target_(target) {}

  Assembly assemble() && {
    out_.target = target_;
    out_.inputs = narrow(plan_.inputs.size());
    out_.outputs = narrow(plan_.outputs.size());
    out_.first_steps = group_into_phases(plan_);
    out_.arena = plan_arena(lifetimes_of(plan_, out_.first_steps));
    out_.phase_starts = {0};
    for (size_t phase = 0; phase + 1 < out_.first_steps.size(); ++phase) {
      out_.detours.push_back(narrow(phase));
      add_phase({&plan_.steps[out_.first_steps[phase]], plan_.steps.data() + out_.first_steps[phase + 1]});
    }
    out_.usual_kernels = out_.kernels.size();
    out_.usual_constants = out_.constants.size();
    add_detours();
    static_cast<BoundCalls&>(out_) = bind_calls(script_, {});
    out_.keeps_denormals = has_denormal_guard(plan_);
    return std::move(out_);
  }

 private:
  struct PlacedTask {
    double position = 0;  // within its step, from 0 to 1
    Script calls;
  };

  // A kernel is alone in its phase.
  void add_detours() {
    for (size_t phase = 0; phase < out_.detours.size(); ++phase) {
      if (!plan_.steps[out_.first_steps[phase]].detour) continue;
      Step step = plan_.steps[out_.first_steps[phase]];
      step.schedule = step.detour.value();
      out_.detours[phase] = narrow(out_.phase_starts.size() - 1);
      add_phase({&step, 1});
    }
    for (const auto& [buffer, writer, type] : suspects_of(plan_)) {
      const runtime::Reference origin = origin_of(buffer);
      const auto phase = std::ranges::upper_bound(out_.first_steps, writer) - out_.first_steps.begin();
      const size_t size = type == runtime::Scan::kFloat64 || type == runtime::Scan::kInt64 ? 8 : 4;
      out_.scans.push_back({narrow(phase), type, static_cast<uint64_t>(origin.base),
                            static_cast<uint64_t>(origin.bytes), plan_.buffers[buffer].bytes / size});
    }
  }

  void add_phase(std::span<const Step> steps) {
    std::vector<PlacedTask> tasks;
    // Each thread gets the same strip of every step. The threads meet anyway, so a step too small to be worth
    // splitting alone is split too: one thread would fetch the others' strips, and share cache lines with
    // them.

    int splits = 1;
    for (const Step& step : steps) splits = std::max(splits, step.schedule.pixel_splits);
    for (const Step& step : steps) {
      Schedule schedule = step.schedule;
      schedule.pixel_splits = splits;
      add_step(step, schedule, tasks);
    }
    std::ranges::stable_sort(tasks, {}, &PlacedTask::position);
    for (size_t i = 0; i < tasks.size(); ++i) {
      script_.insert(script_.end(), tasks[i].calls.begin(), tasks[i].calls.end());
      if (i + 1 < tasks.size() && tasks[i + 1].position == tasks[i].position) continue;
      end_task(script_);
      ++tasks_;
    }
    out_.phase_starts.push_back(narrow(tasks_));
  }

  void add_step(const Step& step, const Schedule& schedule, std::vector<PlacedTask>& tasks) {
    std::vector<Placement> placements;
    std::vector<Tensor> constants(step.operands.size());
    for (size_t i = 0; i < step.operands.size(); ++i) {
      placements.push_back(step.operands[i].placement);
      const Operand& operand = step.workload.operands[i];
      if (operand.constant)
        constants[i] = plan_.buffers[step.operands[i].buffer].value.reshaped(operand.type.shape);
    }
    StepCode code = lower_step(step.workload, schedule, target_, placements, step.result.placement);
    out_.scratch_bytes = std::max(out_.scratch_bytes, code.scratch_bytes);

    std::vector<int64_t> packings;
    const std::string computation = code.packings.empty() ? "" : computation_key(step.workload);
    for (Packing& packing : code.packings) {
      std::string identity = fmt::format("{} {} {}", computation, packing.bytes, packing.key);
      for (const Tensor& constant : constants) identity += fmt::format(" {}", fmt::ptr(constant.data()));
      packings.push_back(base_of({std::move(packing), constants, std::move(identity)}));
    }
    std::vector<uint32_t>& kernels = out_.step_kernels.emplace_back();
    for (const Kernel& kernel : code.kernels) {
      const auto [entry, is_new] = kernel_numbers_.emplace(kernel.symbol, narrow(out_.kernels.size()));
      if (is_new) out_.kernels.push_back(kernel);
      kernels.push_back(entry->second);
    }
    for (size_t i = 0; i < code.tasks.size(); ++i) {
      tasks.push_back({static_cast<double>(i) / static_cast<double>(code.tasks.size())});
      append_calls(
          code.tasks[i], kernels, [&](const Pointer& pointer) { return origin_of(step, pointer, packings); },
          tasks.back().calls);
    }
  }

  runtime::Reference origin_of(const Step& step, const Pointer& pointer,
                               const std::vector<int64_t>& packings) {
    if (pointer.space == Pointer::Space::kScratch) return {runtime::kScratchBase};
    if (pointer.space == Pointer::Space::kPacked) return {packings[pointer.index]};
    return origin_of(pointer.space == Pointer::Space::kResult ? step.result.buffer
                                                              : step.operands[pointer.index].buffer);
  }

  runtime::Reference origin_of(int index) {
    const Buffer& buffer = plan_.buffers[index];
    switch (buffer.kind) {
      case Buffer::Kind::kArena:
        return {runtime::kArenaBase, static_cast<int64_t>(out_.arena.offsets[index])};
      case Buffer::Kind::kInput:
        return {runtime::kFirstPortBase + buffer.port};
      case Buffer::Kind::kOutput:
        return {runtime::kFirstPortBase + out_.inputs + buffer.port};
      case Buffer::Kind::kConstant:
        break;
    }
    return {base_of(unpacked(buffer.value))};
  }

  static Constant unpacked(const Tensor& value) {
    const size_t bytes = value.type().bytes();
    const auto copy = [bytes](std::span<const Tensor> operands, std::byte* packed) {
      std::memcpy(packed, operands[0].data(), bytes);
    };
    return {{bytes, copy}, {value}, fmt::format("{} {}", bytes, fmt::ptr(value.data()))};
  }

  // Steps that need the same bytes share them, so the weights of a recurrent layer stay in the cache.
  int64_t base_of(Constant constant) {
    const auto [entry, is_new] = constant_numbers_.emplace(constant.identity, narrow(out_.constants.size()));
    if (is_new) out_.constants.push_back(std::move(constant));
    return int64_t{runtime::kFirstPortBase} + out_.inputs + out_.outputs + entry->second;
  }

  const Plan& plan_;
  const Target& target_;
  Assembly out_;
  Script script_;
  size_t tasks_ = 0;
  std::unordered_map<std::string, uint32_t> kernel_numbers_;
  std::unordered_map<std::string, uint32_t> constant_numbers_;  // by identity
};

}  // namespace

Assembly assemble(const Plan& plan, const Target& target) { return Assembler(plan, target).assemble(); }

}  // namespace graph_tune
