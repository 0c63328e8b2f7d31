// Depthwise convolution and pooling. An average is a sum whose epilogue divides by the count.
#include "algorithms/contraction/contraction.h"
#include "algorithms/depthwise/depthwise.h"
#include "algorithms/lowering/images.h"
#include "graph_tune/error.h"

namespace graph_tune::depthwise {
namespace {

// The count of each output pixel.
Tensor tap_counts(const op::Pool& pool, const Shape& input, Shape shape) {
  shape[0] = shape[1] = 1;
  Tensor table({DType::kFloat32, shape});
  int64_t pixel = 0;
  for (float& entry : table.values<float>()) {
    int64_t count = 1;
    int64_t rest = pixel++;
    for (size_t axis = pool.window.size(); axis-- > 0; rest /= shape[axis + 2]) {
      const WindowAxis& w = pool.window[axis];
      const int64_t start = rest % shape[axis + 2] * w.stride;
      count *=
          pool.counted_end_pads.empty()
              ? steps_inside(start - w.pad, w.dilation, w.size, input[axis + 2]).size()
              : steps_inside(start, w.dilation, w.size, w.pad + input[axis + 2] + pool.counted_end_pads[axis])
                    .size();
    }
    entry = static_cast<float>(std::max<int64_t>(count, 1));  // a dilated window may miss the image
  }
  return table;
}

Expr averaging(const op::Pool& pool, const BoundStage& stage, Sliding& sliding, StepBuilder& step) {
  // Where the image varies, every tap counts.
  const bool is_fixed = std::ranges::all_of(sliding.input_extents, &Extent::is_fixed);
  Tensor table({DType::kFloat32, {}});
  table.values<float>()[0] =
      static_cast<float>(sliding.window[0].size * sliding.window[1].size * sliding.window[2].size);
  if (is_fixed) table = tap_counts(pool, stage.inputs[0].type.shape, stage.result.type.shape);
  const auto [least, most] = std::ranges::minmax(table.values<float>());
  if (least != most) sliding.finish.push_back(images_of(step.add_table(table, "tap counts")));
  Expr expr;
  const int sum = expr.input(0);
  // The reciprocal would be quicker, but 49 ones times 1/49 are not 1.
  expr.apply(Fn::kDiv, sum, least == most ? expr.real(least) : expr.input(1));
  return expr;
}

class DepthwiseCode : public StageCode {
 public:
  DepthwiseCode(const BoundStage& stage, StepBuilder& step)
      : lanes_(step.lanes()), pixels_(stage.schedule[kPixels]) {
    const auto* conv = std::get_if<op::Conv>(&stage.op);
    const auto* pool = std::get_if<op::Pool>(&stage.op);
    sliding_ = bind_sliding(stage, conv != nullptr ? conv->window : pool->window, step);
    Spec spec{.slide = sliding_.slide(),
              .plane_taps = sliding_.window[0].size,
              .channels = stage.result.type.shape[1],
              .input = sliding_.input.access,
              .pixels = pixels_,
              .channels_outermost = stage.schedule[kOrder] == 1};
    Expr epilogue = identity_expr();
    if (conv != nullptr) {
      epilogue = conv->epilogue;
      spec.sums = sum_type(epilogue);
      spec.group = group_ = stage.inputs[1].type.shape[1];
      spec.multiplier = static_cast<int>(spec.channels / conv->groups / group_);
      weights_ = pack(stage.inputs[1], spec, step);
    } else if (pool->kind == op::Pool::Kind::kMax) {
      spec.combine = Spec::Combine::kMax;
      spec.sums = spec.input.dtype;
      epilogue = identity_expr(spec.sums);
    } else {
      spec.combine = Spec::Combine::kSum;
      epilogue = averaging(*pool, stage, sliding_, step);
    }
    spec.finish = sliding_.finish_spec(epilogue);
    vectors_ = ceil_div(spec.channels, lanes_);
    kernel_ = step.add_kernel(make_kernel(std::move(spec)));
  }

  void add_share(Share pixels, Share channels, Task& task) override {
    for_each_strip(sliding_, pixels, pixels_, 0, task,
                   [&](const Strip& strip) { add(strip, channels.of(vectors_), task); });
  }
  void add_strip(const Strip& strip, Task& task) override { add(strip, {0, vectors_}, task); }

 private:
  int64_t plane_area() const { return sliding_.window[1].size * sliding_.window[2].size; }

  Pointer pack(const Bound& weights, const Spec& spec, StepBuilder& step) const {
    const int64_t area = spec.plane_taps * plane_area();
    const int64_t columns = sliding_.window[2].size;
    WeightSource source{
        .operand = weights.buffer.index, .channel_step = group_ * area, .depth_step = 1, .taps = {}};
    for (int64_t row = 0; row < area; row += columns) {
      for (int64_t member = 0; member < group_; ++member) source.taps.push_back(member * area + row);
    }
    return add_packed_weights(source, {.depth = columns, .channels = spec.channels, .weights = spec.sums},
                              step);
  }

  void add(const Strip& strip, Range vectors, Task& task) const {
    if (vectors.empty()) return;
    const SlideStart start = slide_start(sliding_, strip);
    const Pointer weights =
        weights_ ? *weights_ + start.first_plane * (plane_area() * group_ * lanes_) : start.input;
    task.call(kernel_, Arguments{start.input, weights, start.finish, start.arguments, vectors});
  }

  int lanes_;
  int pixels_;  // of a register tile
  Sliding sliding_;
  std::optional<Pointer> weights_;
  int64_t group_ = 1;
  int64_t vectors_ = 0;
  int kernel_ = 0;
};

}  // namespace

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  return std::make_unique<DepthwiseCode>(stage, step);
}

}  // namespace graph_tune::depthwise
