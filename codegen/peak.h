// Independent multiply-adds in registers, which run at the core's peak rate.
#pragma once

#include "plan/step_code.h"

namespace graph_tune {

constexpr int kPeakSums = 12;

// Its one argument is a number of turns, each of kPeakSums multiply-adds of vectors.
Kernel peak_kernel();

}  // namespace graph_tune
