// What the kernels with a window share. At a fixed width, borders cost nothing: tiles that meet the left or
// right edge have code of their own, which leaves the missing taps out. Rows always clip their range of taps.
#pragma once

#include <optional>

#include "codegen/builder.h"
#include "plan/kernel_spec.h"

namespace graph_tune::emit {

// A register tile of a row.
struct RowTile {
  Index x;  // of its first pixel
  int pixels = 0;
  std::vector<Range> inside;  // for each tap, the tile's pixels that read inside the row
  // In place of `inside`, for a single pixel of a row whose width varies: the taps that read inside it.
  std::optional<std::pair<Index, Index>> taps;
};

// Covers a row with tiles of at most `pixels`. Where the width varies, the last whole tile overlaps the one
// before. Of a signal it covers only `arguments.columns`. At a fixed width, those are the tiles whose first
// pixel is among them.
void for_each_row_tile(Builder& k, const Slide& slide, const SlideArguments& arguments, int pixels,
                       llvm::function_ref<void(const RowTile&)> body);

// The taps of one output row that lie inside the input.
struct RowTaps {
  Index first_row;  // of the input, at tap 0
  Index begin;
  Index end;
};
RowTaps row_taps(Builder& k, const Slide& slide, Index row);

// Where an input row lies, in rows.
Index ring_row(const SlideArguments& arguments, Index row);

// Runs body(plane, tap, offset of that input row) over the window's planes and rows.
void for_each_tap_row(Builder& k, const Slide& slide, const SlideArguments& arguments, const RowTaps& taps,
                      const Extent& row_step, llvm::function_ref<void(Index, Index, Index)> body);

// Runs body(block, its channels) over a range of blocks of `size` channels; a last, partial one gets code of
// its own.
void for_each_block(Builder& k, const Interval& blocks, int64_t channels, int size,
                    llvm::function_ref<void(Index, int)> body);

}  // namespace graph_tune::emit
