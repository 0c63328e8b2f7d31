// A chain is two or three stages that run strip by strip, so that only the last result reaches memory. These
// are the rules for what can run so, and for where it may pay. Selection decides whether it does.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "plan/workload.h"

namespace graph_tune {

// How a chain is cut. Images are channels-last and cut along their height; matrices along their rows.
struct ChainAxes {
  bool of_images = false;
  int image_axes = 0;
  int row_axis = 0;
};
ChainAxes chain_axes(const Workload& chain);

// The window of a stage along the rows; one tap for a stage without a window.
WindowAxis row_window(const Op& op);

// Whether each stage makes some rows of its result from some rows of the one before, and from nothing else of
// it.
bool runs_in_strips(const Workload& chain);

// The nodes, in order, of each chain that is worth measuring. Chains may overlap.
std::vector<std::vector<NodeId>> propose_chains(const Graph& graph);

// Whether it is a matrix that varies in both its rows and its columns, as attention's scores do. In memory it
// grows with the square of a length, however small its typical size is.
bool grows_as_a_square(const Extents& shape);

}  // namespace graph_tune
