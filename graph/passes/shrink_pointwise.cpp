#include <algorithm>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

// A Conv that mixes the channels of each pixel alone commutes with anything that mixes pixels linearly.
bool is_pointwise(const Graph& graph, const Node& node) {
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr || conv->exact || conv->groups != 1 || !has_float_weights(graph, node) ||
      node.type.dtype != DType::kFloat32)
    return false;
  const Extents& input = graph[node.inputs[0]].type.shape;
  return std::ranges::all_of(conv->window, [](const WindowAxis& axis) { return axis == WindowAxis{}; }) &&
         std::equal(input.begin() + 2, input.end(), node.type.shape.begin() + 2);
}

// Whether every result is a true mean of inputs, so that a bias passes through unchanged.
bool is_unpadded_mean(const op::Pool& pool, const Extents& input, const Extents& result) {
  for (size_t axis = 0; axis < pool.window.size(); ++axis) {
    const WindowAxis& w = pool.window[axis];
    const bool counts_pads = !pool.counted_end_pads.empty() && pool.counted_end_pads[axis] != 0;
    if (w.pad != 0 || counts_pads || !((result[axis + 2] - 1) * w.stride < input[axis + 2]).always())
      return false;
  }
  return pool.kind == op::Pool::Kind::kAverage;
}

std::optional<NodeId> pool_first(Rewriter& graph, const Node& pool) {
  Node conv = graph[pool.inputs[0]];
  if (!graph.has_one_use(pool.inputs[0]) || !is_pointwise(graph.built(), conv) ||
      2 * pool.type.typical().elements() > conv.type.typical().elements() ||
      !is_unpadded_mean(*pool.as<op::Pool>(), conv.type.shape, pool.type.shape)) {
    return std::nullopt;
  }
  const bool only_biased = opens_with_bias(graph.built(), conv) && epilogue_of(conv)->terms.size() == 3;
  if (!only_biased && (conv.inputs.size() > 2 || *epilogue_of(conv) != identity_expr())) return std::nullopt;
  ValueType pooled = pool.type;
  pooled.shape[1] = graph.shape(conv.inputs[0])[1];
  conv.inputs[0] = graph.add(pool.op, {conv.inputs[0]}, pooled);
  return graph.add(conv.op, conv.inputs, pool.type);
}

// Whether `filters` are better applied before this field's Resample than after it.
bool is_upsampled(const Rewriter& graph, NodeId field, int64_t filters) {
  const auto* resample = graph[field].as<op::Resample>();
  return resample != nullptr && graph.has_one_use(field) && !resample->axes.empty() &&
         resample->axes[0].axis >= 2 &&
         2 * graph[graph[field].inputs[0]].type.typical().elements() <=
             graph[field].type.typical().elements() &&
         filters <= 2 * graph.shape(field)[1].fixed();
}

NodeId add_channels(Rewriter& graph, NodeId weights, int64_t begin, int64_t end) {
  Extents shape = graph.shape(weights);
  op::Slice slice = op::whole_slice(shape.size());
  slice.starts[1] = begin;
  shape[1] = end - begin;
  return graph.add_view(slice, weights, shape);
}

// conv(concat(resample(a), b)) is resample(conv(a)) + conv(b), each with its share of the weights.
std::optional<NodeId> resample_last(Rewriter& graph, const Node& conv) {
  const Node concat = graph[conv.inputs[0]];
  const int64_t filters = conv.type.shape[1].fixed();
  const auto upsampled =
      std::ranges::find_if(concat.inputs, [&](NodeId f) { return is_upsampled(graph, f, filters); });
  if (upsampled == concat.inputs.end() || concat.inputs.size() < 2 || conv.inputs.size() >= kMostInputs) {
    return std::nullopt;
  }
  const Node resample = graph[*upsampled];
  int64_t begin = 0;
  for (auto field = concat.inputs.begin(); field != upsampled; ++field)
    begin += graph.shape(*field)[1].fixed();
  const int64_t end = begin + resample.type.shape[1].fixed();
  const NodeId weights = conv.inputs[1];

  ValueType small = graph[resample.inputs[0]].type;
  small.shape[1] = filters;
  const NodeId early = graph.add(op::Conv{conv.as<op::Conv>()->window},
                                 {resample.inputs[0], add_channels(graph, weights, begin, end)}, small);
  std::vector<NodeId> operands = resample.inputs;
  operands[0] = early;
  const NodeId share = graph.add(resample.op, operands, conv.type);

  const auto join = [&](std::vector<NodeId> fields, ValueType type) {
    type.shape[1] += begin - end;
    return graph.add(op::Concat{1}, std::move(fields), std::move(type));
  };
  std::vector<NodeId> others = concat.inputs;
  std::erase(others, *upsampled);
  Node rest = conv;
  rest.inputs[0] = join(others, concat.type);
  const std::vector<NodeId> other_weights = {add_channels(graph, weights, 0, begin),
                                             add_channels(graph, weights, end, concat.type.shape[1].fixed())};
  rest.inputs[1] = join(other_weights, graph[weights].type);

  // The share is added after the bias, which must stay first.
  Composer composer;
  int sum = composer.sum(conv);
  if (opens_with_bias(graph.built(), conv)) {
    sum = composer.apply(Fn::kAdd, sum, composer.operand(conv.inputs[2]));
    std::get<op::Conv>(rest.op).epilogue.terms[2] = {.fn = Fn::kInput};
  }
  sum = composer.apply(Fn::kAdd, sum, composer.operand(share));
  return graph.add(with_epilogue(rest, composer.finish(composer.expand_epilogue(rest, sum))));
}

// For each node, whether it is a Concat of channels that only pointwise Convs read.
std::vector<bool> pointwise_concats(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<int> other_uses = uses;
  std::vector<bool> found(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    found[id] = is_channel_concat(graph, graph[id]) && other_uses[id] == 0;
    if (uses[id] > 0 && is_pointwise(graph, graph[id])) --other_uses[graph[id].inputs[0]];
  }
  return found;
}

}  // namespace

bool shrink_pointwise(Graph& source) {
  const std::vector<bool> concats = pointwise_concats(source);
  return rewrite(source, [&](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    if (node.as<op::Pool>()) return pool_first(graph, node);
    const bool reads_concat = node.as<op::Conv>() && concats[source[graph.source_id()].inputs[0]];
    return reads_concat ? resample_last(graph, node) : std::nullopt;
  });
}

}  // namespace graph_tune::passes
