#include "algorithms/scheduling/stage_facts.h"

#include <algorithm>

namespace graph_tune {
namespace {

double cycles_of(const Expr& expr) {
  double cycles = 0;
  for (const Term& term : expr.terms) {
    if (arity(term.fn) == 0) continue;
    const bool library_call = traits_of(term.fn).kind == FnTraits::kLibraryCall || term.fn == Fn::kRem;
    const bool polynomial = traits_of(term.fn).kind == FnTraits::kElementary;
    if (term.fn == Fn::kQuantize) cycles += is_constant(expr.terms[term.args[1]], 1) ? 1.5 : 3;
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

void note_window(StageFacts& facts, const Window& window, const Operand& input, const Workload& workload) {
  const Shape& shape = workload.type().shape;
  const auto extents = spatial_extents(shape);
  facts.window = full_window(window);
  const auto [planes, rows, columns] = spatial_extents(workload.stages[0].extents());
  facts.is_signal = planes == 1 && rows == 1;
  facts.images = shape[0] * extents[0];
  facts.rows = extents[1];
  facts.width = extents[2];
  facts.channels = shape[1];
  for (const WindowAxis& axis : window) {
    facts.taps *= static_cast<double>(axis.size);
    facts.windowed = facts.windowed || axis.size > 1 || axis.stride > 1 || axis.pad != 0;
  }
  facts.input_across = lies_across(input.type.shape, input.layout, 1);
  facts.result_across = lies_across(shape, workload.layout, 1);
}

void note_conv(StageFacts& facts, const op::Conv& conv, const Operand& weights) {
  facts.groups = conv.groups;
  facts.depth = weights.type.shape[1];
  facts.channels /= conv.groups;
  facts.expression_cycles = cycles_of(conv.epilogue);
  facts.weights_across = !weights.constant && lies_across(weights.type.shape, weights.layout, 0);
  if (!conv.transposed) return;
  for (const WindowAxis& axis : conv.window) facts.taps /= static_cast<double>(axis.stride);
  facts.windowed = true;
}

void note_matmul(StageFacts& facts, const Workload& workload, const Operand& left, const Operand& right) {
  const Shape& shape = workload.type().shape;
  const int last = workload.type().rank() - 1;
  facts.depth = left.type.shape[last];
  facts.channels = shape[last];
  facts.rows = shape[last - 1];
  for (int axis = 0; axis < last - 1; ++axis) facts.images *= shape[axis];
  facts.input_across = lies_across(left.type.shape, left.layout, last);
  facts.result_across = lies_across(shape, workload.layout, last);
  facts.weights_across = !right.constant && lies_across(right.type.shape, right.layout, last);
}

// Its groups are the keys of one query.
void note_attention(StageFacts& facts, const op::Attention& attention, const Workload& workload) {
  const auto operand = [&](size_t i) -> const Operand& {
    return workload.operands[workload.stages[0].inputs[i]];
  };
  note_matmul(facts, workload, operand(0), operand(2));
  const Operand& keys = operand(1);
  facts.weights_across |= lies_across(keys.type.shape, keys.layout, keys.type.rank() - 1);
  facts.groups = keys.type.shape.end()[-2];
  facts.expression_cycles = cycles_of(attention.scores);
  facts.may_use_bfloat16 = attention.rounds;
  if (attention.packing == op::Attention::Packing::kNone) return;
  const int64_t items = operand(workload.stages[0].inputs.size() - 2).type.elements();
  facts.groups = ceil_div(facts.groups, items);
  if (attention.packing == op::Attention::Packing::kQueriesAndKeys)
    std::tie(facts.images, facts.rows) = std::pair(facts.images * items, facts.groups);
}

void note_elementwise(StageFacts& facts, const Workload& workload) {
  const TensorType& type = workload.type();
  const int axis = innermost_axis(type.shape, workload.layout);
  facts.elements = static_cast<double>(type.elements());
  facts.run = type.elements();
  if (type.rank() > 1) facts.rows = type.shape[type.rank() - 2];
  const auto* map = std::get_if<op::Map>(&workload.stages[0].op);
  if (map == nullptr && workload.operands.empty()) return;
  if (map == nullptr) {  // a lookup reads lane by lane along an axis that it changes
    const Operand& source = workload.operands[workload.stages[0].inputs[0]];
    const bool whole_vectors = axis >= 0 && source.type.rank() == type.rank() &&
                               source.type.shape[axis] == type.shape[axis] &&
                               !lies_across(source.type.shape, source.layout, axis);
    facts.expression_cycles = whole_vectors ? 2 : 16;
    return;
  }
  facts.expression_cycles = cycles_of(map->expr);
  facts.passes += static_cast<int>(std::ranges::count_if(map->expr.terms, is_reduction, &Term::fn));
  for (const Operand& operand : workload.operands) {
    const bool larger = operand.type.elements() > type.elements();
    if (larger) facts.elements = std::max(facts.elements, static_cast<double>(operand.type.elements()));
    if (!operand.constant && !larger && lies_across(operand.type.shape, operand.layout, axis))
      facts.input_across = true;
    const bool flat =
        operand.type.shape == type.shape && operand.layout == workload.layout && map->axes.empty();
    const Shape& shape = larger ? operand.type.shape : type.shape;
    const int inner = larger ? innermost_axis(shape, operand.layout) : axis;
    if (!flat && inner >= 0) facts.run = inner >= 2 && type.rank() == 4 ? shape[2] * shape[3] : shape[inner];
  }
}

StageFacts facts_of_stage(const Workload& workload) {
  const Stage& stage = workload.stages[0];
  StageFacts facts;
  facts.result_bytes = static_cast<double>(stage.type.bytes());
  facts.result_block = workload.layout.block;
  const bool has_weights =
      std::holds_alternative<op::Conv>(stage.op) || std::holds_alternative<op::MatMul>(stage.op);
  // An attention's past is read in place of rows that are counted already.
  const auto* attention = std::get_if<op::Attention>(&stage.op);
  const size_t inputs = stage.inputs.size() - (attention != nullptr && attention->has_past ? 2 : 0);
  for (size_t i = 0; i < inputs; ++i) {
    const Operand& operand = workload.operands[stage.inputs[i]];
    (i == 0                  ? facts.input_bytes
     : i == 1 && has_weights ? facts.weight_bytes
                             : facts.result_bytes) += static_cast<double>(operand.type.bytes());
    const auto element_bytes = static_cast<double>(size_of(operand.type.dtype));
    if (i == 0)
      std::tie(facts.input, facts.input_block, facts.input_type, facts.input_element_bytes) =
          std::tuple(operand.type.shape, operand.layout.block, operand.type.dtype, element_bytes);
    if (i == 1) std::tie(facts.packed, facts.weights_type) = std::pair(operand.constant, operand.type.dtype);
  }
  const auto operand = [&](int i) -> const Operand& { return workload.operands[stage.inputs[i]]; };
  for (size_t axis = 0; !stage.inputs.empty() && axis < operand(0).varying.size(); ++axis) {
    if (!operand(0).varying[axis].is_fixed()) facts.input[axis] = -1;
  }
  facts.pixels_vary = !stage.varying.empty();
  facts.width_varies = facts.pixels_vary && !stage.varying.back().is_fixed();
  if (const auto* conv = std::get_if<op::Conv>(&stage.op)) {
    note_window(facts, conv->window, operand(0), workload);
    note_conv(facts, *conv, operand(1));
  } else if (const auto* pool = std::get_if<op::Pool>(&stage.op)) {
    note_window(facts, pool->window, operand(0), workload);
  } else if (const auto* matmul = std::get_if<op::MatMul>(&stage.op)) {
    note_matmul(facts, workload, operand(0), operand(1));
    facts.expression_cycles = cycles_of(matmul->epilogue);
  } else if (const auto* attention = std::get_if<op::Attention>(&stage.op)) {
    note_attention(facts, *attention, workload);
  } else if (std::holds_alternative<op::Append>(stage.op)) {
    facts.images = stage.type.shape[0] * stage.type.shape[1];
  } else {
    note_elementwise(facts, workload);
  }
  return facts;
}

}  // namespace

Window3 full_window(const Window& window) {
  Window3 full;
  std::ranges::copy_backward(window, full.end());
  return full;
}

std::vector<StageFacts> facts_of(const Workload& workload) {
  if (workload.stages.size() == 1) return {facts_of_stage(workload)};
  std::vector<StageFacts> stages;
  for (int i = 0; std::cmp_less(i, workload.stages.size()); ++i)
    stages.push_back(facts_of_stage(stage_workload(workload, i)));
  return stages;
}

}  // namespace graph_tune
