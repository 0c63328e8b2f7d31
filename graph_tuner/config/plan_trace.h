// How the steps of a plan came from the nodes of its graph, for those who explain it.
#pragma once

#include <optional>
#include <vector>

#include "graph_tuner/config/config.h"

namespace graph_tune {

// A tensor as a reader gets it: from its home, or through a transform or a copy.
struct Source {
  NodeId tensor = -1;
  int move = -1;  // the step
};

struct TensorTrace {
  std::optional<Layout> layout;  // of its home; none when it is dead, or inside a chain
  NodeId concat = -1;            // in whose buffer it lies
  std::vector<Source> sources;   // without the constants that a kernel packs
};

struct PlanTrace {
  std::vector<TensorTrace> tensors;  // of each node
  std::vector<NodeId> steps;         // the tensor that each computes or moves
  std::vector<Source> outputs;       // an empty output has no tensor
};

struct TracedPlan {
  Plan plan;
  PlanTrace trace;
};

// As make_plan().
TracedPlan trace_plan(const Graph& graph, const Config& config, const Target& target,
                      const ScheduleSource& fallback, std::vector<std::string>* warnings = nullptr);

}  // namespace graph_tune
