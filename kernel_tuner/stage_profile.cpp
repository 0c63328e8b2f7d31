#include "kernel_tuner/estimate.h"
#include "plan/lower/winograd.h"

namespace graph_tune {
namespace {

double cycles_of(const Expr& expr) {
  double cycles = 0;
  for (const Term& term : expr.terms) {
    if (arity(term.fn) == 0) continue;
    const bool library_call = traits_of(term.fn).kind == FnTraits::kLibraryCall || term.fn == Fn::kRem;
    const bool polynomial = traits_of(term.fn).kind == FnTraits::kElementary;

    cycles += library_call ? 150 : polynomial ? 7 : term.fn == Fn::kDiv || term.fn == Fn::kSqrt ? 4 : 0.5;
  }
  return cycles;
}

int innermost_axis(const Shape& shape, const Layout& layout) {
  if (layout.block > 0 && shape[1] > 1) return 1;
  for (size_t i = layout.order.size(); i-- > 0;) {
    if (shape[layout.order[i]] > 1) return layout.order[i];
  }
  return -1;
}

bool lies_across(const Shape& shape, const Layout& layout, int axis) {
  return axis >= 0 && shape[axis] > 1 && innermost_axis(shape, layout) != axis;
}

void profile_window(StageProfile& p, const Window& window, const Operand& input, const Workload& workload) {
  const Shape& shape = workload.type().shape;
  const Extents3 extents = spatial_extents(shape);
  p.window = full_window(window);
  p.images = shape[0] * extents[0];
  p.rows = extents[1];
  p.width = extents[2];
  p.channels = shape[1];
  for (const WindowAxis& axis : window) {
    p.taps *= static_cast<double>(axis.size);
    p.windowed = p.windowed || axis.size > 1 || axis.stride > 1 || axis.pad != 0;
  }
  p.input_across = lies_across(input.type.shape, input.layout, 1);
  p.result_across = lies_across(shape, workload.layout, 1);
}

void profile_conv(StageProfile& p, const op::Conv& conv, const Operand& weights) {
  p.groups = conv.groups;
  p.depth = weights.type.shape[1];
  p.channels /= conv.groups;
  p.expression_cycles = cycles_of(conv.epilogue);
  p.weights_across = !weights.constant && lies_across(weights.type.shape, weights.layout, 0);
  if (!conv.transposed) return;
  for (const WindowAxis& axis : conv.window) p.taps /= static_cast<double>(axis.stride);
  p.windowed = true;
}

void profile_matmul(StageProfile& p, const Workload& workload, const Operand& left, const Operand& right) {
  const Shape& shape = workload.type().shape;
  const int last = workload.type().rank() - 1;
  p.depth = left.type.shape[last];
  p.channels = shape[last];
  p.rows = shape[last - 1];
  for (int axis = 0; axis < last - 1; ++axis) p.images *= shape[axis];
  p.input_across = lies_across(left.type.shape, left.layout, last);
  p.result_across = lies_across(shape, workload.layout, last);
  p.weights_across = !right.constant && lies_across(right.type.shape, right.layout, last);
}

void profile_elementwise(StageProfile& p, const Workload& workload) {
  const TensorType& type = workload.type();
  const int axis = innermost_axis(type.shape, workload.layout);
  p.elements = static_cast<double>(type.elements());
  p.run = type.elements();
  if (type.rank() > 1) p.rows = type.shape[type.rank() - 2];
  const auto* map = std::get_if<op::Map>(&workload.stages[0].op);
  if (map == nullptr) {  // a lookup reads lane by lane along an axis that it changes
    const Operand& source = workload.operands[workload.stages[0].inputs[0]];
    const bool whole_vectors = axis >= 0 && source.type.rank() == type.rank() &&
                               source.type.shape[axis] == type.shape[axis] &&
                               !lies_across(source.type.shape, source.layout, axis);
    p.expression_cycles = whole_vectors ? 2 : 16;
    return;
  }
  p.expression_cycles = cycles_of(map->expr);
  p.passes += static_cast<int>(std::ranges::count_if(map->expr.terms, is_reduction, &Term::fn));
  for (const Operand& operand : workload.operands) {
    const bool larger = operand.type.elements() > type.elements();
    if (larger) p.elements = std::max(p.elements, static_cast<double>(operand.type.elements()));
    if (!operand.constant && !larger && lies_across(operand.type.shape, operand.layout, axis))
      p.input_across = true;
    const bool flat =
        operand.type.shape == type.shape && operand.layout == workload.layout && map->axes.empty();
    const Shape& shape = larger ? operand.type.shape : type.shape;
    const int inner = larger ? innermost_axis(shape, operand.layout) : axis;
    if (!flat && inner >= 0) p.run = inner >= 2 && type.rank() == 4 ? shape[2] * shape[3] : shape[inner];
  }
}

StageProfile profile_stage(const Workload& workload) {
  const Stage& stage = workload.stages[0];
  StageProfile p;
  p.result_bytes = static_cast<double>(stage.type.bytes());
  p.result_block = workload.layout.block;
  const bool has_weights =
      std::holds_alternative<op::Conv>(stage.op) || std::holds_alternative<op::MatMul>(stage.op);
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    const Operand& operand = workload.operands[stage.inputs[i]];
    (i == 0                  ? p.input_bytes
     : i == 1 && has_weights ? p.weight_bytes
                             : p.result_bytes) += static_cast<double>(operand.type.bytes());
    if (i == 0) p.input_block = operand.layout.block;
    if (i == 1) p.packed = operand.constant;
  }
  const auto operand = [&](int i) -> const Operand& { return workload.operands[stage.inputs[i]]; };
  if (const auto* conv = std::get_if<op::Conv>(&stage.op)) {
    profile_window(p, conv->window, operand(0), workload);
    profile_conv(p, *conv, operand(1));
    p.folds_phases = folds_phases(conv->window, operand(0).type.shape);
  } else if (const auto* pool = std::get_if<op::Pool>(&stage.op)) {
    profile_window(p, pool->window, operand(0), workload);
  } else if (const auto* matmul = std::get_if<op::MatMul>(&stage.op)) {
    profile_matmul(p, workload, operand(0), operand(1));
    p.expression_cycles = cycles_of(matmul->epilogue);
  } else {
    profile_elementwise(p, workload);
  }
  return p;
}

}  // namespace

std::vector<StageProfile> profile_stages(const Workload& workload) {
  if (workload.stages.size() == 1) return {profile_stage(workload)};
  std::vector<StageProfile> stages;
  for (int i = 0; std::cmp_less(i, workload.stages.size()); ++i)
    stages.push_back(profile_stage(stage_workload(workload, i)));
  return stages;
}

}  // namespace graph_tune
