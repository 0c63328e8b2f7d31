// Groups a plan's steps into phases, and gives each of its buffers a place.
#pragma once

#include "compiler/arena_plan.h"
#include "plan/plan.h"

namespace graph_tune {

// Phase p runs the steps first_steps[p] to first_steps[p + 1]. No control stands inside one.
std::vector<int> group_into_phases(const Plan& plan);

// Buffers of a fixed size lie in the arena. The others take turns in blocks, but for variables, which have
// their own.
struct MemoryPlan {
  static constexpr int kNoBlock = -1;

  std::vector<Lifetime> lifetimes;  // of each buffer, with its typical size
  ArenaPlan arena;                  // has the offsets within blocks too
  std::vector<int> block_of;        // of each buffer
  uint32_t blocks = 0;
  std::map<int, int> variables;  // the block of each; that of its next turn is one further
};

MemoryPlan plan_memory(const Plan& plan, const std::vector<int>& first_steps);

}  // namespace graph_tune
