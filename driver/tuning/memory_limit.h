// Selects under a limit on memory: time plus a multiple of the packed weights' bytes is least, at the lowest
// multiple whose plan keeps to the limit.
#pragma once

#include "driver/tuning/network_tasks.h"

namespace graph_tune {

// Of its packed weights and its arena, as `bench` gives them. What varies is not counted.
size_t memory_of(const NetworkTasks& network, const Config& config);

// Its cost is time alone. Throws InputError if no plan keeps to the limit.
Solution solve_within(const NetworkTasks& network, SolverKind solver, size_t max_bytes);

}  // namespace graph_tune
