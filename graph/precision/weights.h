// A layer's float32 weights as integers, and the scaling of its data that suits them.
#pragma once

#include <span>
#include <vector>

#include "graph/precision/error_feedback.h"
#include "graph/precision/precision.h"

namespace graph_tune {

// The layer's sum is near `scales` times the sum that `values` give, plus `shifts`, by output channel.
struct RoundedWeights {
  Tensor values;
  std::vector<float> scales;
  std::vector<float> shifts;
};

// No value passes `limit` in magnitude, and no sum over data within the scaling's clamp overflows an int32.
// Without a scaling the data stays as it is.
RoundedWeights round_weights(const Node& layer, const Tensor& weights, const Scaling* data, DType dtype,
                             int limit);

// A MatMul's weights in blocks of the largest size. `magnitudes` has one for each channel of its data.
Tensor round_blocks(const Tensor& weights, const Blocks& blocks, std::span<const float> magnitudes,
                    const ErrorFeedback* feedback = nullptr);

// Whether some sums of the layer lack some of its weights, so that its data can have no offset.
bool leaves_taps_out(const Graph& graph, const Node& layer);

// Whether each of several output channels is made from the input channel of its own number.
bool is_depthwise(const Graph& graph, const Node& layer);

// What calibration saw in each channel of a tensor.
struct ChannelRanges {
  std::vector<float> low;
  std::vector<float> high;
  std::vector<double> sums;
  std::vector<double> squares;
  std::vector<std::vector<float>> peaks;  // the largest magnitude in each sample
  int64_t count = 0;                      // of each channel's values

  void add(const Tensor& tensor, int axis);
};

// For these layers, which all read one tensor along one axis.
Scaling choose_scaling(const Graph& graph, std::span<const NodeId> readers, const ChannelRanges& ranges,
                       DataForm form);

}  // namespace graph_tune
