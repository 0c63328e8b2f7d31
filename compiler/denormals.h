// Kernels treat denormal numbers as zero, which is faster, unless the model relies on one.
#pragma once

#include "plan/plan.h"

namespace graph_tune {

// Whether the model keeps a value from zero with a denormal constant, as in Log(p + 1e-38).
bool has_denormal_guard(const Plan& plan);

}  // namespace graph_tune
