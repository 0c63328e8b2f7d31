#include "algorithms/lowering/chain.h"

#include <bit>

#include "algorithms/scheduling/knobs.h"
#include "plan/chains.h"

namespace graph_tune {
namespace {

// The input rows that these result rows read.
Interval rows_read(const Interval& rows, const WindowAxis& window, const Extent& height) {
  const Extent end = (rows.end - 1) * window.stride - window.pad + (window.size - 1) * window.dilation + 1;
  return {max(0, rows.begin * window.stride - window.pad), clamp(end, 0, height)};
}

Regions regions_of_rows(const Bound& tensor, const ChainAxes& axes, Extent image, const Interval& rows) {
  const Extents& shape = tensor.geometry.extents;
  Extent offset = tensor.stride(axes.row_axis).at(rows.begin);
  std::vector<Run> box = {{rows.size(), tensor.stride(axes.row_axis).step}};
  for (int axis = tensor.type.rank() - 1; axis >= 0; --axis) {
    if (axis < axes.image_axes) {
      offset = offset + tensor.stride(axis).at(image % shape[axis]);
      image = image / shape[axis];
    } else if (axis != axes.row_axis) {
      std::ranges::copy(runs_of(tensor.stride(axis), shape[axis]), std::back_inserter(box));
    }
  }
  return regions_of(tensor.at(offset), box);
}

// Whether an inner result's whole numbers are kept as floats, which saves packing and unpacking them.
bool may_stay_floats(const Op& writer, const Op& reader, const StageSchedule& schedule) {
  const auto widens = schedule.algorithm().widens_data;
  return limits_of(writer) != nullptr && widens != nullptr && widens(reader, schedule);
}

// The result of every stage but the last.
struct Inner {
  WindowAxis reader;
  Extent height;
  int64_t slots = 0;  // rows kept
  bool ring = false;
};

class ChainCode {
 public:
  ChainCode(const Workload& chain, const Schedule& schedule, const std::vector<Bound>& operands,
            const Bound& result, StepBuilder& step)
      : axes_(chain_axes(chain)), inner_(chain.stages.size() - 1) {
    int64_t rows = std::min<int64_t>(schedule.strip, result.geometry.extents[axes_.row_axis].most());
    for (size_t i = inner_.size(); i-- > 0;) {
      Inner& inner = inner_[i];
      inner.reader = row_window(chain.stages[i + 1].op);
      inner.height = chain.stages[i].extents()[axes_.row_axis];
      rows = std::min(inner.height.most(),
                      (rows - 1) * inner.reader.stride + (inner.reader.size - 1) * inner.reader.dilation + 1);
      inner.ring = inner.reader.size > 1;
      inner.slots = inner.ring ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows))) : rows;
    }
    Bound previous;
    for (size_t i = 0; i < chain.stages.size(); ++i) {
      const Stage& stage = chain.stages[i];
      const bool last = i == inner_.size();
      const Layout layout = stage_workload(chain, static_cast<int>(i)).layout;
      ValueType kept{stage.type.dtype, stage.extents()};
      if (!last && may_stay_floats(stage.op, chain.stages[i + 1].op, schedule.stages[i + 1]))
        kept.dtype = DType::kFloat32;
      BoundStage bound{stage.op,
                       {},
                       last ? result : scratch(kept, layout, inner_[i].slots, step),
                       layout,
                       schedule.stages[i],
                       axes_.image_axes,
                       axes_.row_axis};
      for (const int input : stage.inputs)
        bound.inputs.push_back(input == Stage::kPrevious ? previous : operands[input]);
      if (i == 0) {
        sources_ = bound.inputs;
        first_window_ = row_window(stage.op);
        // Of the other kinds of stage, only the first operand has rows.
        if (!std::holds_alternative<op::Map>(stage.op)) sources_.resize(1);
      }
      if (prefetching_ < 0 && fetches_next_block(bound.schedule)) prefetching_ = static_cast<int>(i);
      stages_.push_back(bound.schedule.algorithm().lower(bound, step));
      previous = bound.result;
    }
  }

  void add_rows(const Extent& image, const Interval& rows, int64_t strip, Task& task) {
    const std::vector<Interval> first = rows_for({rows.begin, min(rows.end, rows.begin + strip)});
    task.loop({0, ceil_div(rows.size(), strip)}, [&](const Extent& number) {
      const Extent row = rows.begin + number * strip;
      // A ring still holds what the strip before has read.
      const std::vector<Interval> before = rows_for({rows.begin, row});
      std::vector<Interval> fresh(stages_.size(), {row, min(rows.end, row + strip)});
      std::vector<Extent> shifts(inner_.size());
      for (size_t i = inner_.size(); i-- > 0;) {
        fresh[i] = rows_read(fresh[i + 1], inner_[i].reader, inner_[i].height);
        // The second strip starts at slot 0, so that the later ones seldom wrap.
        shifts[i] = inner_[i].ring ? -first[i].end : -fresh[i].begin;
        if (inner_[i].ring) fresh[i].begin = max(fresh[i].begin, min(number, 1) * before[i].end);
      }
      const bool looks_ahead = prefetching_ >= 0 && (row + strip < rows.end).always();
      const Regions ahead = looks_ahead ? sources_after(image, fresh[0], strip) : Regions{};
      for (size_t i = 0; i < stages_.size(); ++i)
        add_stage(i, image, fresh[i], shifts, std::cmp_equal(i, prefetching_) ? ahead : Regions{}, task);
    });
  }

  void finish() {
    for (const auto& stage : stages_) stage->finish();
  }

 private:
  // What each stage must make for these rows of the last.
  std::vector<Interval> rows_for(const Interval& last) const {
    std::vector<Interval> rows(stages_.size(), last);
    for (size_t i = inner_.size(); i-- > 0;)
      rows[i] = rows_read(rows[i + 1], inner_[i].reader, inner_[i].height);
    return rows;
  }

  Bound scratch(const ValueType& type, const Layout& layout, int64_t slots, StepBuilder& step) const {
    Placement placement = padded_placement(type, layout);
    std::fill_n(placement.strides.begin(), axes_.image_axes, 0);
    Extents kept = type.shape;
    kept[axes_.row_axis] = type.shape[axes_.row_axis] != 1 ? slots : 1;
    return {type.typical(), geometry_of(type.shape, placement),
            step.add_scratch(span_of(kept, placement), type.dtype)};
  }

  // What the first stage will read for the next strip, having just made these rows.
  Regions sources_after(const Extent& image, const Interval& made, int64_t strip) const {
    int64_t rows = strip * first_window_.stride;
    for (const Inner& inner : inner_) rows *= inner.reader.stride;
    Regions regions;
    for (const Bound& source : sources_) {
      if (source.constant || (made.size() <= 0).always()) continue;
      const Extent& height = source.geometry.extents[axes_.row_axis];
      const Extent first = rows_read(made, first_window_, height).end;
      if (first == 0) continue;
      append(regions, regions_of_rows(source, axes_, image, {first, min(height, first + rows)}));
    }
    return regions;
  }

  void add_stage(size_t i, const Extent& image, const Interval& rows, const std::vector<Extent>& shifts,
                 const Regions& ahead, Task& task) {
    Strip strip{.image = image, .ahead = ahead};
    if (i > 0) {
      strip.input_shift = shifts[i - 1];
      if (inner_[i - 1].ring) strip.input_mask = inner_[i - 1].slots - 1;
    }
    const auto add = [&](const Interval& part, const Extent& shift) {
      strip.rows = part;
      strip.result_shift = shift;
      task.unless_empty(part, [&] { stages_[i]->add_strip(strip, task); });
      strip.ahead.clear();
    };
    if (i == inner_.size() || !inner_[i].ring) return add(rows, i < inner_.size() ? shifts[i] : Extent());
    const Extent slot = (rows.begin + shifts[i]) % inner_[i].slots;
    const Extent wrap = rows.begin + inner_[i].slots - slot;
    add({rows.begin, min(rows.end, wrap)}, slot - rows.begin);
    add({wrap, rows.end}, -wrap);
  }

  ChainAxes axes_;
  std::vector<Inner> inner_;
  std::vector<Bound> sources_;  // that the first stage reads row by row
  WindowAxis first_window_;
  int prefetching_ = -1;  // the stage that prefetches them
  std::vector<std::unique_ptr<StageCode>> stages_;
};

}  // namespace

std::vector<Task> lower_chain(const Workload& chain, const Schedule& schedule,
                              const std::vector<Bound>& operands, const Bound& result, StepBuilder& step) {
  const ChainAxes axes = chain_axes(chain);
  const Extent images = result.geometry.extents.product(0, axes.image_axes);
  const Extent& height = result.geometry.extents[axes.row_axis];
  ChainCode code(chain, schedule, operands, result, step);
  std::vector<Task> tasks(schedule.pixel_splits);
  for (int part = 0; part < schedule.pixel_splits; ++part) {
    for_each_share_of_rows(images, height, {part, schedule.pixel_splits}, tasks[part],
                           [&](const Extent& image, const Interval& rows) {
                             code.add_rows(image, rows, schedule.strip, tasks[part]);
                           });
  }
  code.finish();
  return tasks;
}

}  // namespace graph_tune
