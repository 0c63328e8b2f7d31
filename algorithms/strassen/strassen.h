// One level of Strassen's algorithm, in Winograd's form, for 1x1 convolutions and matmuls: seven products of
// halves of the pixels, input channels and output channels take the place of eight.
#pragma once

#include "algorithms/shared/stage_code.h"

namespace graph_tune::strassen {

// 1, or 0 for the plain products of the same packed quarters. Those serve the small sizes of a step that
// varies.
inline constexpr Knob kLevels{"levels", Knob::Kind::kVariant};

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step);

}  // namespace graph_tune::strassen
