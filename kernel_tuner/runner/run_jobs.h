// Where a tuning's jobs run: on the user's runner, or in a worker on this machine.
#pragma once

#include "graph_tune/tune.h"
#include "kernel_tuner/runner/local_runner.h"

namespace graph_tune {

RunJobs runner_of(const TuneOptions& options);

}  // namespace graph_tune
