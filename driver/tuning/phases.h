// The phases of a tuning: measure, solve, check, profile and solve again, race, write.
#pragma once

#include "driver/tuning/testbed.h"
#include "graph_tune/tune.h"

namespace graph_tune {

// Throws InputError on what tune() would refuse at once.
void check_options(const Model& model, const Records& records, const TuneOptions& options);

// As the public tune() without an error budget, which passes the real timer.
TuneResult tune(const Model& model, Records& records, const TuneOptions& options, NetworkTimer& timer);

// `settled` names the computations that came from the library.
TuneResult run_phases(const Model& model, NetworkTasks& network, Monitor& monitor, NetworkTimer& timer,
                      std::set<std::string> settled);

}  // namespace graph_tune
