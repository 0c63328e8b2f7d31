// Convolution with fewer multiplications and looser rounding, by Winograd's minimal filtering.
#pragma once

#include <functional>
#include <optional>

#include "algorithms/contraction/tiling.h"
#include "algorithms/lowering/stage_code.h"
#include "algorithms/winograd/transforms.h"

namespace graph_tune::winograd {

// The outputs of one tile.
inline constexpr Knob kTileHeight{"tile_h", Knob::Kind::kVariant};
inline constexpr Knob kTileWidth{"tile_w", Knob::Kind::kVariant};

// The transforms compute in it. With a kDot of 2, transformed tiles and weights are kept as int16.
constexpr DType kComputed = DType::kFloat32;

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step);
double cycles(const TaskShare& task);

// Gives the stage's weights from the operand's.
using ArrangeWeights = std::function<Tensor(const Tensor&)>;

// What became of a window whose phases were folded into the channels.
struct Folding {
  ArrangeWeights arrange;
  Taps rows;
  Taps columns;
};

// The usual form, in which each phase of a strided window has positions of its own.
std::unique_ptr<StageCode> lower_tiles(const BoundStage& stage, StepBuilder& step,
                                       const std::optional<Folding>& folding = {});

// Whether the phases become input channels instead. A first layer has too few channels for the products to
// outweigh the transforms: 3 channels under a 7x7 window with stride 2 become 12 under a 4x4 window.
bool folds_phases(const Window3& window, const Shape& input);
constexpr int64_t kFoldedTilesAtATime = 24;  // at least; fewer would leave register tiles empty
// The window over such an input.
WindowAxis folded_axis(const WindowAxis& axis);

}  // namespace graph_tune::winograd
