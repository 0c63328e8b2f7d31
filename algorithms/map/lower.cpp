// Elementwise expressions, reductions and layout transforms.
#include "algorithms/map/map.h"
#include "algorithms/scheduling/knobs.h"

namespace graph_tune::map {
namespace {

class MapCode : public StageCode {
 public:
  MapCode(const BoundStage& stage, StepBuilder& step)
      : step_(step),
        schedule_(stage.schedule),
        image_axes_(stage.image_axes),
        row_axis_(stage.row_axis),
        expr_(std::get<op::Map>(stage.op).expr),
        inputs_(static_cast<int>(stage.inputs.size())) {
    const int rank = stage.result.type.rank();
    space_ = {stage.result.geometry.extents, std::vector<bool>(rank), {strided(stage.result)}};
    for (const int axis : std::get<op::Map>(stage.op).axes) space_.reduced[axis] = true;
    for (const Bound& input : stage.inputs) {
      space_.operands.push_back(strided(step.in_memory(input, stage.layout)));
      for (int axis = 0; axis < rank; ++axis) {
        if (space_.extents[axis] == 1)
          space_.extents[axis] = space_.operands.back().bound.geometry.extents[axis];
      }
      // A reduction reads far more than it writes, so it follows its largest input.
      if (input.type.elements() > space_.operands[space_.lead].bound.type.elements()) {
        space_.lead = static_cast<int>(space_.operands.size()) - 1;
      }
    }
    for (Term& term : expr_.terms) {
      if (term.fn != Fn::kPosition) continue;
      space_.operands.push_back({{}, std::vector<Stride>(rank)});
      space_.operands.back().strides[term.integer] = {1};
      term.integer = static_cast<int64_t>(space_.operands.size()) - 1;
    }
    long_copy_ = as_long_copy();
  }

  void add_share(Share pixels, Share /*channels*/, Task& task) override {
    if (long_copy_) {
      return task.call(step_.add_kernel(make_kernel(*long_copy_)),
                       CopyArguments{space_.operands[0].bound.at(), space_.operands[1].bound.at(),
                                     pixels.of(space_.extents.product())});
    }
    const Box box = share_of(flattened(space_), pixels);
    if (box.is_idle) return;
    const std::vector<Extent> none(space_.operands.size());
    task.call(add_kernel(box, none), arguments_for(box, 1));
  }

  // One kernel computes a row, and is repeated.
  void add_strip(const Strip& strip, Task& task) override {
    Box row{Extents(space_.extents.size()), space_.extents};
    Extent rest = strip.image;
    for (int axis = image_axes_ - 1; axis >= 0; --axis) {
      row.start[axis] = rest % space_.extents[axis];
      rest = rest / std::exchange(row.extents[axis], 1);
    }
    row.start[row_axis_] = strip.rows.begin;
    row.extents[row_axis_] = 1;
    std::vector<Extent> steps;
    for (const Space::Operand& operand : space_.operands) steps.push_back(operand.strides[row_axis_].step);
    if (row_kernel_ < 0) row_kernel_ = add_kernel(row, steps);
    Arguments arguments = arguments_for(row, strip.rows.size());
    arguments.tensors[0] = arguments.tensors[0] + strip.result_shift * steps[0];
    if (inputs_ > 0) arguments.tensors[1] = arguments.tensors[1] + strip.input_shift * steps[1];
    task.call(row_kernel_, std::move(arguments));
  }

 private:
  // Booleans are left to the loops, which turn any byte but 0 into 1.
  std::optional<CopySpec> as_long_copy() const {
    const DType dtype = expr_.terms.back().dtype;
    if (dtype == DType::kBool || expr_ != identity_expr(dtype)) return std::nullopt;
    const Box whole{Extents(space_.extents.size()), space_.extents};
    std::vector<NestAxis> axes = make_nest(space_, whole, 1, step_.lanes(), Crossing::kNone).axes;
    if (std::ranges::any_of(axes, &NestAxis::reduced)) return std::nullopt;
    const NestAxis run = axes.back();
    axes.pop_back();
    const bool is_contiguous =
        std::ranges::all_of(run.strides, [](const Stride& s) { return s == Stride{1}; });
    if (!is_contiguous ||
        run.extent.typical() * static_cast<int64_t>(size_of(dtype)) < CopySpec::kShortestRunInBytes)
      return std::nullopt;
    return CopySpec{std::move(axes), run.extent, dtype, step_.stores()};
  }

  int add_kernel(const Box& box, const std::vector<Extent>& repeat_steps) {
    const bool reduces = std::ranges::any_of(expr_.terms, is_reduction, &Term::fn);
    const Crossing crossing = reduces                  ? Crossing::kNone
                              : schedule_[kOrder] == 1 ? Crossing::kInnermost
                                                       : Crossing::kInPlace;
    const Nest nest = make_nest(space_, box, schedule_[kVectors], step_.lanes(), crossing);
    return step_.add_kernel(make_kernel(Spec{nest, expr_, inputs_, repeat_steps}));
  }

  Arguments arguments_for(const Box& box, const Extent& repeats) const {
    Arguments arguments{.repeats = repeats};
    for (const Space::Operand& operand : space_.operands) {
      if (std::cmp_less_equal(arguments.tensors.size(), inputs_)) {
        arguments.tensors.push_back(operand.bound.at(box.offset_in(operand)));
      } else {
        arguments.positions.push_back(box.offset_in(operand));
      }
    }
    return arguments;
  }

  StepBuilder& step_;
  StageSchedule schedule_;
  int image_axes_;
  int row_axis_;
  Expr expr_;
  int inputs_;
  Space space_;
  std::optional<CopySpec> long_copy_;
  int row_kernel_ = -1;
};

}  // namespace

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  return std::make_unique<MapCode>(stage, step);
}

}  // namespace graph_tune::map
