// One level of Strassen's algorithm, in Winograd's form, for 1x1 convolutions and matmuls: seven products of
// halves of the pixels, input channels and output channels take the place of eight.
#pragma once

#include "algorithms/shared/stage_code.h"

namespace graph_tune::strassen {

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step);

}  // namespace graph_tune::strassen
