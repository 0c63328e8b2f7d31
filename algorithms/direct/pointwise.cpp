// Contractions without a window, whose register tiles run on across rows and images.
#include <algorithm>
#include <numeric>

#include "algorithms/direct/direct.h"

namespace graph_tune::direct {

namespace {

// The innermost axis longer than 1, along which pixels follow each other.
int pixel_axis(const std::vector<Extent>& extents) {
  int axis = static_cast<int>(extents.size()) - 1;
  while (axis > 0 && extents[axis] == 1) --axis;
  return axis;
}

class PointwiseCode : public StageCode {
 public:
  PointwiseCode(Pointwise pointwise, Contraction contraction)
      : pointwise_(std::move(pointwise)),
        contraction_(std::move(contraction)),
        first_axis_(pointwise_.first_axis_of_line()),
        line_(pointwise_.pixels_from(first_axis_)) {}

  void add_share(Share pixels, Share channels, Task& task) override {
    task.for_each_line(
        pixels.of(pointwise_.pixels_from(0)), line_, [&](const Extent& line, const Interval& part) {
          const PerTensor<Pointer> pointers = pointwise_.pointers_at(first_axis_, line, part.begin, {});
          contraction_.add_line(pointers, part.size(), contraction_.channels(channels),
                                after_first_chunk(pointers.input, part.size()), task);
        });
  }

  void add_strip(const Strip& strip, Task& task) override {
    task.for_each_line(pointwise_.pixels_of(strip), line_, [&](const Extent& line, const Interval& part) {
      contraction_.add_line(pointwise_.pointers_at(first_axis_, line, part.begin, strip), part.size(),
                            contraction_.channels({}), strip.ahead, task);
    });
  }

  void finish() override { contraction_.finish(); }

 private:
  // Prefetching this evenly stays one chunk ahead, if the input lies pixel by pixel.
  Regions after_first_chunk(const Pointer& input, const Extent& pixels) const {
    const ContractSpec& spec = contraction_.spec();
    const Extent chunk = contraction_.chunk_pixels(pixels);
    if (!pixels.is_fixed() || chunk.fixed() >= pixels.fixed() || spec.input.channel != Stride{1}) return {};
    return regions_of(input + chunk * spec.input.pixel, {{spec.depth, 1}, {pixels, spec.input.pixel}});
  }

  Pointwise pointwise_;
  Contraction contraction_;
  int first_axis_;  // of a line
  Extent line_;
};

}  // namespace

int Pointwise::first_axis_of_line(bool counts_input) const {
  const int inner = pixel_axis(extents);
  const auto continues_line = [&](int axis) {
    const Extent pixels = pixels_from(axis + 1);
    const auto is_even = [&](const Operand& operand) {
      return operand.steps[axis] == operand.steps[inner] * pixels;
    };
    // A tile has one set of weights.
    return extents[axis] == 1 ||
           (operands.weights.steps[axis] == 0 && (!counts_input || is_even(operands.input)) &&
            std::ranges::all_of(operands.finish, is_even));
  };
  int first = static_cast<int>(extents.size());
  while (first > 0 && continues_line(first - 1)) --first;
  return first;
}

Extent Pointwise::pixels_from(int axis) const {
  return std::accumulate(extents.begin() + axis, extents.end(), Extent(1), std::multiplies());
}

PerTensor<Pointer> Pointwise::pointers_at(int first_axis, const Extent& line, const Extent& pixel,
                                          const Strip& strip) const {
  std::vector<Extent> place(first_axis);
  Extent rest = line;
  for (int axis = first_axis; axis-- > 0; rest = rest / extents[axis]) place[axis] = rest % extents[axis];
  const auto at = [&](const Operand& operand, const Extent& shift) {
    Extent offset = shift + pixel * operand.steps[pixel_axis(extents)];
    for (int axis = 0; axis < first_axis; ++axis) offset += place[axis] * operand.steps[axis];
    return operand.origin + offset;
  };
  PerTensor<Pointer> pointers{
      at(operands.input, strip.input_shift * (operands.input.steps[row_axis] / row_stride)),
      at(operands.weights, 0)};
  for (const Operand& operand : operands.finish)
    pointers.finish.push_back(
        at(operand, pointers.finish.empty() ? strip.result_shift * operand.steps[row_axis] : Extent()));
  return pointers;
}

Interval Pointwise::pixels_of(const Strip& strip) const {
  const Extent row = pixels_from(row_axis + 1);
  const Extent start = strip.image * extents[row_axis];
  return {(start + strip.rows.begin) * row, (start + strip.rows.end) * row};
}

void Pointwise::set_pixel_steps(ContractSpec& spec) const {
  const auto set = [axis = pixel_axis(extents)](Access& access, const Operand& operand) {
    access.row = 0;
    access.pixel = operand.steps[axis];
  };
  set(spec.input, operands.input);
  for (size_t i = 0; i < operands.finish.size(); ++i) set(spec.finish.operands[i], operands.finish[i]);
}

std::unique_ptr<StageCode> lower_pointwise(Pointwise pointwise, Contraction contraction) {
  return std::make_unique<PointwiseCode>(std::move(pointwise), std::move(contraction));
}

}  // namespace graph_tune::direct
