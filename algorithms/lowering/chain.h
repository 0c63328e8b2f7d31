// Runs a chain's stages strip by strip. Each thread keeps the inner results in scratch memory: just the rows
// of the current strip, or, before a window of several rows, a ring of the last few, so none is computed
// twice.
#pragma once

#include <vector>

#include "algorithms/lowering/stage_code.h"

namespace graph_tune {

// `operands` are the workload's.
std::vector<Task> lower_chain(const Workload& chain, const Schedule& schedule,
                              const std::vector<Bound>& operands, const Bound& result, StepBuilder& step);

}  // namespace graph_tune
