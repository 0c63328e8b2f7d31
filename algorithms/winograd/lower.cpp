// Winograd convolution. A block of tiles is transformed into scratch memory; then, for one block of output
// channels after another, it is multiplied and transformed back. Transformed tiles never leave the cache.
#include <fmt/format.h>

#include "algorithms/contraction/contraction.h"
#include "algorithms/lowering/images.h"
#include "algorithms/winograd/bands.h"
#include "algorithms/winograd/matrices.h"
#include "algorithms/winograd/transforms.h"
#include "algorithms/winograd/weights.h"
#include "algorithms/winograd/winograd.h"
#include "graph/reference.h"

namespace graph_tune::winograd {
namespace {

int64_t in_a_line(DType dtype) { return 64 / static_cast<int64_t>(size_of(dtype)); }

// An odd number of cache lines, so that successive rows fall into different sets.
Extent odd_lines(const Extent& elements, DType dtype) {
  return (ceil_div(elements, in_a_line(dtype)) / 2 * 2 + 1) * in_a_line(dtype);
}

int64_t tile_step(int64_t channels, int lanes, DType dtype) {
  const int64_t elements = round_up(channels, lanes);
  return elements % (16 * in_a_line(dtype)) == 0 ? elements + in_a_line(dtype) : elements;
}

// A tile with a second band repeats the products of its whole block, so a block must not be a whole image.
Tiling in_blocks(Tiling tiling) {
  constexpr int kMostRegisterTiles = 32;
  if (tiling.pixel_block == 0) tiling.pixel_block = kMostRegisterTiles;
  return tiling;
}

// Of a 3-D window, as those of a 2-D one over the channels of all its planes.
Tensor planes_as_channels(const Tensor& weights) {
  const Shape& shape = weights.shape();
  if (shape.size() != 5) return weights;
  const Tensor moved = evaluate(op::Transpose{{0, 2, 1, 3, 4}}, {&weights, 1},
                                {kComputed, {shape[0], shape[2], shape[1], shape[3], shape[4]}});
  return evaluate(op::Reshape{}, {&moved, 1},
                  {kComputed, {shape[0], shape[2] * shape[1], shape[3], shape[4]}});
}

class WinogradCode : public StageCode {
 public:
  WinogradCode(const BoundStage& stage, StepBuilder& step, const std::optional<Folding>& folding)
      : step_(step),
        tiling_(in_blocks(Tiling(stage.schedule, stage.inputs[0].type.dtype, step.target()))),
        tile_h_(stage.schedule[kTileHeight]),
        tile_w_(stage.schedule[kTileWidth]),
        sliding_(bind_sliding(stage, std::get<op::Conv>(stage.op).window, step)),
        depth_(stage.inputs[0].type.shape[1] * sliding_.window[0].size),
        channels_(round_up(stage.result.type.shape[1], step.lanes() / tiling_.spread)),
        panel_(int64_t{tiling_.vectors} * step.lanes() / tiling_.spread),
        block_(tiling_.channel_block > 0 ? std::min(channels_, tiling_.channel_block * panel_) : channels_),
        input_step_(tile_step(is_paired() ? packed_pixel_size(depth_, step.lanes()) : depth_, step.lanes(),
                              factors_)),
        product_step_(tile_step(block_, step.lanes(), kComputed)),
        products_(product_spec(), tiling_.unblocked(), 1, {}, step) {
    const WinogradMatrices down = winograd_matrices(tile_h_, sliding_.window[1]);
    const WinogradMatrices across = winograd_matrices(tile_w_, sliding_.window[2]);
    const int64_t channels = stage.result.type.shape[1];
    positions_ = static_cast<int64_t>(down.input.size() * across.input.size());

    Tiles tiles{sliding_.slide(),
                tile_h_,
                tile_w_,
                down.input,
                across.input,
                depth_,
                folding ? folding->rows : Taps{sliding_.window[1].size},
                folding ? folding->columns : Taps{sliding_.window[2].size},
                has_bands() ? band_ratio(down, across) : 0,
                sliding_.window[0].size};
    record_words_ = record_words(tiles);
    if (has_bands()) {
      band_kernel_ = step.add_kernel(make_kernel(BandSpec{tiles, sliding_.input.access}));
      repeat_kernel_ = step.add_kernel(make_kernel(RepeatSpec{}));
    }
    std::optional<WordScales> words;
    if (in_words()) words = word_scales(*limits_of(stage.op), depth_, down, across);
    input_kernel_ = step.add_kernel(make_kernel(
        InputSpec{tiles, sliding_.input.access, factors_, words ? static_cast<float>(words->data) : 1}));
    tiles.vertical = down.output;
    tiles.horizontal = across.output;
    tiles.channels = channels;
    output_kernel_ = step.add_kernel(
        make_kernel(OutputSpec{tiles, sliding_.finish_spec(std::get<op::Conv>(stage.op).epilogue)}));

    const int operand = stage.inputs[1].buffer.index;
    const WeightTransform transform{folding ? folding->arrange : planes_as_channels,
                                    down.weights,
                                    across.weights,
                                    depth_,
                                    channels,
                                    channels_,
                                    panel_,
                                    block_,
                                    products_.spec().run(),
                                    words,
                                    is_paired() ? step.lanes() : 0};
    const std::string key =
        fmt::format("winograd {}x{} panels {} blocks {} of {} spread {} dot {} paired {} limit {}", tile_h_,
                    tile_w_, panel_, block_, channels_, tiling_.spread, tiling_.dot.number, is_paired(),
                    limits_of(stage.op)->data);
    if (has_bands()) {
      const auto fill = [transform](const Tensor& stored, std::byte* packed) {
        write_channel_factors(transform.arranged(stored), reinterpret_cast<float*>(packed));
      };
      const size_t bytes = round_up(depth_, step.lanes()) * sizeof(float);
      channel_factors_ = step.add_packing({bytes, operand, fill, false, "channel factors"}, kComputed);
    }
    input_factors_ = step.add_packing({transform.bytes(), operand, transform, true, key}, factors_);
    weights_ = input_factors_ + transform.input_factors();
    rows_ = transform.rows();
    if (is_paired())
      packing_kernel_ =
          step.add_kernel(make_kernel(PackPixelsSpec{depth_, products_.spec().input, input_step_}));
    scales_ = weights_ + transform.elements();
    scales_.dtype = kComputed;

    most_tiles_ = min(batch_ * tiles_in(height_), int64_t{tiling_.pixel_block} * tiling_.pixels);
    transformed_ = step.add_scratch(positions_ * odd_lines(most_tiles_ * input_step_, factors_), factors_);
    multiplied_ = step.add_scratch(positions_ * odd_lines(most_tiles_ * product_step_, kComputed), kComputed);
    records_ = step.add_scratch(has_bands() ? most_tiles_ * record_words_ : 0, kComputed);
  }

  void add_share(Share pixels, Share channels, Task& task) override {
    const Range blocks = channels.of(ceil_div(channels_, block_));
    const Extent tiles = tiles_in(height_);
    // Where only the batch varies, large images go one by one, so that their pieces are fixed.
    const int64_t piece = int64_t{tiling_.pixel_block} * tiling_.pixels;
    if (batch_.is_fixed() || !tiles.is_fixed() || tiles.fixed() < pixels.parts * piece)
      return add({0, {0, height_}}, pixels.of(batch_ * tiles), blocks, task);
    task.loop({0, batch_},
              [&](const Extent& image) { add({image, {0, height_}}, pixels.of(tiles), blocks, task); });
  }

  void add_strip(const Strip& strip, Task& task) override {
    add(strip, {0, tiles_in(strip.rows.size())}, {0, ceil_div(channels_, block_)}, task);
  }

  void finish() override { products_.finish(); }

 private:
  bool in_words() const { return factors_ != kComputed; }
  bool has_bands() const { return !in_words(); }
  bool is_paired() const { return tiling_.dot.paired > 0; }

  ContractSpec product_spec() const {
    ContractSpec spec = tiled_spec(tiling_, factors_, factors_);
    spec.depth = depth_;
    spec.channels = channels_;
    spec.input = {factors_, 0, input_step_, {1}};
    spec.finish = {identity_expr(), {{kComputed, 0, product_step_, {1}}}};
    if (in_words()) {
      spec.finish.epilogue.apply(Fn::kMul, 0, spec.finish.epilogue.input(1));
      spec.finish.operands.push_back({kComputed, 0, 0, {1}});
    }
    return spec;
  }

  Extent tiles_in(const Extent& rows) const { return ceil_div(rows, tile_h_) * ceil_div(width_, tile_w_); }

  // `tiles` may run on through the images after the strip's.
  void add(const Strip& strip, const Interval& tiles, Range blocks, Task& task) {
    if (blocks.empty()) return;
    task.for_each_piece(tiles, int64_t{tiling_.pixel_block} * tiling_.pixels, [&](const Interval& piece) {
      const Range inputs{0, round_up(depth_, step_.lanes())};
      add_transforms(input_kernel_, strip, piece, inputs, task);
      // The calls from here to the end of the piece run again while any of its tiles has another band.
      if (has_bands()) add_transforms(band_kernel_, strip, piece, inputs, task);
      if (is_paired()) {
        task.call(packing_kernel_,
                  PackPixelsArguments{transformed_, input_factors_, transformed_, piece.size(), positions_,
                                      odd_lines(piece.size() * input_step_, factors_)});
      }
      // While a piece multiplies, its result and the input of the next are fetched.
      const Interval next{piece.end, min(tiles.end, piece.end + piece.size())};
      Regions ahead;
      if (tiling_.fetches_next_block && !sliding_.slide().has_planes &&
          Extents{piece.begin, next.end, strip.rows.begin, strip.rows.end, width_}.is_fixed()) {
        ahead = result_regions(strip, piece.fixed());
        append(ahead, next.fixed().empty() ? strip.ahead : input_regions(strip, next.fixed()));
      }
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        const Range channels{block * block_, std::min(channels_, (block + 1) * block_)};
        add_products(piece.size(), channels, share_of(ahead, {block - blocks.begin, blocks.size()}), task);
        add_transforms(output_kernel_, strip, piece, channels, task);
      }
      if (has_bands()) task.call(repeat_kernel_, RepeatArguments{records_, record_words_, piece.size()});
    });
  }

  // Visits the image, rows and columns of the result that each row of these tiles covers.
  void for_each_tile_row(const Strip& strip, Range tiles,
                         const std::function<void(const Extent&, Range, Range)>& visit) const {
    const int64_t across = ceil_div(width_.fixed(), tile_w_);
    const int64_t down = ceil_div(strip.rows.fixed().size(), tile_h_);
    for_each_line(tiles, across, [&](int64_t line, Range part) {
      const int64_t top = strip.rows.begin.fixed() + line % down * tile_h_;
      visit(strip.image + line / down, {top, std::min(strip.rows.end.fixed(), top + tile_h_)},
            {part.begin * tile_w_, std::min(width_.fixed(), part.end * tile_w_)});
    });
  }

  Regions result_regions(const Strip& strip, Range tiles) const {
    Regions regions;
    for_each_tile_row(strip, tiles, [&](const Extent& image, Range rows, Range columns) {
      for (const Images& images : sliding_.finish) {
        if (images.access.pixel != 0) append(regions, images.regions(image, rows, columns, channels_));
      }
    });
    return regions;
  }

  // The part that the tiles above have not read.
  Regions input_regions(const Strip& strip, Range tiles) const {
    const auto fresh = [](Range range, const WindowAxis& w, int64_t extent) {
      const int64_t lead = w.size - w.stride - w.pad;
      return Range{std::max<int64_t>(0, range.begin * w.stride + lead),
                   std::min(extent, range.end * w.stride + lead)};
    };
    Regions regions;
    for_each_tile_row(strip, tiles, [&](const Extent& image, Range rows, Range columns) {
      append(regions, sliding_.input.regions(
                          image, fresh(rows, sliding_.window[1], sliding_.input_extents[1].most()),
                          fresh(columns, sliding_.window[2], sliding_.input_extents[2].most()), depth_));
    });
    return regions;
  }

  void add_transforms(int kernel, Strip strip, const Interval& tiles, Range channels, Task& task) const {
    const bool of_input = kernel != output_kernel_;
    const int64_t step = of_input ? input_step_ : product_step_;
    const Extent first_image = strip.image;
    const Pointer scratch = (of_input ? transformed_ : multiplied_) + -channels.begin;
    const Extent per_image = tiles_in(strip.rows.size());
    task.for_each_line(tiles, per_image, [&](const Extent& image, const Interval& part) {
      strip.image = first_image + image;
      const SlideStart start = slide_start(sliding_, strip);
      const Extent before = image * per_image + part.begin - tiles.begin;
      Interval vectors{channels.begin / step_.lanes(), ceil_div(channels.end, step_.lanes())};
      if (of_input) {
        const int64_t of_a_plane = ceil_div(depth_ / sliding_.window[0].size, step_.lanes());
        vectors = {start.first_plane * of_a_plane, (start.first_plane + start.arguments.planes) * of_a_plane};
      }
      const Pointer input = start.input + -(start.first_plane * sliding_.slide().plane_step);
      task.call(kernel, Arguments{.scratch = scratch + before * step,
                                  .images = of_input ? std::vector{input} : start.finish,
                                  .slide = start.arguments,
                                  .tiles = part,
                                  .position_step = odd_lines(tiles.size() * step, scratch.dtype),
                                  .tile_step = step,
                                  .vectors = vectors,
                                  .records = records_ + before * record_words_,
                                  .channel_factors = channel_factors_});
    });
  }

  void add_products(const Extent& tiles, Range channels, const Regions& ahead, Task& task) {
    PerTensor<Extent> steps{odd_lines(tiles * input_step_, factors_),
                            channels.size() * rows_,
                            {odd_lines(tiles * product_step_, kComputed)}};
    // The kernel counts channels from 0, so both pointers step back to where channel 0 would be.
    PerTensor<Pointer> pointers{
        transformed_, weights_ + channels.begin * (positions_ - 1) * rows_, {multiplied_ + -channels.begin}};
    if (in_words()) {
      steps.finish.emplace_back(channels_);
      pointers.finish.push_back(scales_);
    }
    products_.set_group_steps(std::move(steps));
    products_.add_line(std::move(pointers), tiles,
                       {{0, positions_}, Range{channels.begin / panel_, ceil_div(channels.end, panel_)}},
                       ahead, task);
  }

  StepBuilder& step_;
  Tiling tiling_;
  DType factors_ = tiling_.dot.data;  // of transformed tiles and weights
  int tile_h_;
  int tile_w_;
  Sliding sliding_;
  Extent batch_ = sliding_.batch * sliding_.extents[0];  // each plane counts as an image
  Extent height_ = sliding_.extents[1];                  // of the result
  Extent width_ = sliding_.extents[2];
  int64_t depth_;
  int64_t channels_;  // in whole vectors of the products
  int64_t panel_;
  int64_t block_;
  int64_t input_step_;
  int64_t product_step_;
  Contraction products_;
  int64_t positions_ = 0;
  Extent most_tiles_;
  int input_kernel_ = 0;
  int output_kernel_ = 0;
  int packing_kernel_ = 0;  // these two for pairs
  Pointer input_factors_;
  int64_t rows_ = 0;  // of a panel of the weights
  Pointer weights_;
  Pointer scales_;  // of int16 products
  Pointer transformed_;
  Pointer multiplied_;
  int band_kernel_ = 0;  // the rest is for bands
  int repeat_kernel_ = 0;
  int64_t record_words_ = 0;
  Pointer records_;
  Pointer channel_factors_{Pointer::Space::kScratch};
};

}  // namespace

std::unique_ptr<StageCode> lower_tiles(const BoundStage& stage, StepBuilder& step,
                                       const std::optional<Folding>& folding) {
  return std::make_unique<WinogradCode>(stage, step, folding);
}

}  // namespace graph_tune::winograd
