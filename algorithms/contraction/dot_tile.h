// A register tile of the contraction kernel, as the instructions of a dot product see it.
#pragma once

#include "algorithms/contraction/kernel.h"
#include "codegen/finish.h"

namespace graph_tune::emit {

// Some input channels of one tap, for some of the tile's pixels.
struct Turn {
  Address input;    // of the tile's first pixel
  Address weights;  // the first row
  int64_t channels = 0;
  Range pixels;
};

struct DotTile {
  Value load_weights(Address row, int64_t vector) const;
  // Where the weights for one vector of sums start in a packed row. Each lane has `elements` of them.
  Address part_of(Address row, int64_t vector, int elements) const;
  // One pixel's next input channels, in every lane.
  Value load_data(Address input) const;
  // Sets each sum to add(sum, data, weights), for one run of the turn's channels after another. `prepare`
  // changes the data once after it is loaded.
  void multiply(const Turn& turn, llvm::function_ref<Value(Value, Value, Value)> add,
                llvm::function_ref<Value(Value)> prepare = {}) const;

  Builder& k;
  const ContractSpec& spec;
  Extent pixel_step;                        // of the input
  Extent row_step;                          // of the weights
  const std::vector<LaneCount>& lanes;      // of each vector of results
  std::vector<Finisher> outs;               // likewise
  std::vector<std::vector<Variable>> sums;  // by vector, then pixel
  Turn tap;  // where the current one starts, with its header rows. `finish` may use it if there is no window.
};

}  // namespace graph_tune::emit
