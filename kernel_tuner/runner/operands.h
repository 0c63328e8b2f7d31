// Made-up operands for a workload, and the judgement of a result that was computed from them.
#pragma once

#include <string>
#include <vector>

#include "plan/workload.h"

namespace graph_tune {

// Row-major, and the same on every call. Sums stay near 1, indices are valid, and logarithms, roots and
// divisions get positive numbers.
std::vector<Tensor> make_operands(const Workload& workload);

// How `actual` differs from `expected` by more than the rounding of a schedule of this inexactness, or "".
std::string why_wrong(const Workload& workload, const Tensor& actual, const Tensor& expected,
                      int inexactness);

}  // namespace graph_tune
