// Keeps a large value from spoiling the outputs that do not depend on it. Winograd's transforms mix all the
// pixels of a tile, so every output of the tile gets the rounding error of the largest pixel, or its NaN.
//
// The input transform marks a tile as suspect if its pixels are far larger than those of some output's
// window. The outputs of such a tile are sorted into bands by the largest pixel in their windows. For each
// band, the tile is computed with all larger pixels as zeros, and only that band's outputs are written. A
// window of zeros sums to 0, and one with an infinity or a NaN to NaN, so these need no band of their own.
#pragma once

#include "algorithms/winograd/transforms.h"

namespace graph_tune::winograd {

// Each tile has a record of 32-bit words in scratch memory.
constexpr int kStateWord = 0;
constexpr int kCeilingWord = 1;  // the outputs that remain have only smaller pixels in their windows
// From here on, each output has the factor of its sum. One with a negative factor is not written.
constexpr int kFactorWords = 2;
inline int64_t record_words(const Tiles& tiles) { return kFactorWords + tiles.tile_h * tiles.tile_w; }

enum TileState : int32_t {
  kOrdinary,  // all outputs are written as they are
  kLastBand,
  kFinished,
  kSuspect,    // it has not been examined yet
  kMoreBands,  // another band follows this one
};

// The greatest ratio between the pixels of one band. Larger tiles round more loosely, and so get less.
float band_ratio(const WinogradMatrices& down, const WinogradMatrices& across);

// Writes the factor by which each input channel's values count when pixels are compared. It is 1 if the
// channel has the largest weight of some filter, and as much smaller as its weights are in all of them.
void write_channel_factors(const Tensor& weights, float* factors);

// The kernel that chooses the next band of each tile that has one, and transforms the tile for it. It takes
// the arguments of the input transform.
struct BandSpec {
  static constexpr std::string_view kKind = "winograd band";

  Tiles tiles;
  Access input;

  auto fields() { return std::tie(tiles, input); }
  void emit(emit::Builder& k) const;
};

// The kernel that follows the output transforms. It returns runtime::kRepeat if any tile has another band.
struct RepeatSpec {
  static constexpr std::string_view kKind = "winograd repeat";

  auto fields() { return std::tie(); }
  void emit(emit::Builder& k) const;
};

struct RepeatArguments {
  Pointer records;
  Extent record_words;
  Extent tiles;

  auto fields() { return std::tie(records, record_words, tiles); }
};

}  // namespace graph_tune::winograd
