// Names a step as its user would.
#pragma once

#include "plan/workload.h"

namespace graph_tune {

// The summary of its computation, with "layer norm", "softmax", "gelu" or the like for each "map", and with
// "attention" for the chain that is one.
std::string title_of(const Workload& workload);

}  // namespace graph_tune
