// Pad: a Concat with constants, or a Resample that repeats the input.
#include <algorithm>

#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

int64_t source_of(int64_t index, int64_t extent, std::string_view mode) {
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(index, 0, extent - 1);
  const int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  const int64_t phase = (index % period + period) % period;
  return phase < extent ? phase : period - phase;
}

NodeId fill_value(const OperatorUse& use) {
  Builder& b = use.builder;
  const DType dtype = b.dtype(use.tensor(0));
  if (use.find("value") != nullptr)
    return b.scalar(use.real("value"), is_real(dtype) ? dtype : DType::kFloat32);
  if (!use.has(2) || b.type(use.tensor(2)).elements() == 0) return b.scalar(0, dtype);
  return b.reshape(use.tensor(2), {});
}

NodeId pad_with(Builder& b, NodeId x, const Shape& before, const Shape& after, NodeId value) {
  for (int axis = b.rank(x) - 1; axis >= 0; --axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const auto border = [&](int64_t width) {
      Shape shape = b.shape(x);
      shape[axis] = width;
      return b.expand(value, shape);
    };
    x = b.concat({border(before[axis]), x, border(after[axis])}, axis);
  }
  return x;
}

NodeId pad_from_input(Builder& b, NodeId x, const Shape& before, const Shape& after, std::string_view mode) {
  op::Resample resample;
  Shape shape = b.shape(x);
  for (int axis = 0; axis < b.rank(x); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const int64_t extent = shape[axis];
    if (extent == 0) reject("axis {} is empty, so it has nothing to repeat", axis);
    shape[axis] += before[axis] + after[axis];
    check_shape(shape);
    b.charge(shape[axis] * 4);
    op::AxisTaps& taps = resample.axes.emplace_back(op::AxisTaps{.axis = axis});
    for (int64_t index = -before[axis]; index < extent + after[axis]; ++index) {
      taps.sources.push_back(static_cast<int32_t>(source_of(index, extent, mode)));
    }
  }
  return resample.axes.empty() ? x : b.add(std::move(resample), {x}, {b.dtype(x), shape});
}

}  // namespace

Results lower_pad(OperatorUse& use) {
  Builder& b = use.builder;
  NodeId x = use.tensor(0);
  const int rank = b.rank(x);
  const Shape pads = use.moved_integers("pads", 1, 11).value_or(Shape());
  const std::vector<int> axes =
      use.has(3) ? checked_axes(use.constant_integers(3, "axes"), rank) : axis_range(0, rank);
  if (pads.size() != 2 * axes.size()) reject("\"pads\" has {} values for {} axes", pads.size(), axes.size());
  if (std::ranges::any_of(pads, [](int64_t pad) { return pad < -kMaxElements || pad > kMaxElements; })) {
    reject("\"pads\" is {}, which is too large", shape_text(pads));
  }

  // Negative pads crop, before the others apply.
  Shape before(rank, 0);
  Shape after(rank, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    before[axis] = std::max<int64_t>(pads[i], 0);
    after[axis] = std::max<int64_t>(pads[axes.size() + i], 0);
    const int64_t start = before[axis] - pads[i];
    const int64_t kept = b.shape(x)[axis] - start - (after[axis] - pads[axes.size() + i]);
    if (kept < 0) reject("the negative pads {} crop more than axis {} holds", shape_text(pads), axis);
    x = b.slice_axis(x, axis, start, kept);
  }
  const std::string_view mode = use.choice("mode", {"constant", "reflect", "edge", "wrap"});
  return {mode == "constant" ? pad_with(b, x, before, after, fill_value(use))
                             : pad_from_input(b, x, before, after, mode)};
}

}  // namespace graph_tune::onnx_import
