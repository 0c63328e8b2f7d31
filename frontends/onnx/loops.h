// A loop that runs at run time, with the tensors that it carries from turn to turn and those that it stacks.
#pragma once

#include <functional>
#include <vector>

#include "graph/builder.h"

namespace graph_tune::onnx_import {

struct Turn {
  std::vector<NodeId> carried;
  std::vector<NodeId> rows;
  Extent goes_on = 1;  // or 0
};

// Runs `body` on the turn's number and the carried tensors, at most `trips` times. Those may change their
// extents, and `body` is then called again for a more general form. Gives the last carried tensors, and each
// row stacked along a new first axis.
using LoopBody = std::function<Turn(const Extent& turn, std::vector<NodeId> carried)>;
Turn add_loop(Builder& b, const Extent& trips, const Turn& start, const LoopBody& body);

}  // namespace graph_tune::onnx_import
