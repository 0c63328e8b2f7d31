// The kernels that transform tiles of the input, and their products back: specs and arguments.
#pragma once

#include <vector>

#include "algorithms/winograd/matrices.h"
#include "plan/kernel_spec.h"

namespace graph_tune::winograd {

// The pixels along one axis that an output depends on. Where `phases` pixels are folded into the channels of
// one, they are counted as before the folding, and the window's other taps have weights of zero.
struct Taps {
  int64_t size = 1;
  int64_t first = 0;
  int64_t phases = 1;

  // The folded pixels that lie wholly among them.
  Range whole() const { return {ceil_div(first, phases), (first + size) / phases}; }
  auto fields() { return std::tie(size, first, phases); }
};

// What the kernels share.
struct Tiles {
  Slide slide;
  int tile_h = 1;
  int tile_w = 1;
  Matrix vertical;
  Matrix horizontal;
  int64_t channels = 0;
  Taps row_taps;
  Taps column_taps;
  float band_ratio = 0;  // see bands.h; 0 for int16 products, whose error does not grow with their values
  // A 3-D window is a 2-D one whose input channels are those of so many planes, one after the other. The
  // input transform's `vectors` are then those of the planes that lie inside the image.
  int64_t planes = 1;

  auto fields() {
    return std::tie(slide, tile_h, tile_w, vertical, horizontal, channels, row_taps, column_taps, band_ratio,
                    planes);
  }
};

struct InputSpec {
  static constexpr std::string_view kKind = "winograd input";

  Tiles tiles;
  Access input;
  DType transformed = DType::kFloat32;
  float scale = 1;  // by which int16 are multiplied before they are rounded

  auto fields() { return std::tie(tiles, input, transformed, scale); }
  void emit(emit::Builder& k) const;
};

struct OutputSpec {
  static constexpr std::string_view kKind = "winograd output";

  Tiles tiles;
  Finish finish;

  auto fields() { return std::tie(tiles, finish); }
  void emit(emit::Builder& k) const;
};

// Position p of the call's tile t lies in `scratch` at p * position_step + t * tile_step + channel.
struct Arguments {
  Pointer scratch;
  std::vector<Pointer> images;  // the input, or the operands of the finish
  SlideArguments slide;
  Interval tiles;  // numbered row by row from the call's first row
  Extent position_step;
  Extent tile_step;
  Interval vectors;
  Pointer records;  // of the call's tiles; these two are described in bands.h
  Pointer channel_factors;

  auto fields() {
    return std::tie(scratch, images, slide, tiles, position_step, tile_step, vectors, records,
                    channel_factors);
  }
};

}  // namespace graph_tune::winograd
