#include "compiler/memory_plan.h"

#include <algorithm>
#include <set>

#include "runtime/pages.h"

namespace graph_tune {
namespace {

std::vector<Lifetime> lifetimes_of(const Plan& plan, const std::vector<int>& first_steps) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  for (int phase = 0; phase + 1 < first_steps.size(); ++phase) {
    const auto use = [&](const Location& location) {
      const Buffer& buffer = plan.buffers[location.buffer];
      if (buffer.kind != Buffer::Kind::kArena) return;
      Lifetime& lifetime = lifetimes[location.buffer];
      lifetime = {static_cast<size_t>(std::max<int64_t>(buffer.bytes.typical(), 0)),
                  lifetime.last < 0 ? phase : lifetime.first, phase};
    };
    for (int step = first_steps[phase]; step < first_steps[phase + 1]; ++step) {
      std::ranges::for_each(plan.steps[step].operands, use);
      use(plan.steps[step].result);
    }
  }
  const auto phase_at = [&](int step) {
    return static_cast<int>(std::ranges::lower_bound(first_steps, step) - first_steps.begin());
  };
  std::vector<const PlanControl*> open;
  for (const PlanControl& entry : plan.controls) {
    if (entry.control.opens_region()) open.push_back(&entry);
    if (entry.control.kind != op::Control::Kind::kEnd) continue;
    const int start = phase_at(open.back()->before);
    for (Lifetime& lifetime : lifetimes) {
      if (open.back()->control.kind == op::Control::Kind::kWhile && lifetime.first < start &&
          lifetime.last >= start)
        lifetime.last = std::max(lifetime.last, phase_at(entry.before) - 1);
    }
    open.pop_back();
  }
  return lifetimes;
}

// A buffer takes the free block whose typical size is nearest to its own, and of those the one that was used
// last.
void share_blocks(std::vector<int> buffers, MemoryPlan& memory) {
  // Blocks start at huge pages, so their buffers would compete for the same sets of the caches.
  constexpr size_t kStagger = 17 * runtime::kCacheLine;
  constexpr size_t kStaggers = 32;
  std::ranges::stable_sort(buffers, {}, [&](int buffer) { return memory.lifetimes[buffer].first; });
  std::vector<Lifetime> blocks;
  for (const int buffer : buffers) {
    const Lifetime& own = memory.lifetimes[buffer];
    const auto misfit = [&](const Lifetime& block) {
      return std::tuple(block.last >= own.first, block.bytes < own.bytes,
                        std::max(block.bytes, own.bytes) - std::min(block.bytes, own.bytes), -block.last);
    };
    auto block = std::ranges::min_element(blocks, {}, misfit);
    if (block == blocks.end() || block->last >= own.first) block = blocks.emplace(blocks.end());
    *block = {std::max(block->bytes, own.bytes), 0, own.last};
    memory.block_of[buffer] = static_cast<int>(block - blocks.begin());
    memory.arena.offsets[buffer] = memory.block_of[buffer] % kStaggers * kStagger;
  }
  memory.blocks = static_cast<uint32_t>(blocks.size());
}

}  // namespace

// Steps that only move data share a phase while none reads a buffer that another writes. The fields of one
// concat may write the same buffer, since a store never touches a neighbour's lanes.
std::vector<int> group_into_phases(const Plan& plan) {
  std::vector<int> first_steps;
  std::set<int> read;
  std::set<int> written;
  std::set<int> borders;
  for (const auto& [before, control] : plan.controls) {
    if (control.kind != op::Control::Kind::kRequire) borders.insert(before);
  }
  const Step* previous = nullptr;
  for (const Step& step : plan.steps) {
    const int number = static_cast<int>(&step - plan.steps.data());
    const bool joins =
        previous != nullptr && !borders.contains(number) && previous->kind != Step::Kind::kKernel &&
        step.kind != Step::Kind::kKernel && !read.contains(step.result.buffer) &&
        std::ranges::none_of(step.operands,
                             [&](const Location& operand) { return written.contains(operand.buffer); });
    if (!joins) {
      first_steps.push_back(number);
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

MemoryPlan plan_memory(const Plan& plan, const std::vector<int>& first_steps) {
  MemoryPlan memory{.lifetimes = lifetimes_of(plan, first_steps),
                    .block_of = std::vector(plan.buffers.size(), MemoryPlan::kNoBlock)};
  std::vector<Lifetime> fixed = memory.lifetimes;
  std::vector<int> varying;
  for (int buffer = 0; buffer < std::ssize(fixed); ++buffer) {
    if (plan.buffers[buffer].bytes.is_fixed() || fixed[buffer].last < 0) continue;
    varying.push_back(buffer);
    fixed[buffer] = {};
  }
  memory.arena = plan_arena(fixed);
  share_blocks(std::move(varying), memory);
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.kind != Buffer::Kind::kVariable && buffer.kind != Buffer::Kind::kNextTurn) continue;
    const auto [entry, is_new] = memory.variables.try_emplace(buffer.port, memory.blocks);
    memory.blocks += is_new ? 2 : 0;
    memory.block_of[i] = entry->second + (buffer.kind == Buffer::Kind::kNextTurn ? 1 : 0);
    memory.arena.offsets[i] = 0;
  }
  return memory;
}

}  // namespace graph_tune
