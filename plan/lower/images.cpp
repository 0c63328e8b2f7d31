#include "plan/lower/images.h"

namespace graph_tune {

Extents3 spatial_extents(const Shape& shape) {
  Extents3 extents = {1, 1, 1};
  std::copy_backward(shape.begin() + 2, shape.end(), extents.end());
  return extents;
}

Window3 full_window(const Window& window) {
  Window3 full;
  std::ranges::copy_backward(window, full.end());
  return full;
}

Images images_of(const Bound& tensor) {
  const int rank = tensor.type.rank();
  const auto step = [&](int axis) { return axis >= 2 ? tensor.stride(axis).step : 0; };
  return {tensor.at(), tensor.stride(0).step, step(rank - 3),
          Access{step(rank - 2), step(rank - 1), tensor.stride(1)}};
}

Regions Images::regions(int64_t image, Range rows, Range columns, int64_t channels) const {
  std::vector<Run> box = runs_of(access.channel, channels);
  box.insert(box.end(), {{rows.size(), access.row}, {columns.size(), access.pixel}});
  return regions_of(advanced(at(image, 0, rows.begin), columns.begin * access.pixel), box);
}

Slide Sliding::slide() const {
  const bool has_planes = window[0].size != 1 || window[0].pad != 0 || extents[0] > 1;
  return {window[1],
          window[2],
          input_extents[1],
          input_extents[2],
          extents[2],
          has_planes,
          input.plane_step * window[0].dilation};
}

Finish Sliding::finish_spec(const Expr& epilogue) const {
  Finish spec{epilogue, finish.front().access};
  for (size_t i = 1; i < finish.size(); ++i) spec.extras.push_back(finish[i].access);
  return spec;
}

Sliding bind_sliding(const BoundStage& stage, const Window& window, StepBuilder& step) {
  const Shape& shape = stage.result.type.shape;
  const Layout layout = channels_last_layout(stage.result.type.rank());
  Sliding sliding{full_window(window),
                  shape[0],
                  spatial_extents(stage.inputs[0].type.shape),
                  spatial_extents(shape),
                  images_of(step.in_memory(stage.inputs[0], layout)),
                  {images_of(stage.result)}};
  for (size_t i = 2; i < stage.inputs.size(); ++i) {
    sliding.finish.push_back(images_of(step.in_memory(stage.inputs[i], layout)));
  }
  sliding.input.access.look_ahead = (stage.schedule.lookahead & kLookAtInput) != 0;
  for (Images& images : sliding.finish)
    images.access.look_ahead = (stage.schedule.lookahead & kLookAtResult) != 0;
  return sliding;
}

SlideCall slide_call(const Sliding& sliding, const Strip& strip) {
  const int64_t image = strip.image / sliding.extents[0];
  const int64_t plane = strip.image % sliding.extents[0];
  const WindowAxis& axis = sliding.window[0];
  const int64_t first = plane * axis.stride - axis.pad;
  const Range taps = steps_inside(first, axis.dilation, axis.size, sliding.input_extents[0]);

  SlideCall call{sliding.input.at(image, first + taps.begin * axis.dilation),
                 {},
                 {strip.rows.begin, strip.rows.end, strip.input_mask, strip.input_shift, taps.size()},
                 taps.begin};
  for (const Images& images : sliding.finish) {
    call.finish.push_back(images.at(image, plane, call.finish.empty() ? strip.result_shift : 0));
  }
  return call;
}

}  // namespace graph_tune
