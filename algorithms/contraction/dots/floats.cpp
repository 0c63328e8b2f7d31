// The dot product of float32: one multiply-add.
#include "algorithms/contraction/dot_tile.h"

namespace graph_tune::dots {

DotProduct floats(DType /*data*/, const Target& /*target*/) {
  return {.computes = [](const WorkloadStage& stage, const Target&) { return !has_integer_data(stage.op()); },
          .spreads = true,
          .add_turn =
              [](const emit::DotTile& tile, const emit::Turn& turn) {
                tile.multiply(
                    turn, [&](auto sum, auto data, auto weights) { return tile.k.fma(data, weights, sum); });
              }};
}

}  // namespace graph_tune::dots
