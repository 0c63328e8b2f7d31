#include "algorithms/shared/chain.h"

#include <bit>

#include "algorithms/shared/knobs.h"
#include "plan/chains.h"

namespace graph_tune {
namespace {

// The input rows that these result rows read.
Range rows_read(Range rows, const WindowAxis& window, int64_t height) {
  if (rows.empty()) return {};
  const int64_t end = (rows.end - 1) * window.stride - window.pad + (window.size - 1) * window.dilation + 1;
  const Range read{std::max<int64_t>(0, rows.begin * window.stride - window.pad), std::min(height, end)};
  return read.empty() ? Range{} : read;
}

Regions regions_of_rows(const Bound& tensor, const ChainAxes& axes, int64_t image, Range rows) {
  const Shape& shape = tensor.type.shape;
  Extent offset = tensor.stride(axes.row_axis).at(rows.begin);
  std::vector<Run> box = {{rows.size(), tensor.stride(axes.row_axis).step}};
  for (int axis = tensor.type.rank() - 1; axis >= 0; --axis) {
    if (axis < axes.image_axes) {
      offset = offset + tensor.stride(axis).at(image % shape[axis]);
      image /= shape[axis];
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
  int64_t height = 0;
  int64_t slots = 0;  // rows kept
  bool ring = false;
};

class ChainCode {
 public:
  ChainCode(const Workload& chain, const Schedule& schedule, const std::vector<Bound>& operands,
            const Bound& result, StepBuilder& step)
      : axes_(chain_axes(chain)), inner_(chain.stages.size() - 1) {
    int64_t rows = std::min<int64_t>(schedule.strip, chain.type().shape[axes_.row_axis]);
    for (size_t i = inner_.size(); i-- > 0;) {
      Inner& inner = inner_[i];
      inner.reader = row_window(chain.stages[i + 1].op);
      inner.height = chain.stages[i].type.shape[axes_.row_axis];
      rows = std::min(inner.height,
                      (rows - 1) * inner.reader.stride + (inner.reader.size - 1) * inner.reader.dilation + 1);
      inner.ring = inner.reader.size > 1;
      inner.slots = inner.ring ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows))) : rows;
    }
    Bound previous;
    for (size_t i = 0; i < chain.stages.size(); ++i) {
      const Stage& stage = chain.stages[i];
      const bool last = i == inner_.size();
      const Layout layout = stage_workload(chain, static_cast<int>(i)).layout;
      TensorType kept = stage.type;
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

  void add_rows(int64_t image, Range rows, int64_t strip, Task& task) {
    std::vector<int64_t> done(inner_.size(), -1);  // rows before this one are in the ring already
    std::vector<int64_t> shifts(inner_.size());
    for (int64_t row = rows.begin; row < rows.end; row += strip) {
      std::vector<Range> fresh(stages_.size());
      fresh.back() = {row, std::min(rows.end, row + strip)};
      for (size_t i = inner_.size(); i-- > 0;) {
        const Inner& inner = inner_[i];
        fresh[i] = rows_read(fresh[i + 1], inner.reader, inner.height);
        if (fresh[i].empty()) continue;
        if (!inner.ring) {
          shifts[i] = -fresh[i].begin;
          continue;
        }
        // The second strip starts at slot 0, so that the later ones seldom wrap.
        if (done[i] < 0) shifts[i] = -fresh[i].end;
        fresh[i].begin = std::max(fresh[i].begin, done[i]);
        done[i] = fresh[i].end;
      }
      const Regions ahead =
          row + strip < rows.end && prefetching_ >= 0 ? sources_after(image, fresh[0], strip) : Regions{};
      for (size_t i = 0; i < stages_.size(); ++i)
        add_stage(i, image, fresh[i], shifts, std::cmp_equal(i, prefetching_) ? ahead : Regions{}, task);
    }
  }

  void finish() {
    for (const auto& stage : stages_) stage->finish();
  }

 private:
  Bound scratch(const TensorType& type, const Layout& layout, int64_t slots, StepBuilder& step) const {
    Placement placement = padded_placement(type, layout);
    std::fill_n(placement.strides.begin(), axes_.image_axes, 0);
    Shape kept = type.shape;
    kept[axes_.row_axis] = type.shape[axes_.row_axis] > 1 ? slots : 1;
    return {type, geometry_of(type.shape, placement), step.add_scratch(span_of(kept, placement), type.dtype)};
  }

  // What the first stage will read for the next strip, having just made these rows.
  Regions sources_after(int64_t image, Range made, int64_t strip) const {
    int64_t rows = strip * first_window_.stride;
    for (const Inner& inner : inner_) rows *= inner.reader.stride;
    Regions regions;
    for (const Bound& source : sources_) {
      const int64_t height = source.type.shape[axes_.row_axis];
      const int64_t first = rows_read(made, first_window_, height).end;
      if (source.constant || first == 0) continue;
      append(regions, regions_of_rows(source, axes_, image, {first, std::min(height, first + rows)}));
    }
    return regions;
  }

  void add_stage(size_t i, int64_t image, Range rows, const std::vector<int64_t>& shifts,
                 const Regions& ahead, Task& task) {
    Strip strip{.image = image, .ahead = ahead};
    if (i > 0) {
      strip.input_shift = shifts[i - 1];
      if (inner_[i - 1].ring) strip.input_mask = inner_[i - 1].slots - 1;
    }
    for (int64_t row = rows.begin; row < rows.end; row = strip.rows.end.fixed()) {
      strip.rows = {row, rows.end};
      if (i < inner_.size()) strip.result_shift = shifts[i];
      if (i < inner_.size() && inner_[i].ring) {
        const int64_t slot = (row + shifts[i]) & (inner_[i].slots - 1);
        strip.rows.end = std::min(rows.end, row + inner_[i].slots - slot);
        strip.result_shift = slot - row;
      }
      stages_[i]->add_strip(strip, task);
      strip.ahead.clear();
    }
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
  const Shape& shape = chain.type().shape;
  int64_t rows = shape[axes.row_axis];
  for (int axis = 0; axis < axes.image_axes; ++axis) rows *= shape[axis];

  ChainCode code(chain, schedule, operands, result, step);
  std::vector<Task> tasks(schedule.pixel_splits);
  for (int part = 0; part < schedule.pixel_splits; ++part) {
    for_each_line(Share{part, schedule.pixel_splits}.of(rows), shape[axes.row_axis],
                  [&](int64_t image, Range own) { code.add_rows(image, own, schedule.strip, tasks[part]); });
  }
  code.finish();
  return tasks;
}

}  // namespace graph_tune
