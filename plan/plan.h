// A plan is a whole network as buffers and steps. It is what gets costed, and what gets compiled.
#pragma once

#include <string>
#include <vector>

#include "plan/schedule.h"
#include "plan/workload.h"

namespace graph_tune {

struct Buffer {
  enum class Kind : uint8_t { kArena, kInput, kOutput, kConstant, kVariable, kNextTurn };
  Kind kind = Kind::kArena;
  Extent bytes;  // a variable has as many as each writer needs
  int port = 0;  // which of the plan's inputs or outputs, or variables
  Tensor value;  // of a constant
};

struct Location {
  int buffer = 0;
  Placement placement;
};

struct Step {
  enum class Kind : uint8_t {
    kKernel,     // computes a node, or a chain of them
    kTransform,  // makes a tensor in a further layout, or in an output's buffer
    kCopy,       // puts a field into its concat
  };
  Kind kind = Kind::kKernel;
  std::string name;  // of the tensor that it writes
  Workload workload;
  Schedule schedule;
  // An operand that the workload calls constant is a whole kConstant buffer, which the step packs. Any other
  // operand in a kConstant buffer is read through its placement.
  std::vector<Location> operands;
  Location result;
  Stores stores = Stores::kCached;

  // Where extents vary, these take the place of `schedule`, which is one of them. They share their packed
  // weights.
  std::vector<SizedSchedule> sizes;
};

// The step with other typical extents, and with the schedule that it has for those.
inline Step sampled(Step step, Substitution& value_of) {
  step.workload = sampled(std::move(step.workload), value_of);
  for (const auto& [least, schedule] : step.sizes) {
    if (least <= typical_size_of(step.workload)) step.schedule = schedule;
  }
  return step;
}

struct PortType {
  std::string name;
  ValueType type;
};

struct PlanControl {
  int before = 0;  // the number of the step that follows it
  op::Control control;
};

// Steps run in order. An arena buffer lives from the first step that names it to the last, or to the end of
// a loop that it enters. A kNextTurn buffer becomes its variable's when the region that wrote it ends.
struct Plan {
  std::vector<PortType> inputs;
  std::vector<PortType> outputs;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<PlanControl> controls;  // in order
};

}  // namespace graph_tune
