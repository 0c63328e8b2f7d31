// What a plan needs from the runtime so that the liberties of fast kernels do not show in its results.
#pragma once

#include <vector>

#include "plan/plan.h"
#include "runtime/scan.h"

namespace graph_tune {

// Whether the model keeps a value from zero with a denormal constant, as in Log(p + 1e-38).
bool has_denormal_guard(const Plan& plan);

// A buffer on which a step with a `detour` depends.
struct Suspect {
  int buffer = 0;
  int writer = -1;  // the step, unless it is an input
  runtime::Scan::Type type = runtime::Scan::kFloat32;
};

// Such inputs, and then the results that may be NaN or infinite although the inputs are finite.
std::vector<Suspect> suspects_of(const Plan& plan);

}  // namespace graph_tune
