// The knobs that several algorithms have, and the values that are worth trying.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "algorithms/scheduling/stage_facts.h"
#include "plan/algorithm.h"

namespace graph_tune {

inline constexpr Knob kPixels{"pixels", Knob::Kind::kSize};    // of the register tile; rows, for a matmul
inline constexpr Knob kVectors{"vectors", Knob::Kind::kSize};  // of the register tile, along the channels
inline constexpr Knob kOrder{"order", Knob::Kind::kChoice};    // of two loops
inline constexpr Knob kLookahead{"lookahead", Knob::Kind::kFlags};

// The flags of kLookahead. They prefetch the next tile's input, its result, and the next block.
constexpr int kLookAtInput = 1;
constexpr int kLookAtResult = 2;
constexpr int kLookAtNextBlock = 4;

inline bool fetches_next_block(const StageSchedule& schedule) {
  return schedule.has(kLookahead) && (schedule[kLookahead] & kLookAtNextBlock) != 0;
}

inline bool agree_on(const StageSchedule& a, const StageSchedule& b,
                     std::initializer_list<const Knob*> knobs) {
  return std::ranges::all_of(knobs, [&](const Knob* knob) { return a[*knob] == b[*knob]; });
}

// Whether the accumulators, one operand's vectors and one of the other's fit the registers.
bool fits_registers(int pixels, int vectors, const Target& target);

// The tile width that an even cut of `extent` really uses.
int even_width(int64_t extent, int limit);

void add_seed(std::vector<StageSchedule>& seeds, const StageSchedule& seed);  // unless it is there

// 0, which is no blocking, and those of `sizes` that cut `count` differently.
std::vector<int> block_sizes(int64_t count, std::initializer_list<int> sizes);

KnobValues lookaheads(const StageFacts& facts, const Target& target, bool has_blocks);

}  // namespace graph_tune
