// Which algorithms can compute a stage. is_supported() and why_illegal() of plan/step_code.h build on this.
#pragma once

#include "plan/schedule.h"
#include "plan/target.h"
#include "plan/workload.h"

namespace graph_tune {

// Whether `algorithm` computes stage number `stage`, in the workload's layouts.
bool can_compute(Algorithm algorithm, const Workload& workload, int stage);

// Whether Winograd has matrices for this tile, and they save multiplications.
bool is_winograd_tile(const Window& window, int tile_h, int tile_w);

// Whether a convolution or matmul can hold that many input channels side by side in a vector.
bool can_spread(int spread, const Workload& workload, int stage, const Target& target);

// Whether the accumulators, one operand's vectors and one of the other's fit the registers.
bool fits_registers(int pixels, int vectors, const Target& target);

}  // namespace graph_tune
