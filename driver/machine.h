// From the public Machine to a target and a thread count. All of these throw InputError.
#pragma once

#include "graph_tune/machine.h"
#include "graph_tune/tune.h"
#include "kernel_tuner/runner/job.h"
#include "plan/target.h"

namespace graph_tune {

Target target_of(const Machine& machine);

// Likewise, but refuses a target whose code this machine cannot run.
Target runnable_target_of(const Machine& machine);

// The machine's count, or else `fallback`, or else usable_cores().
int threads_of(const Machine& machine, int fallback = 0);

// Where candidates are measured, and for which CPU.
Platform platform_of(const TuneOptions& options);

}  // namespace graph_tune
