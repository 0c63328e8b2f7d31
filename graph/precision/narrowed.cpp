// Rewrites a float32 graph as a Precision says.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "graph/block_weights.h"
#include "graph/dtype.h"
#include "graph/integers.h"
#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/rewriter.h"
#include "graph/precision/weights.h"
#include "graph/symbols.h"
#include "graph_tune/error.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

using namespace passes;

struct NarrowLayer {
  Encoding encoding;
  const Scaling* data = nullptr;
  RoundedWeights weights;
};

[[noreturn]] void refuse(const std::string& name, const std::string& why) {
  throw InputError(fmt::format("\"{}\" cannot have the config's precision: {}; calibrate again", name, why));
}

bool is_sound(const Scaling& scaling, const Node& layer, const Graph& graph) {
  const auto channels = static_cast<size_t>(graph[layer.inputs[0]].type.shape[scaling.axis].fixed());
  const auto [least, most] = range_of(scaling.dtype);
  const bool pads = leaves_taps_out(graph, layer);
  const bool suits_form =
      !has_fixed_scales(scaling.form)
          ? scaling.low == -scaling.high && scaling.offsets.empty() && scaling.means.empty()
          : scaling.means.size() == channels &&
                (scaling.offsets.empty() || (scaling.offsets.size() == channels && !pads));
  return scaling.factors.size() == channels && suits_form && least <= scaling.low && scaling.low <= 0 &&
         scaling.high > 0 && scaling.high <= most && std::ranges::all_of(scaling.factors, [](float factor) {
           return factor > 0 && std::isnormal(factor);
         });
}

std::map<NodeId, NarrowLayer> find_layers(const Graph& graph, const Precision& precision) {
  const NodeNames names(graph);
  std::map<NodeId, NarrowLayer> layers;
  for (const LayerPrecision& entry : precision.layers) {
    if (entry.encoding == kFp32) continue;
    const NodeId id = names.find(entry.name);
    if (id < 0) refuse(entry.name, "the model has no such layer");
    if (const std::string why = why_not_encoded(graph, id, entry.encoding); !why.empty())
      refuse(entry.name, why);
    layers[id] = {entry.encoding};
    if (entry.encoding.form == DataForm::kFloat32) continue;
    const auto scaling = std::ranges::find_if(precision.scalings, [&](const Scaling& one) {
      return one.tensor == graph[graph[id].inputs[0]].name && one.axis == depth_axis(graph[id]) &&
             one.form == entry.encoding.form;
    });
    if (scaling == precision.scalings.end() || !is_sound(*scaling, graph[id], graph))
      refuse(entry.name, "the scales of its data are missing or damaged");
    layers[id].data = &*scaling;
  }
  return layers;
}

NodeId add_channels(Rewriter& graph, std::span<const float> values, int rank, int axis) {
  Shape shape(rank, 1);
  shape[axis] = std::ssize(values);
  Tensor tensor({DType::kFloat32, shape});
  std::ranges::copy(values, tensor.values<float>().begin());
  return graph.add({op::Constant{tensor}, {}, tensor.type()});
}

NodeId add_quantising(Rewriter& graph, NodeId input, const Scaling& scaling) {
  const ValueType type = graph[input].type;
  Composer composer;
  const auto channels = [&](const std::vector<float>& values) {
    return composer.operand(add_channels(graph, values, type.rank(), scaling.axis));
  };
  int steps = composer.operand(input);
  steps = composer.apply(Fn::kMul, steps, channels(scaling.factors));
  if (!scaling.offsets.empty()) steps = composer.apply(Fn::kAdd, steps, channels(scaling.offsets));
  const auto [least, most] = range_of(scaling.dtype);
  if (scaling.low > least)
    steps = composer.apply(Fn::kMax, steps, composer.real(static_cast<float>(scaling.low)));
  if (scaling.high < most)
    steps = composer.apply(Fn::kMin, steps, composer.real(static_cast<float>(scaling.high)));
  const int one = composer.real(1);
  const Formula formula =
      composer.finish(composer.add({Fn::kQuantize, scaling.dtype, {steps, one, composer.real(0)}}));
  return graph.add({op::Map{formula.expr}, formula.inputs, {scaling.dtype, type.shape}, scaling.name()});
}

// The scale comes first in the epilogue, and the shift joins its bias.
Node with_scaled_sum(Rewriter& graph, const Node& layer, RoundedWeights weights) {
  const int rank = layer.type.rank();
  Composer composer;
  int sum = composer.sum(layer);
  sum = composer.apply(Fn::kMul, sum,
                       composer.operand(add_channels(graph, weights.scales, rank, depth_axis(layer))));
  Node rest = layer;
  if (opens_with_bias(graph.built(), layer)) {
    std::ranges::transform(graph.constant(layer.inputs[2])->values<float>(), weights.shifts,
                           weights.shifts.begin(), std::plus());
    expression_of(rest.op)->terms[2] = {.fn = Fn::kInput};
  }
  sum = composer.apply(Fn::kAdd, sum,
                       composer.operand(add_channels(graph, weights.shifts, rank, depth_axis(layer))));
  return with_epilogue(layer, composer.finish(composer.expand_epilogue(rest, sum)));
}

// A producer that has taken the quantising over has taken its name too.
void restore_names(Graph& graph, const Precision& precision) {
  std::set<std::string> names;
  const std::vector<int> uses = count_uses(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id] > 0) names.insert(graph[id].name);
  }
  std::map<std::string, std::string> earlier;
  for (const Scaling& scaling : precision.scalings) {
    if (!names.contains(scaling.tensor)) earlier[scaling.name()] = scaling.tensor;
  }
  rewrite(graph, [&](Rewriter& built, Node node) -> std::optional<NodeId> {
    if (!earlier.contains(node.name)) return std::nullopt;
    node.name = earlier[node.name];
    return built.add(std::move(node));
  });
}

RoundedWeights weights_of(const Graph& graph, NodeId id, const NarrowLayer& layer, const Precision& precision,
                          NarrowWeights how) {
  const Tensor& stored = graph[graph[id].inputs[1]].as<op::Constant>()->value;
  const DType dtype = layer.encoding.weights;
  if (const Blocks blocks = layer.encoding.blocks(); blocks.bits > 0) {
    const TensorType type =
        block_weights_type(blocks, stored.shape().end()[-2], stored.shape().back(), stored.type().rank());
    if (how == NarrowWeights::kUnset) return {Tensor(type, nullptr)};
    const auto known = precision.rounded.find(LayerPrecision{graph[id].name, layer.encoding}.key());
    if (known == precision.rounded.end())
      return {round_blocks(converted(stored, DType::kFloat32), blocks, layer.data->factors)};
    if (known->second.type() != type) refuse(graph[id].name, "its rounded weights have another shape");
    return {known->second};
  }
  if (how == NarrowWeights::kUnset) {
    const std::vector<float> channels(is_real(dtype) ? 0
                                                     : graph[id].type.shape[depth_axis(graph[id])].fixed());
    return {Tensor({dtype, stored.shape()}, nullptr), channels, channels};
  }
  const Tensor weights = converted(stored, DType::kFloat32);
  if (is_real(dtype)) return {converted(weights, dtype)};
  const int limit = dtype == DType::kInt16  ? INT16_MAX
                    : layer.data != nullptr ? precision.byte_weights_limit
                                            : INT8_MAX;
  return round_weights(graph[id], weights, layer.data, dtype, limit);
}

// `integers` has the node that each tensor with fixed scales has become.
Node narrow_layer(Rewriter& graph, Node node, const NarrowLayer& layer, int byte_limit,
                  const std::map<const Scaling*, NodeId>& integers) {
  const auto& [encoding, data, weights] = layer;
  if (encoding == kBf16) {
    std::get<op::Attention>(node.op).rounds = true;
    return node;
  }
  if (!weights.scales.empty()) node = with_scaled_sum(graph, node, weights);
  node.inputs[1] = graph.add({op::Constant{weights.values}, {}, weights.values.type()});
  if (encoding.block_bits > 0) std::get<op::MatMul>(node.op).blocks = encoding.blocks();
  if (data == nullptr || encoding.block_bits > 0) return node;
  const int most = encoding.weights == DType::kInt16 ? INT16_MAX : byte_limit;
  *limits_of(node.op) = {has_row_scales(data->form) ? data->high : limit_between({data->low, data->high}),
                         limit_between({-most, most}), encoding.tile_h, encoding.tile_w};
  if (has_row_scales(data->form)) {
    node.inputs.push_back(add_channels(graph, data->factors, node.type.rank(), data->axis));
  } else {
    node.inputs[0] = integers.at(data);
  }
  return node;
}

}  // namespace

Graph narrowed(Graph graph, const Precision& precision, NarrowWeights weights) {
  std::map<NodeId, NarrowLayer> layers = find_layers(graph, precision);
  if (layers.empty()) return graph;
  parallel_for(layers.size(), weights == NarrowWeights::kRounded ? usable_cores() : 1, [&](size_t i) {
    auto& [id, layer] = *std::next(layers.begin(), static_cast<ptrdiff_t>(i));
    if (layer.encoding != kBf16) layer.weights = weights_of(graph, id, layer, precision, weights);
  });
  std::map<NodeId, std::set<const Scaling*>> conversions;  // by tensor
  std::set<std::string> in_producers;
  for (const auto& [id, layer] : layers) {
    if (!has_fixed_scales(layer.encoding.form)) continue;
    conversions[graph[id].inputs[0]].insert(layer.data);
    if (layer.data->in_producer) in_producers.insert(layer.data->name());
  }
  // A tensor is converted where it is made, and so once for all the branches and loops that read it.
  std::map<const Scaling*, NodeId> integers;
  rewrite(graph, [&](Rewriter& built, Node node) -> std::optional<NodeId> {
    if (const auto layer = layers.find(built.source_id()); layer != layers.end())
      node = narrow_layer(built, std::move(node), layer->second, precision.byte_weights_limit, integers);
    const NodeId id = built.add(std::move(node));
    for (const Scaling* scaling : conversions[built.source_id()])
      integers[scaling] = add_quantising(built, id, *scaling);
    return id;
  });
  const auto is_in_producer = [&](const Node& node) { return in_producers.contains(node.name); };
  fuse_into_epilogues(graph, is_in_producer);
  fuse_maps_into(graph, is_in_producer);
  fold_constants(graph);
  restore_names(graph, precision);
  name_nodes(graph);
  return graph;
}

}  // namespace graph_tune
