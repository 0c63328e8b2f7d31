// The phases of a tuning: measure, solve, check, profile and solve again, race, write.
#pragma once

#include "driver/calibration/error_budget.h"
#include "driver/tuning/testbed.h"
#include "graph_tune/tune.h"

namespace graph_tune {

// As the public tune(), which passes the real timer.
TuneResult tune(const Model& model, Records& records, TuneOptions options, NetworkTimer& timer);

// `settled` names the computations that came from the library. `budget` may be null.
TuneResult run_phases(const Model& model, NetworkTasks& network, Monitor& monitor, NetworkTimer& timer,
                      ErrorBudget* budget, std::set<std::string> settled);

}  // namespace graph_tune
