// What the folders above ask of the algorithms together: to read, judge, estimate and lower a schedule.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "algorithms/scheduling/stage_facts.h"
#include "plan/algorithm.h"
#include "plan/geometry.h"
#include "plan/rates.h"
#include "plan/step_code.h"

namespace graph_tune {

const std::vector<const Algorithm*>& all_algorithms();
// Their knobs, each once.
const std::vector<const Knob*>& all_knobs();

// The inverse of to_string(). A knob of some other algorithm is passed over. Throws InputError.
Schedule parse_schedule(std::string_view text);

// Whether an exact schedule computes this workload in its layouts. A single stage without blocked layouts
// always has one, except where needs_dense_input() or needs_dense_result() asks for row-major tensors.
bool is_supported(const Workload& workload);
// Whether a schedule may have half of the target's lanes: one of a convolution, matmul or pool, all in
// float32.
bool takes_half_vectors(const Workload& workload, const Target& target);

// Why the schedule cannot compute the workload on the target, or "" when it can. Any knobs may be asked
// about.
std::string why_illegal(const Workload& workload, const Schedule& schedule, const Target& target);

// The analytical estimate of a legal schedule, in nanoseconds. `stages` is facts_of() the workload.
double estimate_ns(const std::vector<StageFacts>& stages, const Schedule& schedule, const Target& target,
                   const Rates& rates, int threads);

// `operands` has a geometry for each operand; those of constants are ignored. They may have any strides, but
// a block exactly where the workload's layout does. The result must not overlap an operand. Where extents
// vary, the calls may run only while the result is not empty.
StepCode lower_step(const Workload& workload, const Schedule& schedule, const Target& target,
                    std::span<const Geometry> operands, const Geometry& result,
                    Stores stores = Stores::kCached);
StepCode lower_step(const Workload& workload, const Schedule& schedule, const Target& target,
                    std::span<const Placement> operands, const Placement& result,
                    Stores stores = Stores::kCached);

}  // namespace graph_tune
