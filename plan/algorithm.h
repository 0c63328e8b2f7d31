// All that the rest of graph_tune knows of an algorithm. Each folder of algorithms/ fills in one of these.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plan/schedule.h"
#include "plan/target.h"
#include "plan/workload.h"

namespace graph_tune {

// In algorithms/lowering/ and algorithms/scheduling/.
struct BoundStage;
class StageCode;
struct StageFacts;
class StepBuilder;
struct TaskShare;

// One stage of a workload, in the workload's layouts.
struct WorkloadStage {
  const Workload& workload;
  int index = 0;

  const Op& op() const { return workload.stages[index].op; }
  const TensorType& type() const { return workload.stages[index].type; }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&op());
  }
  // Null for the result of the stage before.
  const Operand* operand(int input) const;
  const TensorType& input_type(int input) const;
  // The channels in a block of that input, or of the result; 0 without blocks.
  int block(int input) const;
  int result_block() const;
  bool has_blocks() const;
};

struct KnobValues {
  const Knob* knob;
  std::vector<int> values;
};

struct Algorithm {
  enum class Split : uint8_t { kNone, kPixels, kPixelsAndChannels };

  std::string_view name;
  std::vector<const Knob*> knobs;  // in the order of a schedule's text, which records depend on
  // Gives `own` in a form that shares the packed weights of `other`, or `other` if it has none. Null if all
  // schedules share them.
  StageSchedule (*packed_like)(const StageSchedule& other, const StageSchedule& own) = nullptr;
  Split split = Split::kPixels;  // how threads may share a step
  bool generates_code = true;
  // Whether it would turn the integers of this operation's data into floats, and takes those as well.
  bool (*widens_data)(const Op&, const StageSchedule&) = nullptr;

  // Legality. `why_illegal` is asked only of a stage that it computes, and gives "" for legal knobs.
  bool (*computes)(const WorkloadStage&) = nullptr;
  std::string (*why_illegal)(const WorkloadStage&, const StageSchedule&, const Target&) = nullptr;
  // Null if each sum is made of its own products. Otherwise from 1 to kAnyInexactness, growing with the
  // rounding error.
  int (*inexactness)(const Op&, const StageSchedule&) = nullptr;

  // The space. There is a seed for each variant and register tile that suits a stage, and the other knobs are
  // tried around each. In a chain, `in_chain` gives the forms of the stage's best schedule that suit a strip;
  // without it, that stays as it is.
  std::vector<StageSchedule> (*seeds)(const WorkloadStage&, const StageFacts&, const Target&) = nullptr;
  std::vector<KnobValues> (*knobs_around)(const StageSchedule&, const StageFacts&, const Target&) = nullptr;
  std::vector<StageSchedule> (*in_chain)(const StageSchedule&, bool is_first, bool is_last) = nullptr;

  // The estimate: how many equal pieces `pixel_splits` deals out, and the cycles of one task.
  int64_t (*pieces)(const StageFacts&) = nullptr;
  double (*cycles)(const TaskShare&) = nullptr;

  std::unique_ptr<StageCode> (*lower)(const BoundStage&, StepBuilder&) = nullptr;
};

}  // namespace graph_tune
