// GPTQ (Frantar et al., 2022). The channels of a layer's data are correlated, so the weights of one channel
// can make up for the rounding errors of the channels that were rounded before it.
#pragma once

#include <span>
#include <vector>

#include "graph/block_weights.h"

namespace graph_tune {

// The sums of the products of each two channels, over all rows of a MatMul's data.
struct SecondMoments {
  int64_t rows = 0;
  int64_t channels = 0;
  std::vector<float> sums;  // a square, of which one half is set; empty if it would be too large

  void add(const Tensor& data);
};

class ErrorFeedback {
 public:
  explicit ErrorFeedback(const SecondMoments& moments);

  // Chooses the codes anew, and keeps the scales. `weights` is float32 [depth, channels], and `blocks` are of
  // the largest size, numbered as set_block() takes them.
  void improve(const Tensor& weights, int bits, std::span<Block> blocks) const;

 private:
  std::vector<int> order_;  // of the data's channels; the last is rounded first. Empty if nothing is known.
  std::vector<float> shares_;  // row i has the share that channel i takes of each later one's error
};

}  // namespace graph_tune
