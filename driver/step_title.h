// Describes a step as its user would.
#pragma once

#include "graph_tune/network.h"
#include "plan/plan.h"

namespace graph_tune {

// All but its time.
StepProfile describe(const Step& step);

}  // namespace graph_tune
