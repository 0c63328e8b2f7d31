// A plan is a whole network as buffers and steps. It is what gets costed, and what gets compiled.
#pragma once

#include <string>
#include <vector>

#include "plan/schedule.h"
#include "plan/workload.h"

namespace graph_tune {

struct Buffer {
  enum class Kind : uint8_t { kArena, kInput, kOutput, kConstant };
  Kind kind = Kind::kArena;
  size_t bytes = 0;
  int port = 0;  // which of the plan's inputs or outputs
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
  // Of a step whose schedule is inexact, where one huge or non-finite input spoils all the outputs of its
  // tile: an exact schedule, for requests that may hold such a value.
  std::optional<Schedule> detour;
};

struct PortType {
  std::string name;
  TensorType type;
};

// Steps run in order. An arena buffer lives from the first step that names it to the last.
struct Plan {
  std::vector<PortType> inputs;
  std::vector<PortType> outputs;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

}  // namespace graph_tune
