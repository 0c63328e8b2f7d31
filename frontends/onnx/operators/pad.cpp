// Pad: a Concat with constants, or a Resample that repeats the input.
#include <algorithm>

#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

// The sources of `count` places from `first` on.
NodeId source_table(Builder& b, const Extent& first, const Extent& count, const Extent& extent,
                    std::string_view mode) {
  Formula f(b);
  f.span({1, count});
  const Scalar index = f.position(1) + f.integer(first);
  const Scalar last = f.integer(extent - 1);
  if (mode == "edge") return f.map(cast(min(last, max(0, index)), DType::kInt32));
  const Scalar period = f.integer(max(mode == "wrap" ? extent : 2 * (extent - 1), 1));
  const Scalar rest = index % period;
  const Scalar phase = select(rest < 0, rest + period, rest);
  return f.map(cast(select(phase <= last, phase, period - phase), DType::kInt32));
}

NodeId fill_value(const OperatorUse& use) {
  Builder& b = use.builder;
  const DType dtype = b.dtype(use.tensor(0));
  if (use.find("value") != nullptr)
    return b.scalar(use.real("value"), is_real(dtype) ? dtype : DType::kFloat32);
  if (!use.has(2) || b.type(use.tensor(2)).elements() == 0) return b.scalar(0, dtype);
  return b.reshape(use.tensor(2), {});
}

// Short axes of a fixed extent share one table each. Of any other, only the borders have one.
NodeId pad_from_input(Builder& b, NodeId x, const Extents& before, const Extents& after,
                      std::string_view mode) {
  op::Resample resample;
  Extents shape = b.shape(x);
  for (int axis = 0; axis < b.rank(x); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Extent extent = shape[axis];
    require(b, (extent > 0) | (before[axis] + after[axis] <= 0),
            "axis {} is empty, so it has nothing to repeat", axis);
    shape[axis] += before[axis] + after[axis];
    b.checked(shape);
    if (Extents{extent, before[axis], after[axis]}.is_fixed() && shape[axis].fixed() <= kLongAxis) {
      Builder ahead;
      const auto sources =
          ahead.value(source_table(ahead, -before[axis], shape[axis], extent, mode))->values<int32_t>();
      resample.axes.push_back({axis, 1, {sources.begin(), sources.end()}});
      continue;
    }
    const auto border = [&](const Extent& first, const Extent& count) {
      ValueType type = b.type(x);
      type.shape[axis] = count;
      return b.add(op::Resample{{{axis}}}, {x, source_table(b, first, count, extent, mode)}, type);
    };
    x = b.concat({border(-before[axis], before[axis]), x, border(extent, after[axis])}, axis);
  }
  return resample.axes.empty() ? x : b.add(std::move(resample), {x}, {b.dtype(x), shape});
}

}  // namespace

NodeId pad_with(Builder& b, NodeId x, const Extents& before, const Extents& after, NodeId value) {
  for (int axis = b.rank(x) - 1; axis >= 0; --axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const auto border = [&](const Extent& width) {
      Extents shape = b.shape(x);
      shape[axis] = width;
      return b.expand(value, shape);
    };
    x = b.concat({border(before[axis]), x, border(after[axis])}, axis);
  }
  return x;
}

Results lower_pad(OperatorUse& use) {
  Builder& b = use.builder;
  NodeId x = use.tensor(0);
  const int rank = b.rank(x);
  const Extents pads = use.moved_sizes("pads", 1, 11).value_or(Extents());
  const std::vector<int> axes =
      use.has(3) ? checked_axes(use.constant_integers(3, "axes"), rank) : axis_range(0, rank);
  if (pads.size() != 2 * axes.size()) reject("\"pads\" has {} values for {} axes", pads.size(), axes.size());
  for (const Extent& pad : pads)
    require(b, (max(pad, -kMaxElements - 1) >= -kMaxElements) & (max(pad, 0) <= kMaxElements),
            "\"pads\" is {}, which is too large", shape_text(pads));

  const std::string_view mode = use.choice("mode", {"constant", "reflect", "edge", "wrap"});

  // Negative pads crop, before the others apply. A crop may reach into a constant border at the other end.
  Extents before(rank, 0);
  Extents after(rank, 0);
  Extents shape = b.shape(x);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const Extent& last = pads[axes.size() + i];
    const Extent start = max(-pads[i], 0);
    const Extent kept = shape[axis] - start - max(-last, 0);
    require(b, (mode == "constant" ? shape[axis] + pads[i] + last : kept) >= 0,
            "the negative pads {} crop more than axis {} holds", shape_text(pads), axis);
    const Extent overshoot = mode == "constant" ? max(-kept, 0) : 0;
    before[axis] = max(pads[i] - overshoot, 0);
    after[axis] = max(last - overshoot, 0);
    x = b.slice_axis(x, axis, start, max(kept, 0));
    shape[axis] = max(shape[axis] + pads[i] + last, 0);
  }
  x = mode == "constant" ? pad_with(b, x, before, after, fill_value(use))
                         : pad_from_input(b, x, before, after, mode);
  return {b.slice(x, op::whole_slice(rank), shape)};  // the same extents, in their simplest form
}

}  // namespace graph_tune::onnx_import
