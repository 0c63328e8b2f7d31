// Direct convolution. A transposed convolution is one direct convolution for each phase of its strides.
#include <numeric>

#include "algorithms/direct/direct.h"
#include "algorithms/lowering/images.h"

namespace graph_tune::direct {
namespace {

// Along one axis, the window's tap i is the weights' tap first + i * step.
struct TapChoice {
  int64_t first = 0;
  int64_t step = 1;
};

struct Phase {
  Sliding sliding;
  std::array<TapChoice, 3> taps;
};

// Narrows a phase to the outputs offset, offset + stride, ... along one axis of a transposed convolution.
Phase phase_along(Phase phase, int axis, int64_t offset) {
  const WindowAxis whole = phase.sliding.window[axis];
  const int64_t period = whole.stride / std::gcd(whole.stride, whole.dilation);
  int64_t last = whole.size - 1;  // the last tap that reaches these outputs; it reads the earliest input
  while (last >= 0 && (offset + whole.pad - last * whole.dilation) % whole.stride != 0) --last;
  phase.taps[axis] = {last, -period};
  phase.sliding.window[axis] = {last < 0 ? 0 : last / period + 1, 1, period * whole.dilation / whole.stride,
                                last < 0 ? 0 : (last * whole.dilation - offset - whole.pad) / whole.stride};
  phase.sliding.extents[axis] = ceil_div(phase.sliding.extents[axis] - offset, whole.stride);
  for (Images& images : phase.sliding.finish) {
    Extent& step = axis == 0 ? images.plane_step : axis == 1 ? images.access.row : images.access.pixel;
    images.origin = images.origin + offset * step;
    step = step * whole.stride;
  }
  return phase;
}

std::vector<Phase> phases_of(const Sliding& sliding, bool transposed) {
  std::vector<Phase> phases = {{sliding}};
  for (int axis = 0; transposed && axis < 3; ++axis) {
    std::vector<Phase> finer;
    for (const Phase& phase : phases) {
      const Extent needed = min(sliding.window[axis].stride, sliding.extents[axis]);
      const int64_t offsets = needed.is_fixed() ? needed.fixed() : sliding.window[axis].stride;
      for (int64_t offset = 0; offset < offsets; ++offset) finer.push_back(phase_along(phase, axis, offset));
    }
    phases = std::move(finer);
  }
  return phases;
}

struct Weights {
  Pointer origin;
  Extent group_step;
};

Weights bind_weights(const Bound& weights, const Phase& phase, int64_t groups, ContractSpec& spec,
                     StepBuilder& step) {
  const auto& [planes, rows, columns] = phase.taps;
  const Window3& window = phase.sliding.window;
  if (!weights.constant) {
    const Images images = images_of(weights);
    const Access& by = images.access;
    spec.weights = by.dtype;
    spec.strides = {by.row * rows.step,
                    by.pixel * columns.step,
                    {images.batch_step},
                    images.plane_step * planes.step,
                    by.channel.step};
    return {images.at(0, planes.first, rows.first) + columns.first * by.pixel,
            spec.channels * images.batch_step};
  }
  const auto size = spatial_extents(weights.type.shape);
  const int64_t area = size[0] * size[1] * size[2];
  WeightSource source{weights.buffer.index,      groups, (spec.channels * spec.depth * area).fixed(),
                      spec.depth.fixed() * area, area,   {}};
  for (int64_t d = 0; d < window[0].size; ++d) {
    for (int64_t h = 0; h < window[1].size; ++h) {
      const int64_t row = (planes.first + d * planes.step) * size[1] + rows.first + h * rows.step;
      for (int64_t w = 0; w < window[2].size; ++w)
        source.taps.push_back(row * size[2] + columns.first + w * columns.step);
    }
  }
  return {add_packed_weights(source, spec, step), packed_group_size(spec, source.taps.size(), step.lanes())};
}

// The phase as a contraction without a window, if its one tap is always inside.
std::optional<Pointwise> as_pointwise(const Sliding& sliding, const Weights& weights) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!reads_single_pixels(sliding.window[axis], sliding.input_extents[axis], sliding.extents[axis]))
      return std::nullopt;
  }
  const Images& in = sliding.input;
  Pointwise pointwise{{sliding.batch, sliding.extents[0], sliding.extents[1], sliding.extents[2]},
                      {},
                      2,
                      sliding.window[1].stride};
  pointwise.operands = {
      {in.origin,
       {in.batch_step, in.plane_step * sliding.window[0].stride, in.access.row * sliding.window[1].stride,
        in.access.pixel * sliding.window[2].stride}},
      {weights.origin, {0, 0, 0, 0}}};
  for (const Images& out : sliding.finish) {
    pointwise.operands.finish.push_back(
        {out.origin, {out.batch_step, out.plane_step, out.access.row, out.access.pixel}});
  }
  return pointwise;
}

class WindowedCode : public StageCode {
 public:
  WindowedCode(Sliding sliding, Pointer weights, Contraction contraction)
      : sliding_(std::move(sliding)), weights_(std::move(weights)), contraction_(std::move(contraction)) {}

  void add_share(Share pixels, Share channels, Task& task) override {
    const Tiling& tiling = contraction_.tiling();
    for_each_strip(sliding_, pixels, tiling.pixels, tiling.pixel_block, task,
                   [&](const Strip& strip) { add(strip, channels, task); });
  }
  void add_strip(const Strip& strip, Task& task) override { add(strip, {}, task); }
  void finish() override { contraction_.finish(); }

 private:
  void add(const Strip& strip, Share channels, Task& task) {
    const SlideStart start = slide_start(sliding_, strip);
    contraction_.add_rows({start.input, weights_, start.finish}, start.arguments, start.first_plane,
                          contraction_.channels(channels), strip.ahead, task);
  }

  Sliding sliding_;
  Pointer weights_;
  Contraction contraction_;
};

std::unique_ptr<StageCode> lower_phase(const BoundStage& stage, const Phase& phase, StepBuilder& step) {
  const auto& conv = std::get<op::Conv>(stage.op);
  const Sliding& sliding = phase.sliding;
  const Tiling tiling(stage.schedule, stage.inputs[0].type.dtype, step.target());
  ContractSpec spec = tiled_spec(tiling, stage.inputs[0].type.dtype, stage.inputs[1].type.dtype);
  spec.depth = stage.inputs[1].type.shape[1];
  spec.channels = stage.result.type.shape[1] / conv.groups;
  spec.input = sliding.input.access;
  spec.finish = sliding.finish_spec(conv.epilogue);
  const Weights weights = bind_weights(stage.inputs[1], phase, conv.groups, spec, step);

  PerTensor<Extent> group_steps;
  if (conv.groups > 1) {
    group_steps = {spec.input.channel.at(spec.depth), weights.group_step};
    for (const Images& images : sliding.finish)
      group_steps.finish.push_back(images.access.channel.at(spec.channels));
  }
  std::optional<Pointwise> pointwise = as_pointwise(sliding, weights);
  if (tiling.dot.paired > 0) {
    pointwise.value().set_pixel_steps(spec);
    return lower_paired(*std::move(pointwise), spec, tiling, step);
  }
  // Without a window, tiles must be able to cross rows.
  if (pointwise && (pointwise->row_stride > 1 || pointwise->first_axis_of_line() > 2)) pointwise.reset();
  if (pointwise) {
    pointwise->set_pixel_steps(spec);
  } else {
    spec.window = {sliding.slide(), sliding.window[0].size};
  }
  Contraction contraction(std::move(spec), tiling, conv.groups, std::move(group_steps), step);
  if (pointwise) return lower_pointwise(*std::move(pointwise), std::move(contraction));
  return std::make_unique<WindowedCode>(sliding, weights.origin, std::move(contraction));
}

class PhasedCode : public StageCode {
 public:
  explicit PhasedCode(std::vector<std::unique_ptr<StageCode>> phases) : phases_(std::move(phases)) {}

  void add_share(Share pixels, Share channels, Task& task) override {
    for (const auto& phase : phases_) phase->add_share(pixels, channels, task);
  }
  void finish() override {
    for (const auto& phase : phases_) phase->finish();
  }

 private:
  std::vector<std::unique_ptr<StageCode>> phases_;
};

}  // namespace

std::unique_ptr<StageCode> lower_convolution(const BoundStage& stage, StepBuilder& step) {
  const auto& conv = std::get<op::Conv>(stage.op);
  std::vector<std::unique_ptr<StageCode>> phases;
  for (const Phase& phase : phases_of(bind_sliding(stage, conv.window, step), conv.transposed)) {
    phases.push_back(lower_phase(stage, phase, step));
  }
  if (phases.size() == 1) return std::move(phases.front());
  return std::make_unique<PhasedCode>(std::move(phases));
}

}  // namespace graph_tune::direct
