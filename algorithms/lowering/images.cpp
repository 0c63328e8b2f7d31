#include "algorithms/lowering/images.h"

#include "algorithms/scheduling/knobs.h"

namespace graph_tune {

Images images_of(const Bound& tensor) {
  const int rank = tensor.type.rank();
  const auto step = [&](int axis) { return axis >= 2 ? tensor.stride(axis).step : 0; };
  return {tensor.at(), tensor.stride(0).step, step(rank - 3),
          Access{tensor.type.dtype, step(rank - 2), step(rank - 1), tensor.stride(1)}};
}

Regions Images::regions(const Extent& image, Range rows, Range columns, int64_t channels) const {
  std::vector<Run> box = runs_of(access.channel, channels);
  box.insert(box.end(), {{rows.size(), access.row}, {columns.size(), access.pixel}});
  return regions_of(at(image, 0, rows.begin) + columns.begin * access.pixel, box);
}

Slide Sliding::slide() const {
  const bool has_planes = window[0].size != 1 || window[0].pad != 0 || extents[0] != 1;
  // Rows without pixels count as padding, since a kernel may read the nearest pixel of any other row.
  const Extent height = input_extents[1] * (input_extents[2] > 0).indicator();
  return {window[1],
          window[2],
          height,
          input_extents[2],
          extents[2],
          has_planes,
          input.plane_step * window[0].dilation,
          is_signal()};
}

Finish Sliding::finish_spec(const Expr& epilogue) const {
  Finish spec{epilogue};
  for (const Images& images : finish) spec.operands.push_back(images.access);
  return spec;
}

Sliding bind_sliding(const BoundStage& stage, const Window& window, StepBuilder& step) {
  const std::vector<Extent>& extents = stage.result.geometry.extents;
  const Layout layout = channels_last_layout(stage.result.type.rank());
  const Bound input = step.in_memory(stage.inputs[0], layout);
  Sliding sliding{full_window(window),      extents[0],       spatial_extents(input.geometry.extents),
                  spatial_extents(extents), images_of(input), {images_of(stage.result)}};
  for (size_t i = 2; i < stage.inputs.size(); ++i)
    sliding.finish.push_back(images_of(step.in_memory(stage.inputs[i], layout)));
  const int lookahead = stage.schedule[kLookahead];
  sliding.input.access.look_ahead = (lookahead & kLookAtInput) != 0;
  for (Images& images : sliding.finish) images.access.look_ahead = (lookahead & kLookAtResult) != 0;
  return sliding;
}

SlideStart slide_start(const Sliding& sliding, const Strip& strip) {
  const Extent image = strip.image / sliding.extents[0];
  const Extent plane = strip.image % sliding.extents[0];
  const WindowAxis& axis = sliding.window[0];
  const Extent first = plane * axis.stride - axis.pad;
  const Interval taps = steps_inside(first, axis.dilation, axis.size, sliding.input_extents[0]);
  SlideStart start{sliding.input.at(image, first + taps.begin * axis.dilation),
                   {},
                   {strip.rows, strip.input_mask, strip.input_shift, taps.size()},
                   taps.begin};
  if (sliding.is_signal()) start.arguments.columns = strip.columns.value_or(Interval{0, sliding.extents[2]});
  for (const Images& images : sliding.finish)
    start.finish.push_back(images.at(image, plane, start.finish.empty() ? strip.result_shift : Extent()));
  return start;
}

void for_each_strip(const Sliding& sliding, Share share, int pixels, int block, Task& task,
                    const std::function<void(const Strip&)>& visit) {
  const auto& [planes, height, width] = sliding.extents;
  const Extent length = sliding.is_signal() ? ceil_div(width, pixels) : height;
  task.for_each_line(share.of(sliding.batch * planes * length), length,
                     [&](const Extent& image, const Interval& part) {
                       if (!sliding.is_signal()) return visit({image, part});
                       task.for_each_piece(part, block, [&](const Interval& tiles) {
                         visit({.image = image,
                                .rows = {0, 1},
                                .columns = Interval{tiles.begin * pixels, min(tiles.end * pixels, width)}});
                       });
                     });
}

}  // namespace graph_tune
