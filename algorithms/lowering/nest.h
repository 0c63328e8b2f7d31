// Loop nests over strided operands, for maps and lookups: their order, their vectors and their thread split.
#pragma once

#include <vector>

#include "algorithms/lowering/stage_code.h"
#include "algorithms/scheduling/task_share.h"

namespace graph_tune {

// The points that a step visits, in the tensors' own axes.
struct Space {
  struct Operand {
    Bound bound;  // for a position, only its `strides` count
    std::vector<Stride> strides;
  };
  Extents extents;
  std::vector<bool> reduced;
  std::vector<Operand> operands;
  int lead = 0;  // the operand whose order in memory the loops follow
};

Space::Operand strided(const Bound& bound);

struct Box {
  Extents start;
  Extents extents;

  bool is_idle = false;  // it gives no result, as a reduction of nothing still does

  Extent offset_in(const Space::Operand& operand) const;
};

// With neighbouring axes merged, where extents vary: a single one may turn out too short to share.
Space flattened(Space space);
Box share_of(const Space& space, Share share);

// Whether an input that lies across the lead's order is read in tiles, and where the loop along it goes.
enum class Crossing : uint8_t { kNone, kInPlace, kInnermost };

Nest make_nest(const Space& space, const Box& box, int vectors, int lanes, Crossing crossing);

// What the descriptors of algorithms that are such a nest share. Their schedules have kVectors.
std::string why_illegal_nest(const WorkloadStage& stage, const StageSchedule& schedule, const Target& target);
std::vector<StageSchedule> nest_seeds(const Algorithm& algorithm, const StageFacts& facts);
int64_t nest_pieces(const StageFacts& facts);
double nest_cycles(const TaskShare& task, int order);

}  // namespace graph_tune
