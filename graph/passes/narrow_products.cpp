#include <algorithm>
#include <numeric>
#include <ranges>

#include "graph/block_weights.h"
#include "graph/integers.h"
#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/quantisation.h"
#include "graph/passes/views.h"
#include "graph/reference.h"

namespace graph_tune::passes {
namespace {

constexpr int64_t kDepthOfADot = 4;

struct NarrowWeights {
  Tensor values;
  std::vector<double> scales;  // as ChannelSums has its entries; none for float16 and for blocks
  Blocks blocks;
};

// The value of a term that is a constant or a constant input, with the Map's rank.
std::optional<Tensor> value_of(const Rewriter& graph, const Node& map, const Term& term) {
  if (term.fn == Fn::kInput) {
    const Tensor* value = graph.constant(map.inputs[term.integer]);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  if (term.fn != Fn::kConstant || term.dtype != DType::kFloat32) return std::nullopt;
  Tensor scalar({DType::kFloat32, Shape(map.type.rank(), 1)});
  scalar.values<float>()[0] = static_cast<float>(term.real);
  return scalar;
}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return tensor;
  op::Slice slice = op::whole_slice(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) slice.steps[axis] = tensor.shape()[axis] == shape[axis];
  return evaluate(slice, {&tensor, 1}, {tensor.dtype(), shape});
}

// Nothing unless they fit an int16.
std::optional<Tensor> centred(const Tensor& integers, const Tensor& zeros) {
  if (integers.dtype() == DType::kInt8 &&
      std::ranges::all_of(zeros.values<float>(), [](float zero) { return zero == 0; }))
    return integers;
  Expr expr = identity_expr(integers.dtype());
  const int one = expr.real(1);
  expr.dequantize(0, one, expr.input(1));
  const Tensor reals =
      evaluate(op::Map{expr}, std::array{integers, zeros}, {DType::kFloat32, integers.shape()});
  const bool fit =
      std::ranges::all_of(reals.values<float>(), [](float value) { return std::abs(value) <= INT16_MAX; });
  return fit ? std::optional(narrowest(reals)) : std::nullopt;
}

// Nothing unless each output channel has one scale.
std::optional<std::vector<double>> channel_scales(const Op& product, const Shape& weights,
                                                  const Tensor& scales) {
  const std::span<const float> values = scales.values<float>();
  std::vector<double> result(TensorType{.shape = channel_shape(product, weights)}.elements(), values[0]);
  if (values.size() == 1) return result;
  if (std::holds_alternative<op::Conv>(product) && std::ssize(values) == scales.shape()[0])
    return std::vector<double>(values.begin(), values.end());
  const Tensor all = broadcast_to(scales, weights);
  const float* each = all.values<float>().data();
  bool agree = true;
  for_each_weight(product, weights, [&](int64_t i, int64_t channel) { result[channel] = each[i]; });
  for_each_weight(product, weights, [&](int64_t i, int64_t channel) { agree &= result[channel] == each[i]; });
  return agree ? std::optional(result) : std::nullopt;
}

// Of a MatMul's one matrix of bytes, if its scales and zero points stay the same over blocks of its depth.
std::optional<NarrowWeights> in_blocks(const Tensor& integers, const Tensor& scales, const Tensor& zeros) {
  const Shape& shape = integers.shape();
  const int64_t depth = shape.end()[-2];
  const int64_t channels = shape.back();
  if (size_of(integers.dtype()) != 1 || integers.type().elements() != depth * channels) return std::nullopt;
  const std::array all = {converted(integers, DType::kFloat32), broadcast_to(scales, shape),
                          broadcast_to(zeros, shape)};
  const auto [codes, each_scale, each_zero] =
      std::tuple(all[0].values<float>(), all[1].values<float>(), all[2].values<float>());
  int size = kLargestBlock;
  for (int64_t i = channels; i < depth * channels; ++i) {
    const bool changes = each_scale[i] != each_scale[i - channels] || each_zero[i] != each_zero[i - channels];
    if (changes) size = std::gcd(size, static_cast<int>(i / channels));
  }
  Blocks blocks{.size = std::gcd(size, static_cast<int>(depth))};
  if (blocks.size < kLargestBlock / 2) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(codes);
  blocks.bits = least >= 0 ? (most < 16 ? 4 : 8) : (least >= -8 && most < 8 ? 4 : 8);
  const auto middle = static_cast<float>(middle_code(blocks));
  const float shift = least >= 0 ? 0 : middle;
  blocks.has_zero_points = std::ranges::any_of(each_zero, [&](float zero) { return zero + shift != middle; });
  blocks.has_halves = fit_float16(each_scale);  // the zero points are small integers
  Tensor weights(block_weights_type(blocks, depth, channels, integers.type().rank()));
  for (int64_t first = 0; first < depth; first += blocks.size) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t at = first * channels + channel;
      Block block{.scale = each_scale[at], .zero_point = each_zero[at] + shift};
      for (int i = 0; i < blocks.size; ++i)
        block.codes[i] = static_cast<uint8_t>(codes[at + i * channels] + shift);
      set_block(weights, blocks, (channel * depth + first) / blocks.size, block);
    }
  }
  return NarrowWeights{weights, {}, blocks};
}

// The value of views of a node, for which `source` gives what broadcasts to it. One value for all stays that.
std::optional<Tensor> through_views(const Rewriter& graph, NodeId id,
                                    const std::function<std::optional<Tensor>(NodeId)>& source) {
  std::vector<NodeId> views;
  for (; is_view(graph[id].op) && may_fold(graph[id].op, 1, graph[id].type); id = graph[id].inputs[0])
    views.push_back(id);
  std::optional<Tensor> value = source(id);
  for (const NodeId view : std::views::reverse(views)) {
    if (!value || (value->type().elements() == 1 && graph[id].type.elements() != 1)) break;
    const Tensor whole = broadcast_to(*value, graph.shape(graph[view].inputs[0]).fixed());
    value = evaluate(graph[view].op, {&whole, 1}, {whole.dtype(), graph.shape(view).fixed()});
  }
  return value;
}

std::optional<NarrowWeights> narrow_weights(const Rewriter& graph, const Node& product) {
  NodeId id = product.inputs[1];
  while (is_view(graph[id].op) && may_fold(graph[id].op, 1, graph[id].type)) id = graph[id].inputs[0];
  const Node& map = graph[id];
  if (!map.as<op::Map>() || !map.type.is_fixed() || map.type.elements().fixed() < 2) return std::nullopt;
  const std::vector<Term>& terms = map.as<op::Map>()->expr.terms;
  // A product takes dequantised operands as they are, even where the model would round them to float16.
  const Term& last = unrounded_result(map.as<op::Map>()->expr);
  if ((last.fn != Fn::kDequantize && last.fn != Fn::kCast) || terms[last.args[0]].fn != Fn::kInput)
    return std::nullopt;
  const auto constant = [&](NodeId at) {
    return graph.constant(at) != nullptr ? std::optional(*graph.constant(at)) : std::nullopt;
  };
  const auto as_weights = [&](const Tensor& tensor) {
    return through_views(graph, product.inputs[1], [&](NodeId) { return tensor; }).value();
  };
  const auto stored = through_views(graph, map.inputs[terms[last.args[0]].integer], constant);
  if (!stored || stored->shape() != map.type.shape) return std::nullopt;
  if (last.fn == Fn::kCast)
    return stored->dtype() == DType::kFloat16 ? std::optional(NarrowWeights{as_weights(*stored)})
                                              : std::nullopt;

  const auto scales = value_of(graph, map, terms[last.args[1]]);
  const auto zeros = value_of(graph, map, terms[last.args[2]]);
  const auto values = scales && zeros ? centred(*stored, *zeros) : std::nullopt;
  if (!scales || !values) return std::nullopt;
  const auto by_channel =
      channel_scales(product.op, graph.shape(product.inputs[1]).fixed(), as_weights(*scales));
  if (by_channel) return NarrowWeights{as_weights(*values), *by_channel};
  return product.as<op::MatMul>() != nullptr && is_real(graph[product.inputs[0]].type.dtype)
             ? in_blocks(as_weights(*stored), as_weights(*scales), as_weights(*zeros))
             : std::nullopt;
}

// A first layer's few channels fill no dot product.
bool suits_integers(const Node& product, const Shape& weights) {
  const auto* conv = product.as<op::Conv>();
  const int64_t depth = weights[conv != nullptr ? 1 : weights.size() - 2];
  return depth % kDepthOfADot == 0 ||
         (conv != nullptr && !conv->transposed && depth == 1 && conv->groups == weights[0]);
}

// Makes the product read the bytes that its data was dequantised from. Returns the zero point that is left in
// them. Padding must hold the zero point, so there the product reads them less that, as int16.
float narrow_data(Rewriter& graph, Node& product, const Grid& grid) {
  const auto* conv = product.as<op::Conv>();
  NodeId& data = product.inputs[0];
  data = graph[data].inputs[0];
  const bool centres =
      grid.zero != 0 && conv != nullptr && reads_padding(*conv, graph.shape(data), product.type.shape);
  limits_of(product.op)->data = limit_of(centres ? DType::kUint8 : grid.dtype);
  if (!centres) return grid.zero;
  const std::string name = graph[data].name;
  Node centred =
      graph[add_quantize(graph, add_dequantize(graph, data, {grid.dtype, 1, grid.zero}), {DType::kInt16})];
  centred.name = name;
  data = graph.add(std::move(centred));
  return 0;
}

std::optional<NodeId> narrow(Rewriter& graph, const Node& node) {
  if (epilogue_of(node) == nullptr) return std::nullopt;
  std::optional<NarrowWeights> weights = narrow_weights(graph, node);
  if (!weights) return std::nullopt;
  Node product = node;
  product.inputs[1] = graph.add_constant(weights->values);
  if (weights->blocks.bits > 0) std::get<op::MatMul>(product.op).blocks = weights->blocks;
  if (weights->scales.empty()) return graph.add(std::move(product));

  const ChannelSums sums = channel_sums(node.op, weights->values);
  const auto grid = grid_of(graph.built(), graph[node.inputs[0]], Fn::kDequantize);
  float zero = 0;
  if (grid && size_of(grid->dtype) == 1 && suits_integers(node, weights->values.shape()) &&
      sums.fit_int32(-UINT8_MAX, UINT8_MAX)) {
    zero = narrow_data(graph, product, *grid);
    limits_of(product.op)->weights = limit_of(weights->values);
    for (double& scale : weights->scales) scale *= grid->scale;
  }
  Tensor scales({DType::kFloat32, sums.shape});
  Tensor shifts({DType::kFloat32, sums.shape});
  for (size_t c = 0; c < weights->scales.size(); ++c) {
    scales.values<float>()[c] = static_cast<float>(weights->scales[c]);
    shifts.values<float>()[c] =
        static_cast<float>(-zero * (sums.positive[c] + sums.negative[c]) * weights->scales[c]);
  }
  Composer composer;
  int sum = composer.sum(node);
  sum = composer.apply(Fn::kMul, sum, composer.operand(graph.add_constant(scales)));
  if (zero != 0) sum = composer.apply(Fn::kAdd, sum, composer.operand(graph.add_constant(shifts)));
  return graph.add(with_epilogue(product, composer.finish(composer.expand_epilogue(node, sum))));
}

}  // namespace

bool narrow_products(Graph& graph) { return rewrite(graph, narrow); }

}  // namespace graph_tune::passes
