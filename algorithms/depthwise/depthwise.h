// Pooling, and convolution with narrow groups: a window slides over vectors of channels.
#pragma once

#include <memory>
#include <vector>

#include "algorithms/lowering/stage_code.h"

namespace graph_tune::depthwise {

// Weights lie as [vector of channels][plane][row][input channel of the group][column][lane].
struct Spec {
  static constexpr std::string_view kKind = "depthwise";

  enum class Combine : uint8_t { kWeightedSum, kSum, kMax };

  Combine combine = Combine::kWeightedSum;
  Slide slide;
  int64_t plane_taps = 1;
  int64_t channels = 0;
  int64_t group = 1;   // a power of two: each channel reads all of its group
  int multiplier = 1;  // a power of two: so many neighbouring channels read one of the input
  Access input;
  Finish finish;
  DType sums = DType::kFloat32;  // or int32; a maximum has the input's type
  int pixels = 1;
  bool channels_outermost = false;

  auto fields() {
    return std::tie(combine, slide, plane_taps, channels, group, multiplier, input, finish, sums, pixels,
                    channels_outermost);
  }
  void emit(emit::Builder& k) const;
};

struct Arguments {
  Pointer input;
  Pointer weights;
  std::vector<Pointer> finish;
  SlideArguments slide;
  Interval vectors;

  auto fields() { return std::tie(input, weights, finish, slide, vectors); }
};

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step);

}  // namespace graph_tune::depthwise
