// MatMul as a contraction whose pixels are the rows of all the batches.
#include "algorithms/direct/direct.h"
#include "graph/scaled_rows.h"

namespace graph_tune::direct {
namespace {

Pointwise::Operand rows_of(const Bound& tensor) {
  Pointwise::Operand operand{tensor.at()};
  for (int axis = 0; axis + 1 < tensor.type.rank(); ++axis) operand.steps.push_back(tensor.stride(axis).step);
  return operand;
}

// The right side's matrices, with a step of 0 along the result's rows.
Pointwise::Operand bind_right_side(const Bound& right, ContractSpec& spec, StepBuilder& step) {
  const int rank = right.type.rank();
  if (!right.constant) {
    spec.weights = right.type.dtype;
    spec.strides = {.channel = right.stride(rank - 1), .depth = right.stride(rank - 2).step};
    Pointwise::Operand operand = rows_of(right);
    operand.steps.back() = 0;
    return operand;
  }
  std::vector<Extent> steps(rank - 1);
  int64_t matrices = 1;
  for (int axis = rank - 3; axis >= 0; matrices *= right.type.shape[axis--]) {
    if (right.type.shape[axis] > 1) steps[axis] = matrices * packed_group_size(spec, 1, step.lanes());
  }
  const WeightSource source{right.buffer.index, matrices, (spec.depth * spec.channels).fixed(), 1,
                            spec.channels.fixed()};
  return {add_packed_weights(source, spec, step), steps};
}

}  // namespace

std::unique_ptr<StageCode> lower_matmul(const BoundStage& stage, StepBuilder& step) {
  const std::vector<Extent>& extents = stage.result.geometry.extents;
  const int last = stage.result.type.rank() - 1;
  const Layout plain = plain_layout(last + 1);
  const Bound left = step.in_memory(stage.inputs[0], plain);
  const Tiling tiling(stage.schedule, left.type.dtype, step.target());
  ContractSpec spec = tiled_spec(tiling, left.type.dtype, stage.inputs[1].type.dtype);
  spec.depth = left.geometry.extents[last];
  spec.channels = extents[last];
  spec.input = {.dtype = left.type.dtype, .channel = left.stride(last)};
  spec.finish.epilogue = std::get<op::MatMul>(stage.op).epilogue;
  Pointwise pointwise{{extents.begin(), extents.end() - 1}, {rows_of(left)}, last - 1};
  const auto finish_with = [&](const Bound& tensor) {
    spec.finish.operands.push_back({.dtype = tensor.type.dtype, .channel = tensor.stride(last)});
    pointwise.operands.finish.push_back(rows_of(tensor));
  };
  finish_with(stage.result);
  const bool has_factors = scales_rows(stage.op, left.type.dtype);
  for (size_t i = 2; i < stage.inputs.size() - (has_factors ? 1 : 0); ++i)
    finish_with(step.in_memory(stage.inputs[i], plain));
  pointwise.operands.weights = bind_right_side(stage.inputs[1], spec, step);
  pointwise.set_pixel_steps(spec);
  // A tile would wait for the lines of a residual. One of integers is done so soon that it would wait for
  // those of its result too.
  for (Access& access : std::span(spec.finish.operands).subspan(tiling.dot.sums_floats() ? 1 : 0))
    access.look_ahead = access.channel.step == 1 && access.pixel != 0;
  if (has_factors) {
    const Pointer factors = step.in_memory(stage.inputs.back(), plain).at();
    return lower_scaled_rows(std::move(pointwise), spec, tiling, factors, limits_of(stage.op)->data, step);
  }
  if (tiling.dot.blocks.rounds_data) return lower_rounded_blocks(std::move(pointwise), spec, tiling, step);
  if (tiling.dot.paired > 0) return lower_paired(std::move(pointwise), spec, tiling, step);
  return lower_pointwise(std::move(pointwise), Contraction(std::move(spec), tiling, 1, {}, step));
}

}  // namespace graph_tune::direct
