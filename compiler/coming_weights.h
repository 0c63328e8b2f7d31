// A layer with one pixel, such as a classifier, only waits for its weights, while memory stands idle under
// the layers before it. So those prefetch the weights into the cache.
#pragma once

#include <span>
#include <vector>

#include "plan/step_code.h"

namespace graph_tune {

struct StepTraffic {
  Regions weights;    // that no earlier step reads
  int64_t turns = 0;  // as StepCode has them
};

// For each of the steps, which are in the order of their running.
std::vector<ComingWeights> coming_weights(std::span<const StepTraffic> steps);

}  // namespace graph_tune
