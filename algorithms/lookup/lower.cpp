// Makes the tables, and one call for each task.
#include <fmt/format.h>

#include "algorithms/lookup/lookup.h"
#include "algorithms/scheduling/knobs.h"

namespace graph_tune::lookup {
namespace {

// Entries that lie as [x][tap], as a tensor that lies as [tap][x], so that a vector of x is contiguous.
template <class T>
Tensor by_taps(const std::vector<T>& entries, int taps, DType dtype) {
  const int64_t extent = static_cast<int64_t>(entries.size()) / taps;
  Tensor table({dtype, {taps, extent}});
  const std::span<T> values = table.values<T>();
  for (size_t i = 0; i < entries.size(); ++i) values[i % taps * extent + i / taps] = entries[i];
  return table;
}

class LookupCode : public StageCode {
 public:
  LookupCode(const BoundStage& stage, StepBuilder& step) : step_(step), schedule_(stage.schedule) {
    const TensorType& type = stage.result.type;
    space_ = {stage.result.geometry.extents, std::vector<bool>(type.rank()), {strided(stage.result)}};
    spec_.dtype = type.dtype;
    const Bound source = step.in_memory(stage.inputs[0], plain_layout(stage.inputs[0].type.rank()));
    space_.operands.push_back(strided(source));
    if (const auto* gather = std::get_if<op::Gather>(&stage.op)) {
      add_indices(gather->axis, step.in_memory(stage.inputs[1], plain_layout(stage.inputs[1].type.rank())));
    } else {
      std::vector<Bound> tables;
      for (size_t i = stage.inputs.size(); i-- > 1;)
        tables.push_back(step.in_memory(stage.inputs[i], plain_layout(2)));
      for (const op::AxisTaps& taps : std::get<op::Resample>(stage.op).axes) add_taps(taps, tables);
    }
  }

  void add_share(Share pixels, Share /*channels*/, Task& task) override {
    const Box box = share_of(flattened(space_), pixels);
    if (box.is_idle) return;
    spec_.nest = make_nest(space_, box, schedule_[kVectors], step_.lanes(), Crossing::kNone);
    Arguments arguments;
    for (const Space::Operand& operand : space_.operands)
      arguments.push_back(operand.bound.at(box.offset_in(operand)));
    task.call(step_.add_kernel(make_kernel(spec_)), std::move(arguments));
  }

 private:
  void add_indices(int axis, const Bound& indices) {
    std::vector<Stride>& source = space_.operands[1].strides;
    spec_.tables.push_back(
        {indices.type.dtype, source[axis].step, space_.operands[1].bound.geometry.extents[axis]});
    source.erase(source.begin() + axis);
    source.insert(source.begin() + axis, indices.type.rank(), Stride{});

    Space::Operand table = strided(indices);
    table.strides.insert(table.strides.begin(), axis, Stride{});
    table.strides.resize(space_.extents.size());
    space_.operands.push_back(std::move(table));
  }

  // `tables` has those of the remaining axes, the last first, if they are inputs.
  void add_taps(const op::AxisTaps& taps, std::vector<Bound>& tables) {
    const bool weighted = taps.is_weighted();
    const Extent source_step = std::exchange(space_.operands[1].strides[taps.axis], {}).step;
    spec_.tables.push_back({DType::kInt32, source_step, -1, taps.taps, space_.extents[taps.axis], weighted});
    std::vector<Stride> strides(space_.extents.size());
    strides[taps.axis] = {1};
    if (!tables.empty()) {
      for (int i = weighted ? 2 : 1; i > 0; --i, tables.pop_back())
        space_.operands.push_back({tables.back(), strides});
      return;
    }
    const auto add = [&](const Tensor& table, const char* what) {
      space_.operands.push_back({step_.add_table(table, fmt::format("{} {}", what, taps.axis)), strides});
    };
    add(by_taps(taps.sources, taps.taps, DType::kInt32), "sources");
    if (weighted) add(by_taps(taps.weights, taps.taps, DType::kFloat32), "weights");
  }

  StepBuilder& step_;
  StageSchedule schedule_;
  Space space_;
  Spec spec_;
};

}  // namespace

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  return std::make_unique<LookupCode>(stage, step);
}

}  // namespace graph_tune::lookup
