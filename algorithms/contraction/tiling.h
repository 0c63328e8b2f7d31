// The knobs of the contraction kernel, with their legality, their seeds and their share of an estimate.
#pragma once

#include "algorithms/contraction/dot_product.h"
#include "algorithms/scheduling/knobs.h"
#include "algorithms/scheduling/task_share.h"

namespace graph_tune {

// Input channels side by side in a vector, where output channels are too few to fill it.
inline constexpr Knob kSpread{"spread", Knob::Kind::kSize};
// Input channels, or spreads of them, in one turn of the innermost loop.
inline constexpr Knob kUnroll{"unroll", Knob::Kind::kAmount};
// Cache lines of the next panel's weights that each turn asks for.
inline constexpr Knob kPrefetch{"prefetch", Knob::Kind::kAmount};
constexpr int kUsualPrefetch = 4;  // the most that the search tries, except for short requests
constexpr int kMostPrefetch = 8;   // that is legal
// Register tiles (rows, under a window) that meet all weights before the next do.
inline constexpr Knob kPixelBlock{"pixel_block", Knob::Kind::kBlock};
// Register tiles of output channels that meet all pixels before the next do.
inline constexpr Knob kPanelBlock{"channel_block", Knob::Kind::kBlock};

// With kPaired, it selects the dot product. 0 is for floats.
inline constexpr Knob kDot{"dot", Knob::Kind::kVariant};
// At 1, packed weights keep their own type, and are widened each time that they are read.
inline constexpr Knob kNarrow{"narrow", Knob::Kind::kVariant};

// At 1, half of the input channels are multiplied in pairs, as algorithms/contraction/pairs.h describes.
inline constexpr Knob kPaired{
    .name = "paired", .kind = Knob::Kind::kVariant, .inexactness = 4, .needs_timing = true};

// Of a matmul's packed weights, as ContractSpec describes them. Schedules with the same sections share those
// weights whatever their vectors, unless they are paired.
inline constexpr Knob kSections{"sections", Knob::Kind::kAmount};

// Their values in a schedule.
struct Tiling {
  // The schedule must select a dot product.
  Tiling(const StageSchedule& schedule, DType data, const Target& target);

  // Of constant weights of this type.
  DType packed_type(DType weights) const;

  // For a caller that cuts the blocks itself.
  Tiling unblocked() const;

  int pixels;
  int vectors;
  int spread;  // at least 1
  DotProduct dot;
  bool narrow;
  int sections;
  int unroll;
  int prefetch;
  int pixel_block;
  int channel_block;
  bool looks_at_input;
  bool fetches_next_block;
};

std::string why_illegal_tiling(const WorkloadStage& stage, const StageSchedule& schedule,
                               const Target& target);

// A length that tiles of every width cover exactly, for a line that varies or is cut into pieces.
constexpr int64_t kAnyLine = 360'360;
// For each number of vectors, `seed` with the tile that fills the registers best over a line of `line`
// pixels.
void add_register_tiles(std::vector<StageSchedule>& seeds, StageSchedule seed, int64_t line,
                        const WorkloadStage& stage, const StageFacts& facts, const Target& target);

// Whether products over `depth` input channels into `channels` may be faster in pairs.
bool may_pair(int64_t depth, int64_t channels, const Target& target);
// The values of kUnroll and kPrefetch.
std::vector<KnobValues> inner_loop_knobs(const StageSchedule& seed, const StageFacts& facts);

// To pack one pixel for paired products; 0 for others.
double packing_cycles(const TaskShare& task, const Tiling& s);

// A line of pixels against all output channels, over `steps` input channels and taps of `data_bytes` each.
double line_cycles(const TaskShare& task, const Tiling& s, double pixels, double steps, double finish,
                   double data_bytes);
// Of one weight, as the kernel reads it.
double weight_bytes(const StageFacts& facts, const Tiling& s);
// The share of a wait for memory that is not hidden, which is a little more without looking a tile ahead.
double exposed_wait(const TaskShare& task, const Tiling& s, double share);
// The cycles with cold weights, of which `compute` would be needed with hot ones. Each of the `chunks` of
// pixels meets all weights.
double with_cold_weights(const TaskShare& task, const Tiling& s, double compute, double bytes,
                         double tiles_a_chunk, double chunks = 1);

}  // namespace graph_tune
