// Winograd's inner product, for cores that add on other pipes than they multiply on. Of each four input
// channels, the first two take one multiplication:
//
//   x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
//
// The last two terms are summed once for a pixel, and once for an output channel. The other two channels are
// multiplied as usual, which keeps both kinds of pipe busy.
//
// That rounds like the plain sum only if data and weights are alike in size. So powers of two bring each
// input channel's weights, each output channel's, and at run time each pixel's data to a mean magnitude
// near 1.
#pragma once

#include <span>

#include "algorithms/lowering/stage_code.h"

namespace graph_tune {

constexpr int kPairedStep = 4;  // input channels

// A packed pixel has its scaled data in whole vectors, and then these two numbers.
constexpr int kPixelsCorrection = 0;
constexpr int kPixelsScale = 1;
constexpr int64_t packed_pixel_size(int64_t depth, int lanes) { return round_up(depth, lanes) + lanes; }

// A panel of weights has these rows, and then one for each input channel of whole steps.
constexpr int kCorrectionsRow = 0;
constexpr int kScalesRow = 1;
constexpr int kLeadingRows = 2;
constexpr int64_t paired_rows(int64_t depth) { return kLeadingRows + round_up(depth, kPairedStep); }

struct PairedPanel {
  float* rows;
  int64_t width;  // whole vectors
};

// Turns the plain weights in all panels of one matrix into what the kernel reads, and writes the factor of
// each input channel. In a pair's rows, each vector of a register tile but the first holds its difference
// from the one before, so that the kernel needs no registers for the sums. An output channel with a weight
// that is not finite gives NaN. A tile reads one panel, or with sections one for each of its vectors.
void pair_weights(std::span<const PairedPanel> panels, int64_t depth, int lanes, float* factors,
                  size_t panels_of_a_tile = 1);

// The kernel that packs pixels. It may write where it reads.
struct PackPixelsSpec {
  static constexpr std::string_view kKind = "pack pixels";

  int64_t depth = 0;
  Access input;
  int64_t packed_step = 0;  // between pixels
  // While it packs, it can prefetch the first panel of weights, so that memory is not idle.
  int64_t prefetched_sections = 0;
  int64_t section_step = 0;

  auto fields() { return std::tie(depth, input, packed_step, prefetched_sections, section_step); }
  void emit(emit::Builder& k) const;
};

struct PackPixelsArguments {
  Pointer input;
  Pointer factors;  // of each group, in whole vectors
  Pointer packed;
  Extent pixels;
  Extent groups = 1;
  Extent group_step;   // of the input, and of the packed pixels
  Extent first_panel;  // as an offset from `factors`

  auto fields() { return std::tie(input, factors, packed, pixels, groups, group_step, first_panel); }
};

}  // namespace graph_tune
