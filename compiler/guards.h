// What a plan needs from the runtime so that the liberties of fast kernels do not show in its results.
#pragma once

#include <vector>

#include "plan/plan.h"
#include "runtime/scan.h"

namespace graph_tune {

// Whether the model keeps a value from zero with a denormal constant, as in Log(p + 1e-38).
bool has_denormal_guard(const Plan& plan);

// The inputs that reach a step with a `direct` schedule, and the outputs that such a step reaches.
std::vector<runtime::Scan> scans_of(const Plan& plan);

}  // namespace graph_tune
