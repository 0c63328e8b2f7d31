// The kernel that sums products over input channels and taps: its spec and its arguments. A panel is
// `vectors` vectors of output channels; only a group's last may be narrower.
#pragma once

#include <vector>

#include "algorithms/contraction/dot_product.h"
#include "plan/kernel_spec.h"

namespace graph_tune {

// The window of a kernel that walks rows.
struct ContractWindow {
  Slide slide;
  int64_t planes = 1;

  int64_t taps() const { return planes * slide.rows.size * slide.columns.size; }
  auto fields() { return std::tie(slide, planes); }
};

// Of weights that are read where they lie.
struct WeightStrides {
  Extent row;  // these two and `plane` are between taps
  Extent column;
  Stride channel;
  Extent plane;
  Extent depth;

  auto fields() { return std::tie(row, column, channel, plane, depth); }
};

struct ContractSpec {
  static constexpr std::string_view kKind = "contraction";

  std::optional<ContractWindow> window;  // without one, the kernel walks one line of pixels
  Extent depth;                          // input channels of a group
  Extent channels;                       // output channels of a group
  Access input;
  DType weights = DType::kFloat32;
  // Without them, the weights are packed, as [panel][tap][row][the panel's channels, in whole vectors]. The
  // rows of one run() are interleaved, so that each channel has its weights side by side.
  std::optional<WeightStrides> strides;
  // Above 0, packed weights are instead dealt out to so many sections, a vector of channels at a time:
  // [section][vector][row][lane]. It is a multiple of `vectors`, so a tile reads from several distant places.
  // Some cores fetch those much faster than one stream: two Zen 3 cores draw 45 GB/s from four each, and 30
  // from one. There is no window then, and no spread.
  int sections = 0;
  Finish finish;
  DotProduct dot;

  std::vector<int> widths;  // of the register tiles, in pixels. Under a window it is just the widest.
  int vectors = 1;
  // Above 1, each output channel takes this many neighbouring lanes, which sum over different input channels
  // and are added up at the end. There is one panel then.
  int spread = 1;
  int unroll = 1;
  int prefetch = 0;
  int stream = 0;  // cache lines that each turn of the innermost loop takes from the call's prefetches

  int64_t taps() const { return window ? window->taps() : 1; }
  // The input channels that one multiplication covers.
  int run() const { return spread * dot.depth; }
  int64_t padded_depth() const { return round_up(depth.fixed(), dot.granule); }
  // The rows of weights that so many input channels take, and those of a whole packed tap.
  int64_t rows_of(int64_t count) const { return count / dot.depth * dot.rows; }
  int64_t packed_rows() const { return dot.header_rows + rows_of(padded_depth()); }
  // The output channels that lie side by side in a row of packed weights.
  int row_width(int lanes) const { return sections > 0 ? lanes : vectors * lanes / spread; }
  // The distant places that a tile of so many vectors reads its weights from.
  int64_t sections_read(int64_t count) const { return sections > 0 ? count : 1; }
  // Elements from one section to the next. An odd number of cache lines keeps them in different cache sets.
  int64_t section_step(int lanes) const {
    const auto line = static_cast<int64_t>(64 / size_of(weights));
    return (ceil_div(ceil_div(channels.fixed(), int64_t{sections} * lanes) * packed_rows() * lanes, line) |
            1) *
           line;
  }
  // Where the packed weights start whose first output channel this is. `Number` may be an Index or an Extent.
  template <class Number>
  Number packed_offset(const Number& channel, int64_t taps, int lanes) const {
    if (sections == 0) return channel * (taps * packed_rows());
    const Number vector = channel / lanes;
    return vector % sections * section_step(lanes) + vector / sections * (packed_rows() * lanes);
  }

  auto fields() {
    return std::tie(window, depth, channels, input, weights, strides, sections, finish, dot, widths, vectors,
                    spread, unroll, prefetch, stream);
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

// A line starts with `full_tiles` of the widest. Up to tile `wide_tiles` they then have `wide_width` pixels,
// and the rest have one fewer.
struct LineArguments {
  Extent tiles;
  Extent full_tiles;
  Extent wide_tiles;
  Extent wide_width;

  auto fields() { return std::tie(tiles, full_tiles, wide_tiles, wide_width); }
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
