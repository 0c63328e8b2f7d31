// The kernel that sums products over input channels and taps: its spec and its arguments. A panel is
// `vectors` vectors of output channels; only a group's last may be narrower.
#pragma once

#include <vector>

#include "algorithms/contraction/pairs.h"
#include "plan/kernel_spec.h"

namespace graph_tune {

// Of the weights as they are multiplied.
constexpr DType factor_type(int dot) {
  return dot == 0 ? DType::kFloat32 : dot == 1 ? DType::kInt32 : dot == 2 ? DType::kInt16 : DType::kInt8;
}

struct ContractSpec {
  static constexpr std::string_view kKind = "contraction";

  // With a window, the kernel walks rows. Without, it walks one line of pixels in tiles of these widths.
  bool windowed = false;
  Slide slide;
  std::vector<int> widths;

  Extent depth;     // input channels of a group
  Extent channels;  // output channels of a group
  Access input;

  // Packed weights lie as [panel][plane][row][column][depth][the panel's channels, in whole vectors].
  bool packed = true;
  int64_t plane_taps = 1;
  // Otherwise `weights` has their strides by tap row, tap column and output channel, and the counts may vary.
  Access weights;
  Extent weights_plane;
  Extent weights_depth;

  Finish finish;
  int pixels = 1;
  int vectors = 1;
  // Above 1, each output channel takes this many neighbouring lanes, which sum over different input channels
  // and are added up at the end. There is one panel then, and the packed weights' last two axes become
  // [depth / spread][channel][spread].
  int spread = 1;
  // The integer products that each lane sums at a time, as emit::add_products has them, or 0 for floats.
  // Packed weights lie as with such a spread.
  int dot = 0;
  // The instruction takes bytes of the other signedness, so it gets the data less or plus 128. Before the
  // weights of each tap lies an int32 for each channel, which makes up for that.
  bool flips = false;
  // The input is packed pixels, and the weights are paired, as algorithms/contraction/pairs.h has them. There
  // is no window then.
  bool paired = false;
  int unroll = 1;
  int prefetch = 0;
  int stream = 0;  // cache lines that each turn of the innermost loop takes from the call's prefetches

  // The input channels that one multiplication covers.
  int run() const { return std::max(spread, dot); }
  // Of one tap's packed weights.
  int64_t packed_depth() const {
    return paired ? paired_rows(depth.fixed()) : depth.fixed() + (flips ? dot : 0);
  }

  auto fields() {
    return std::tie(windowed, slide, widths, depth, channels, input, packed, plane_taps, weights,
                    weights_plane, weights_depth, finish, pixels, vectors, spread, dot, flips, paired, unroll,
                    prefetch, stream);
  }
  void emit(emit::Builder& k) const;
};

// Something for each of the kernel's tensors.
template <class T>
struct PerTensor {
  T input;
  T weights;
  std::vector<T> finish;  // as Finish::operands

  auto fields() { return std::tie(input, weights, finish); }
};

// Of a line, the first `wide_tiles` tiles have `wide_width` pixels, and the rest one fewer.
struct LineArguments {
  Extent tiles;
  Extent wide_tiles;
  Extent wide_width;

  auto fields() { return std::tie(tiles, wide_tiles, wide_width); }
};

struct ContractArguments {
  PerTensor<Pointer> pointers;
  SlideArguments slide;  // these two with a window
  Extent first_plane;    // of the weights
  LineArguments line;    // without one
  Extent groups;
  PerTensor<Extent> group_steps;
  Interval panels;
  Extent chunk;          // tiles, or rows, that meet every panel before the next ones do
  Extent prefetch_step;  // bytes that the weights' prefetches advance in one turn of the innermost loop
  std::vector<Prefetch> prefetches;

  auto fields() {
    return std::tie(pointers, slide, first_plane, line, groups, group_steps, panels, chunk, prefetch_step,
                    prefetches);
  }
};

}  // namespace graph_tune
