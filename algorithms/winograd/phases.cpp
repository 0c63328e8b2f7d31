// Winograd over an input whose phases are folded into its channels, a few rows at a time in scratch memory.
// The folded channels are ordered by column phase, row phase and channel, so each input row is copied evenly.
#include <bit>

#include "algorithms/lowering/images.h"
#include "algorithms/map/map.h"
#include "algorithms/winograd/winograd.h"

namespace graph_tune::winograd {
namespace {

constexpr int64_t kFewChannels = 8;

// The taps of weight zero that go before the window, so that it starts at phase 0.
int64_t leading_taps(const WindowAxis& axis) { return round_up(axis.pad, axis.stride) - axis.pad; }

Taps taps_of(const WindowAxis& axis) { return {axis.size, leading_taps(axis), axis.stride}; }

Tensor folded_weights(const Tensor& weights, const WindowAxis& rows, const WindowAxis& columns) {
  const int64_t depth = weights.shape()[1];
  const Shape shape = {weights.shape()[0], depth * rows.stride * columns.stride, folded_axis(rows).size,
                       folded_axis(columns).size};
  Tensor folded({DType::kFloat32, shape});
  const std::span<float> to = folded.values<float>();
  std::ranges::fill(to, 0.0F);
  int64_t at = 0;
  for (const float weight : weights.values<float>()) {
    const int64_t x = at % columns.size + leading_taps(columns);
    const int64_t y = at / columns.size % rows.size + leading_taps(rows);
    const int64_t plane = at++ / columns.size / rows.size;
    const int64_t channel = (x % columns.stride * rows.stride + y % rows.stride) * depth + plane % depth;
    to[((plane / depth * shape[1] + channel) * shape[2] + y / rows.stride) * shape[3] + x / columns.stride] =
        weight;
  }
  return folded;
}

class FoldedCode : public StageCode {
 public:
  FoldedCode(const BoundStage& stage, StepBuilder& step)
      : conv_(std::get<op::Conv>(stage.op)),
        rows_(conv_.window[0]),
        input_(images_of(step.in_memory(stage.inputs[0], channels_last_layout(4)))),
        shape_(stage.inputs[0].type.shape),
        batch_(stage.result.geometry.extents[0]),
        height_(stage.result.type.shape[2]),
        tile_h_(stage.schedule[kTileHeight]) {
    const WindowAxis columns = conv_.window[1];
    const int64_t across = ceil_div(stage.result.type.shape[3], stage.schedule[kTileWidth]);
    piece_ = ceil_div(kFoldedTilesAtATime, across) * tile_h_;
    slots_ = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(piece_ + folded_axis(rows_).size - 1)));

    const int64_t depth = shape_[1] * rows_.stride * columns.stride;
    folded_.type = {DType::kFloat32,
                    {shape_[0], depth, shape_[2] / rows_.stride, shape_[3] / columns.stride}};
    row_step_ = depth * folded_.type.shape[3];
    folded_.geometry = geometry_of(folded_.type.shape, {Shape{0, 1, row_step_, depth}});
    folded_.buffer = step.add_scratch(slots_ * row_step_, folded_.type.dtype);
    copy_kernel_ = step.add_kernel(make_kernel(row_copy(step.lanes())));

    conv_.window = {folded_axis(rows_), folded_axis(columns)};
    const Op op = conv_;
    BoundStage inner{op, stage.inputs, stage.result, stage.layout, stage.schedule};
    inner.inputs[0] = folded_;
    if (inner.schedule[kPixelBlock] == 0)
      inner.schedule[kPixelBlock] =
          static_cast<int>(ceil_div(piece_ / tile_h_ * across, stage.schedule[kPixels]));
    const auto arrange = [rows = rows_, columns](const Tensor& weights) {
      return folded_weights(weights, rows, columns);
    };
    tiles_ = lower_tiles(inner, step, Folding{arrange, taps_of(rows_), taps_of(columns)});
  }

  // Threads that split the channels would each fold the same rows, so they split the rows further.
  void add_share(Share pixels, Share channels, Task& task) override {
    const Share share{pixels.part * channels.parts + channels.part, pixels.parts * channels.parts};
    const int64_t tile_rows = ceil_div(height_, tile_h_);
    for_each_share_of_rows(batch_, tile_rows, share, task, [&](const Extent& image, const Interval& own) {
      add_strip({image, {own.begin * tile_h_, min(height_, own.end * tile_h_)}}, task);
    });
  }

  void add_strip(const Strip& strip, Task& task) override {
    const WindowAxis& window = conv_.window[0];
    const Range rows = strip.rows.fixed();
    // A chain may lack the rows that only zero weights meet, so their neighbours stand in for them.
    const int64_t first_read = std::max<int64_t>(0, rows.begin * rows_.stride - rows_.pad);
    const int64_t last_read = (rows.end - 1) * rows_.stride - rows_.pad + rows_.size - 1;
    int64_t next = std::max<int64_t>(0, rows.begin - window.pad);
    for (int64_t row = rows.begin; row < rows.end; row += piece_) {
      const Range piece{row, std::min(rows.end, row + piece_)};
      for (; next < std::min(piece.end - window.pad + window.size - 1, folded_.type.shape[2]); ++next) {
        for (int64_t phase = 0; phase < rows_.stride; ++phase) {
          const int64_t from =
              std::min(std::max(std::min(next * rows_.stride + phase, last_read), first_read), shape_[2] - 1);
          const Pointer to = folded_.at((next & (slots_ - 1)) * row_step_ + phase * shape_[1]);
          task.call(
              copy_kernel_,
              map::Arguments{
                  {to, input_.at(strip.image, 0, (from + strip.input_shift.fixed()) & strip.input_mask)}, 1});
        }
      }
      tiles_->add_strip({strip.image, piece, 0, slots_ - 1, strip.result_shift}, task);
    }
  }

  void finish() override { tiles_->finish(); }

 private:
  map::Spec row_copy(int lanes) const {
    const Space space{
        {shape_[3], shape_[1]},
        {false, false},
        {{{}, {{shape_[1] * rows_.stride}, {1}}}, {{}, {{input_.access.pixel}, input_.access.channel}}}};
    const Nest nest = make_nest(space, {{0, 0}, space.extents}, 1, lanes, Crossing::kInnermost);
    return {nest, identity_expr(), 1, {0, 0}};
  }

  op::Conv conv_;  // with the folded window
  WindowAxis rows_;
  Images input_;
  Shape shape_;  // of the input
  Extent batch_;
  int64_t height_;
  int64_t tile_h_;
  int64_t piece_ = 0;  // rows of the result that are computed at a time
  int64_t slots_ = 0;  // folded rows that are kept
  int64_t row_step_ = 0;
  Bound folded_;
  int copy_kernel_ = 0;
  std::unique_ptr<StageCode> tiles_;
};

}  // namespace

WindowAxis folded_axis(const WindowAxis& axis) {
  return {ceil_div(axis.size, axis.stride), 1, 1, ceil_div(axis.pad, axis.stride)};
}

bool folds_phases(const Window3& window, const Shape& input) {
  if (input.size() != 4 || input[1] >= kFewChannels || window[1].stride * window[2].stride == 1) return false;
  const auto folds = [](const WindowAxis& axis, int64_t extent) {
    return axis.pad >= 0 && axis.stride <= axis.size && extent > 0 && extent % axis.stride == 0 &&
           leading_taps(axis) + axis.size <= round_up(axis.size, axis.stride) &&
           !taps_of(axis).whole().empty();
  };
  return folds(window[1], input[2]) && folds(window[2], input[3]);
}

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  const Extents& extents = stage.inputs[0].geometry.extents;
  const bool is_fixed = stage.inputs[0].constant || Extents(extents.begin() + 1, extents.end()).is_fixed();
  if (!is_fixed ||
      !folds_phases(full_window(std::get<op::Conv>(stage.op).window), stage.inputs[0].type.shape))
    return lower_tiles(stage, step);
  return std::make_unique<FoldedCode>(stage, step);
}

}  // namespace graph_tune::winograd
