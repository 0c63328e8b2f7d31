// Specs: everything that shapes one kernel's machine code, as plain data. plan/lower/ makes specs and the
// calls to them; codegen/ turns specs into code. Strides and offsets count elements.
#pragma once

#include <tuple>
#include <variant>
#include <vector>

#include "graph/ops.h"
#include "plan/step_code.h"

namespace graph_tune {

// How an operand advances along one axis. A step of 0 broadcasts.
struct Stride {
  int64_t step = 0;
  int block = 0;
  int64_t block_step = 0;

  int64_t at(int64_t x) const { return block > 0 ? x / block * block_step + x % block : x * step; }
  bool operator==(const Stride&) const = default;
  auto fields() const { return std::tie(step, block, block_step); }
};

// One image, or one matrix, as the tiled kernels see it. Batches are told apart by pointers.
struct Access {
  int64_t row = 0;
  int64_t pixel = 0;
  Stride channel;
  bool look_ahead = false;  // each tile prefetches what the next one along the row will touch

  auto fields() const { return std::tie(row, pixel, channel, look_ahead); }
};

// The end of a tiled kernel: the epilogue and the store. Its pointers are the result's, then the extras'.
struct Finish {
  Expr epilogue;
  Access result;
  std::vector<Access> extras;  // the epilogue's inputs from 1 on

  auto fields() const { return std::tie(epilogue, result, extras); }
};

// A window over the rows and columns of one image. The caller clips a third axis, and passes the number of
// planes that remain.
struct Slide {
  WindowAxis rows;
  WindowAxis columns;
  int64_t input_height = 1;
  int64_t input_width = 1;
  int64_t width = 1;  // of the result
  bool has_planes = false;
  int64_t plane_step = 0;  // in the input, between two taps of the third axis

  auto fields() const {
    return std::tie(rows, columns, input_height, input_width, width, has_planes, plane_step);
  }
};

// The integers that every windowed kernel starts with. Input row r lies at row (r + ring phase) & ring mask,
// which lets a chain keep just a few rows.
enum SlideArgument : uint8_t { kFirstRow, kEndRow, kRingMask, kRingPhase, kPlanes, kSlideArguments };

// Convolution, matmul and Winograd's products. Pointers: input, weights, then those of `finish`.
// A panel is `vectors` vectors of output channels; only a group's last may be narrower.
struct ContractSpec {
  // With a window, the kernel walks rows. Without, it walks one line of pixels in tiles of these widths.
  bool windowed = false;
  Slide slide;
  std::vector<int> widths;

  int64_t depth = 0;     // input channels of a group
  int64_t channels = 0;  // output channels of a group
  Access input;
  // Packed weights lie as [panel][plane][row][column][depth][the panel's channels, in whole vectors].
  bool packed = true;
  int64_t plane_taps = 1;
  // Otherwise `weights` has their strides by tap row, tap column and output channel.
  Access weights;
  int64_t weights_plane = 0;
  int64_t weights_depth = 0;
  Finish finish;

  int pixels = 1;
  int vectors = 1;
  // Above 1, each output channel takes this many neighbouring lanes, which sum over different input channels
  // and are added up at the end. There is one panel then, and the packed weights' last two axes become
  // [depth / spread][channel][spread].
  int spread = 1;
  int unroll = 1;
  int prefetch = 0;
  int stream = 0;  // cache lines that each turn of the innermost loop takes from the call's Prefetches

  enum Argument : uint8_t {
    // Without a window these stand in place of the SlideArguments. The first `wide tiles` have `wide width`
    // pixels, and the rest one fewer.
    kTiles = 0,
    kWideTiles,
    kWideWidth,
    kFirstPlane = kSlideArguments,  // of the weights
    kGroups,
    kFirstPanel,
    kEndPanel,
    kChunk,         // tiles, or rows, that meet every panel before the next ones do
    kPrefetchStep,  // bytes that the prefetches advance in one turn of the innermost loop
    kGroupSteps,    // from here on, each pointer's stride between groups; the Prefetches follow
  };

  auto fields() const {
    return std::tie(windowed, slide, widths, depth, channels, input, packed, plane_taps, weights,
                    weights_plane, weights_depth, finish, pixels, vectors, spread, unroll, prefetch, stream);
  }
};

// Depthwise convolution and pooling. Pointers: input, weights, then those of `finish`.
// Weights lie as [vector of channels][plane][row][input channel of the group][column][lane].
struct DepthwiseSpec {
  enum class Combine : uint8_t { kWeightedSum, kSum, kMax };
  Combine combine = Combine::kWeightedSum;
  Slide slide;
  int64_t plane_taps = 1;
  int64_t channels = 0;
  int64_t group = 1;  // a power of two: each channel reads all of its group
  Access input;
  Finish finish;
  int pixels = 1;
  bool channels_outermost = false;

  enum Argument : uint8_t { kFirstVector = kSlideArguments, kEndVector, kArguments };

  auto fields() const {
    return std::tie(combine, slide, plane_taps, channels, group, input, finish, pixels, channels_outermost);
  }
};

using Matrix = std::vector<std::vector<double>>;  // by rows

// What Winograd's two transforms share. Tiles are numbered row by row from the call's first row. Position p
// of the call's tile t lies in scratch memory at p * position step + t * tile step + channel.
struct WinogradTiles {
  Slide slide;
  int tile_h = 1;
  int tile_w = 1;
  Matrix vertical;
  Matrix horizontal;
  int64_t channels = 0;

  enum Argument : uint8_t {
    kFirstTile = kSlideArguments,
    kEndTile,
    kPositionStep,
    kTileStep,
    kFirstVector,
    kEndVector,
    kArguments,
  };

  auto fields() const { return std::tie(slide, tile_h, tile_w, vertical, horizontal, channels); }
};

// Pointers: input, scratch.
struct WinogradInputSpec {
  WinogradTiles tiles;
  Access input;

  auto fields() const { return std::tie(tiles, input); }
};

// Pointers: scratch, then those of `finish`.
struct WinogradOutputSpec {
  WinogradTiles tiles;
  Finish finish;

  auto fields() const { return std::tie(tiles, finish); }
};

struct NestAxis {
  int64_t extent = 1;
  bool reduced = false;
  std::vector<Stride> strides;  // by operand; the result is operand 0

  auto fields() const { return std::tie(extent, reduced, strides); }
};

// A nest of loops, outermost first. Vectors run along one axis, `vectors` at a time. An operand that is
// contiguous along `cross_axis` instead is read in square tiles and transposed in registers.
struct Nest {
  std::vector<NestAxis> axes;
  int vector_axis = 0;
  int vectors = 1;
  int cross_axis = -1;

  auto fields() const { return std::tie(axes, vector_axis, vectors, cross_axis); }
};

// Pointers: result, inputs. After the inputs, the nest has one more operand for each position that the
// expression reads, whose offset is that position. Integers: how often the nest runs, each time
// `repeat_steps` further on, then the first value of each position.
struct MapSpec {
  Nest nest;
  Expr expr;  // a kPosition term holds the number of its operand
  int inputs = 0;
  std::vector<int64_t> repeat_steps;

  auto fields() const { return std::tie(nest, expr, inputs, repeat_steps); }
};

// Coordinates along one axis of the source, read from memory.
struct LookupTable {
  DType dtype = DType::kInt32;
  int64_t source_step = 0;
  int64_t checked_extent = -1;  // if not negative: negative entries wrap, and others must be below it
  int taps = 1;
  int64_t tap_step = 0;
  bool weighted = false;

  auto fields() const { return std::tie(dtype, source_step, checked_extent, taps, tap_step, weighted); }
};

// Gather and resample. Pointers and operands: result, source, then each table's coordinates and weights.
struct LookupSpec {
  Nest nest;
  DType dtype = DType::kFloat32;
  std::vector<LookupTable> tables;

  auto fields() const { return std::tie(nest, dtype, tables); }
};

// Nothing but multiply-adds, to measure the core's peak.
struct PeakSpec {
  static constexpr int kAccumulators = 12;

  static auto fields() { return std::tie(kAccumulators); }
};

struct KernelSpec {
  std::variant<ContractSpec, DepthwiseSpec, WinogradInputSpec, WinogradOutputSpec, MapSpec, LookupSpec,
               PeakSpec>
      body;
};

// Names the spec by its contents.
Kernel make_kernel(KernelSpec spec);

}  // namespace graph_tune
