// Times steps inside the network. A timing alone cannot see what a step's neighbours leave in the caches, or
// how they split their work. So the solver's plan takes turns with some rivals, which are made of the
// runners-up.
#pragma once

#include <vector>

#include "driver/tuning/testbed.h"

namespace graph_tune {

// Appends up to `count` plans, each with steps that the plans before it lack.
void add_rivals(const NetworkTasks& network, Testbed& testbed, int count, std::vector<CompiledPlan>& plans);

// Records the time of each of the plans' steps, and returns true, unless the machine was disturbed.
bool record_profile(NetworkTasks& network, Testbed& testbed, std::span<CompiledPlan> plans, double seconds);

}  // namespace graph_tune
