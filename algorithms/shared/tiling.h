// The knobs of the contraction kernel, with their legality, their seeds and their share of an estimate.
#pragma once

#include "algorithms/shared/knobs.h"
#include "algorithms/shared/task_share.h"

namespace graph_tune {

// Input channels side by side in a vector, where output channels are too few to fill it.
inline constexpr Knob kSpread{"spread", Knob::Kind::kSize};
// Input channels, or spreads of them, in one turn of the innermost loop.
inline constexpr Knob kUnroll{"unroll", Knob::Kind::kAmount};
// Cache lines of coming weights that each turn asks for.
inline constexpr Knob kPrefetch{"prefetch", Knob::Kind::kAmount};
// Register tiles (rows, under a window) that meet all weights before the next do.
inline constexpr Knob kPixelBlock{"pixel_block", Knob::Kind::kBlock};
// Register tiles of output channels that meet all pixels before the next do.
inline constexpr Knob kPanelBlock{"channel_block", Knob::Kind::kBlock};

// Their values in a schedule.
struct Tiling {
  explicit Tiling(const StageSchedule& schedule);

  int pixels;
  int vectors;
  int spread;  // at least 1
  int unroll;
  int prefetch;
  int pixel_block;
  int channel_block;
  bool looks_at_input;
  bool fetches_next_block;
};

std::string why_illegal_tiling(const WorkloadStage& stage, const StageSchedule& schedule,
                               const Target& target);

// For each number of vectors, `seed` with the tile that fills the registers best over a line of `line`
// pixels.
void add_register_tiles(std::vector<StageSchedule>& seeds, StageSchedule seed, int64_t line,
                        const WorkloadStage& stage, const StageFacts& facts, const Target& target);

// The values of kUnroll and kPrefetch.
std::vector<KnobValues> inner_loop_knobs(const StageFacts& facts);

// A line of pixels against all output channels, over `steps` input channels and taps.
double line_cycles(const TaskShare& task, const Tiling& s, double pixels, double steps, double finish);
// The share of a wait for memory that is not hidden, which is a little more without looking a tile ahead.
double exposed_wait(const TaskShare& task, const Tiling& s, double share);
// The cycles with cold weights, of which `compute` would be needed with hot ones.
double with_cold_weights(const TaskShare& task, const Tiling& s, double compute, double bytes,
                         double tiles_a_chunk);

}  // namespace graph_tune
