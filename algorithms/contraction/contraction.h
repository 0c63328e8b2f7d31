// The calls and the packed weights of the contraction kernel.
#pragma once

#include <vector>

#include "algorithms/contraction/kernel.h"
#include "algorithms/contraction/tiling.h"
#include "algorithms/lowering/stage_code.h"

namespace graph_tune {

// A spec with that register tile, for data and weights of these types; the caller fills in the rest.
ContractSpec tiled_spec(const Tiling& tiling, DType data, DType weights);

// Where constant weights lie in their row-major tensor.
struct WeightSource {
  int operand = 0;
  int64_t groups = 1;
  int64_t group_step = 0;
  int64_t channel_step = 0;
  int64_t depth_step = 0;
  std::vector<int64_t> taps = {0};  // offsets, in the order that the kernel meets them
};

// One tap of one panel of packed weights.
struct PackedTap {
  std::byte* rows;  // from the header on
  int64_t width;    // output channels, in whole vectors
};

// What a dot product packs weights with. `packed` is all zeros at first.
struct WeightPacker {
  // Lays the weights out as the spec describes, and leaves the factors and the header rows as they are.
  std::vector<PackedTap> copy_taps() const;
  int64_t row_width() const { return spec.row_width(lanes); }
  // The packed weights of the output channels from this one on, which is a multiple of row_width().
  std::byte* weights_at(int64_t group, int64_t channel) const;

  const WeightSource& source;
  const ContractSpec& spec;
  int lanes;
  const Tensor& weights;
  std::byte* packed;
};

// Elements that one group of packed weights takes.
int64_t packed_group_size(const ContractSpec& spec, size_t taps, int lanes);
Pointer add_packed_weights(const WeightSource& source, const ContractSpec& spec, StepBuilder& step);

// The part of the output channels that one call computes.
struct Channels {
  Range groups;
  Interval panels;
};

class Contraction {
 public:
  Contraction(ContractSpec spec, const Tiling& tiling, int64_t groups, PerTensor<Extent> group_steps,
              StepBuilder& step);

  const Tiling& tiling() const { return tiling_; }
  const ContractSpec& spec() const { return spec_; }
  // Splits groups where there are several, else panels.
  Channels channels(Share share) const;
  // The elements before the first panel of these channels, if the weights lie in sections, and else 0.
  Extent start_in_sections(const Channels& channels) const;
  void set_group_steps(PerTensor<Extent> steps) { group_steps_ = std::move(steps); }
  // Of a line, the pixels that meet all panels before the next ones do.
  Extent chunk_pixels(const Extent& pixels) const {
    return chunk_of(ceil_div(pixels, tiling_.pixels)) * tiling_.pixels;
  }

  // One call for each block of the tiling's `channel_block` panels. Each prefetches `ahead` meanwhile.
  void add_line(PerTensor<Pointer> pointers, const Extent& pixels, const Channels& channels,
                const Regions& ahead, Task& task);
  void add_rows(PerTensor<Pointer> pointers, const SlideArguments& slide, const Extent& first_plane,
                const Channels& channels, const Regions& ahead, Task& task);

  void finish();

 private:
  Extent chunk_of(const Extent& units) const;  // of tiles, or of rows
  void add_calls(ContractArguments arguments, const Extent& units, const Extent& tiles_per_unit,
                 const Channels& channels, const Regions& ahead, Task& task);
  std::vector<Prefetch> pace(const Regions& ahead, const Extent& tiles);

  ContractSpec spec_;
  Tiling tiling_;
  int64_t groups_;
  PerTensor<Extent> group_steps_;
  StepBuilder& step_;
  int kernel_;
};

}  // namespace graph_tune
