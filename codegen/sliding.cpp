#include "codegen/sliding.h"

namespace graph_tune::emit {

namespace {

// Neighbouring register tiles of a row that run the same code.
struct TileRun {
  int64_t first_pixel = 0;
  int pixels = 0;
  int64_t tiles = 1;
  std::vector<Range> inside;
};

std::vector<TileRun> tile_runs(const Slide& slide, int pixels) {
  const WindowAxis& window = slide.columns;
  const int64_t width = slide.width.fixed();
  const int64_t tiles = ceil_div(width, pixels);
  const int wide = static_cast<int>(ceil_div(width, tiles));
  // The narrower tiles go to the ends, whose code differs anyway.
  const int64_t narrow = tiles * wide - width;
  const int64_t leading = narrow > 1 ? 1 : 0;

  std::vector<TileRun> runs;
  for (int64_t tile = 0, x = 0; tile < tiles; ++tile) {
    TileRun run{x, tile < leading || tile >= tiles - (narrow - leading) ? wide - 1 : wide};
    for (int64_t tap = 0; tap < window.size; ++tap) {
      const int64_t first = x * window.stride + tap * window.dilation - window.pad;
      run.inside.push_back(steps_inside(first, window.stride, run.pixels, slide.input_width.fixed()));
    }
    x += run.pixels;
    if (!runs.empty() && runs.back().pixels == run.pixels && runs.back().inside == run.inside) {
      ++runs.back().tiles;
    } else {
      runs.push_back(std::move(run));
    }
  }
  return runs;
}

// The taps of a window that starts at `first` and that lie inside an axis of this extent.
std::pair<Index, Index> taps_inside(Builder& k, const WindowAxis& window, Index first, const Extent& extent) {
  const auto taps_before = [&](const Extent& limit) {
    return (max(k.index(limit) - first, k.zero()) + (window.dilation - 1)) / window.dilation;
  };
  return {taps_before(0), min(taps_before(extent), k.index(window.size))};
}

// Whole tiles cover the pixels whose window lies inside, if there are enough. The others are single.
void for_each_varying_tile(Builder& k, const Slide& slide, const Interval& columns, int pixels,
                           llvm::function_ref<void(const RowTile&)> body) {
  const WindowAxis& window = slide.columns;
  const Index first = k.index(columns.begin);
  const Index begin = k.index(max(columns.begin, ceil_div(std::max<int64_t>(window.pad, 0), window.stride)));
  const Extent starts = max(slide.input_width + (window.pad - (window.size - 1) * window.dilation), 0);
  const Index end = k.index(min(columns.end, ceil_div(starts, window.stride)));
  const Index covered =
      k.index(k.ir().CreateSelect(end < begin + pixels, k.zero().value, (end - begin).value));
  k.loop(k.zero(), covered, k.index(pixels), [&](Index done) {
    body({min(done, covered - pixels) + begin, pixels, std::vector(window.size, Range{0, pixels})});
  });
  k.loop(first, k.index(columns.end) - covered, [&](Index number) {
    const Index x = number + k.index(k.ir().CreateSelect(number < begin, k.zero().value, covered.value));
    body({x, 1, {}, taps_inside(k, window, x * window.stride - window.pad, slide.input_width)});
  });
}

}  // namespace

void for_each_row_tile(Builder& k, const Slide& slide, const SlideArguments& arguments, int pixels,
                       llvm::function_ref<void(const RowTile&)> body) {
  // A tile at the border has code of its own, and a long window has too many.
  constexpr int64_t kWidestBorder = 256;
  const bool has_wide_border = slide.columns.size > 16 && (slide.columns.size - 1) * slide.columns.dilation >
                                                              kWidestBorder * slide.columns.stride;
  const Interval columns = slide.is_signal ? arguments.columns : Interval{0, slide.width};
  if (!slide.width.is_fixed() || !slide.input_width.is_fixed() || has_wide_border)
    return for_each_varying_tile(k, slide, columns, pixels, body);
  for (const TileRun& run : tile_runs(slide, pixels)) {
    const auto tiles_before = [&](const Extent& x) {
      return min(ceil_div(max(x - run.first_pixel, 0), run.pixels), run.tiles);
    };
    k.loop({tiles_before(columns.begin), tiles_before(columns.end)},
           [&](Index number) { body({number * run.pixels + run.first_pixel, run.pixels, run.inside}); });
  }
}

RowTaps row_taps(Builder& k, const Slide& slide, Index row) {
  const Index first = row * slide.rows.stride - slide.rows.pad;
  const auto [begin, end] = taps_inside(k, slide.rows, first, slide.input_height);
  return {first, begin, end};
}

Index ring_row(const SlideArguments& arguments, Index row) {
  return (row + arguments.ring_phase) & row.constant(arguments.ring_mask);
}

void for_each_tap_row(Builder& k, const Slide& slide, const SlideArguments& arguments, const RowTaps& taps,
                      const Extent& row_step, llvm::function_ref<void(Index, Index, Index)> body) {
  k.repeat(slide.has_planes ? arguments.planes : 1, [&](Index plane) {
    k.loop(taps.begin, taps.end, [&](Index tap) {
      const Index row = ring_row(arguments, taps.first_row + tap * slide.rows.dilation);
      body(plane, tap, plane * slide.plane_step + row * row_step);
    });
  });
}

void for_each_block(Builder& k, const Interval& blocks, int64_t channels, int size,
                    llvm::function_ref<void(Index, int)> body) {
  const Index begin = k.index(blocks.begin);
  const Index end = k.index(blocks.end);
  const Index whole = k.index(channels / size);
  const int rest = static_cast<int>(channels % size);
  if (channels >= size)
    k.loop(begin, rest > 0 ? min(end, whole) : end, [&](Index block) { body(block, size); });
  if (rest > 0) k.when(whole < end, [&] { body(whole, rest); });
}

}  // namespace graph_tune::emit
