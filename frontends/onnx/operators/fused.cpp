// The operators that ONNX Runtime's optimiser fuses a transformer into, taken apart again.

#include <algorithm>
#include <cmath>
#include <limits>

#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

constexpr NodeId kAbsent = Value::kAbsent;

NodeId plus(Builder& b, NodeId x, NodeId other) {
  return other == kAbsent ? x : combine(b, Fn::kAdd, x, other);
}

// A standard operator with attributes of its own.
NodeId standard(const OperatorUse& use, std::string_view name, const std::vector<NodeId>& operands,
                std::vector<Attribute> attributes = {}) {
  return OperatorUse{.builder = use.builder, .attributes = std::move(attributes)}.as(name, operands)[0];
}

NodeId normalised(const OperatorUse& use, NodeId x, size_t gamma) {
  return standard(use, "LayerNormalization", {x, use.tensor(gamma), use.optional_tensor(gamma + 1)},
                  {{.name = "epsilon", .value = use.real("epsilon", 1e-12F)}});
}

Results gelu(OperatorUse& use) {
  return {standard(use, "Gelu", {plus(use.builder, use.tensor(0), use.optional_tensor(1))})};
}

Results fast_gelu(OperatorUse& use) {
  return {standard(use, "Gelu", {plus(use.builder, use.tensor(0), use.optional_tensor(1))},
                   {{.name = "approximate", .value = std::string("tanh")}})};
}

Results quick_gelu(OperatorUse& use) {
  Formula f(use.builder);
  const Scalar x = f.input(use.float_tensor(0));
  return {f.map(apply(Fn::kGate, x, x * use.real("alpha", 1.702F)))};
}

Results fused_matmul(OperatorUse& use) {
  Builder& b = use.builder;
  const auto operand = [&](size_t input, std::string_view batch, std::string_view matrix) {
    std::vector<int> order = axis_range(0, b.rank(use.tensor(input)));
    if (order.size() > 2 && use.flag(batch)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (order.size() > 1 && use.flag(matrix)) std::swap(order.back(), order[order.size() - 2]);
    return b.transpose(use.tensor(input), order);
  };
  return {scale(
      b, standard(use, "MatMul", {operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")}),
      use.real("alpha", 1))};
}

Results skip_layer_normalization(OperatorUse& use) {
  if (use.wants(1) || use.wants(2)) refuse("the statistics as outputs");
  const NodeId sum =
      plus(use.builder, plus(use.builder, use.float_tensor(0), use.optional_tensor(4)), use.tensor(1));
  const NodeId result = normalised(use, sum, 2);
  return {result, result, result, sum};
}

Results embed_layer_normalization(OperatorUse& use) {
  Builder& b = use.builder;
  const Extents& ids = b.shape(use.tensor(0));
  if (ids.size() != 2) reject("the ids are {}, not [batch, length]", to_string(b.type(use.tensor(0))));
  const auto rows = [&](size_t table, NodeId numbers) {
    return standard(use, "Gather", {use.float_tensor(table, 2), numbers});
  };
  NodeId sum = plus(b, rows(2, use.tensor(0)), rows(3, use.has(8) ? use.tensor(8) : positions(b, ids[1])));
  if (use.has(1) && use.has(4)) sum = plus(b, sum, rows(4, use.tensor(1)));
  NodeId lengths = b.expand(b.scalar(0, DType::kInt32), {ids[0]});
  if (use.has(7)) {
    const NodeId mask = b.conform(use.tensor(7), ids, [&] {
      return fmt::format("the mask is {}, but the ids are {}", shape_text(b.shape(use.tensor(7))),
                         shape_text(ids));
    });
    Formula f(b, {1});
    lengths = f.reduce(f.sum(cast(equal(f.input(mask), 1), DType::kInt32)), false);
  }
  return {normalised(use, sum, 5), lengths, sum};
}

// Whether each key may be attended to, as bools that broadcast to [batch, heads, queries, keys].
NodeId open_keys(const OperatorUse& use, const Extent& batch, const Extent& queries, const Extent& keys) {
  Builder& b = use.builder;
  const NodeId mask = convert(b, use.tensor(3), DType::kInt64);
  const Extents& shape = b.shape(mask);
  Formula f(b);
  if (shape.size() == 1 && (shape[0] == batch || shape[0] == 2 * batch)) {  // the ends, and then the starts
    const auto bound = [&](const Extent& first) {
      return f.input(b.reshape(b.slice_axis(mask, 0, first, batch), {batch, 1, 1, 1}));
    };
    const Scalar key = f.input(positions(b, keys));
    const Scalar is_before_end = key < bound(0);
    return f.map(shape[0] == batch ? is_before_end : is_before_end & (bound(batch) <= key));
  }
  // A mask may repeat along its axes, but not enlarge the scores.
  const Extents whole = shape.size() == 2 ? Extents{batch, keys} : Extents{batch, queries, keys};
  if (shape.size() != whole.size()) (shape.product() * batch).fixed();  // it may be one of the forms above
  if (shape.size() != whole.size() ||
      (shape.is_fixed() && whole.is_fixed() && b.broadcast(shape, whole) != whole))
    refuse("a mask of the shape {}", shape_text(shape));
  return f.map(
      0 < f.input(b.reshape(mask, {shape[0], 1, shape.size() == 2 ? Extent(1) : shape[1], shape.back()})));
}

// The queries, keys and values, each as [batch, heads, length, width].
std::array<NodeId, 3> project(const OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.float_tensor(0);
  const NodeId weights = use.float_tensor(1);
  if (b.rank(x) != 3 || b.rank(weights) != 2)
    reject("the input is {} and the weights are {}", to_string(b.type(x)), to_string(b.type(weights)));
  const int64_t all = b.shape(weights)[1].fixed();
  const int64_t heads = use.integer("num_heads");
  const std::vector<int64_t> sizes = use.integers("qkv_hidden_sizes", std::vector(3, all / 3));
  const auto suits = [&](int64_t size) { return size > 0 && size <= all && heads > 0 && size % heads == 0; };
  if (sizes.size() != 3 || !std::ranges::all_of(sizes, suits) || sizes[0] + sizes[1] + sizes[2] != all)
    reject("{} columns of weights do not make {} heads of the sizes {}", all, heads, shape_text(sizes));
  if (use.has(2) && b.shape(use.tensor(2)).fixed() != Shape{all})
    reject("the bias is {} for {} columns", to_string(b.type(use.tensor(2))), all);
  std::array<NodeId, 3> parts{};
  for (int64_t part = 0, first = 0; part < 3; first += sizes[part++]) {
    const NodeId bias = use.has(2) ? b.slice_axis(use.tensor(2), 0, first, sizes[part]) : kAbsent;
    const NodeId rows = plus(b, b.matmul(x, b.slice_axis(weights, 1, first, sizes[part])), bias);
    parts[part] = b.transpose(b.reshape(rows, {b.shape(x)[0], b.shape(x)[1], heads, sizes[part] / heads}),
                              {0, 2, 1, 3});
  }
  return parts;
}

Results attention(OperatorUse& use) {
  Builder& b = use.builder;
  auto [queries, keys, values] = project(use);
  if (use.has(4)) {
    const NodeId past = use.float_tensor(4);
    if (b.rank(past) != 5 || b.shape(past)[0].fixed() != 2)
      reject("the past is {}, not [2, batch, heads, length, width]", to_string(b.type(past)));
    const auto half = [&](int64_t number) {
      return b.reshape(b.slice_axis(past, 0, number, 1), {b.shape(past).begin() + 1, b.shape(past).end()});
    };
    keys = b.concat({half(0), keys}, 2);
    values = b.concat({half(1), values}, 2);
  }
  const Extents& shape = b.shape(queries);
  const Extent length = b.shape(keys)[2];
  const float factor =
      use.real("scale", 0) != 0 ? use.real("scale") : 1 / std::sqrt(static_cast<float>(shape[3].fixed()));
  NodeId scores =
      plus(b, scale(b, b.matmul(queries, b.transpose(keys, {0, 1, 3, 2})), factor), use.optional_tensor(5));
  const auto close = [&](NodeId open, float penalty) {
    Formula f(b);
    scores = plus(b, scores, f.map(select(f.input(open), 0, penalty)));
  };
  if (use.has(3)) close(open_keys(use, shape[0], shape[2], length), use.real("mask_filter_value", -10000));
  if (use.flag("unidirectional")) {
    const NodeId last = combine(b, Fn::kAdd, b.reshape(positions(b, shape[2]), {shape[2], 1}),
                                b.integers({length - shape[2]}, {}));
    Formula f(b);
    const Scalar is_open = f.input(combine(b, Fn::kLessEqual, positions(b, length), last));
    scores = f.map(select(is_open, f.input(scores), std::numeric_limits<float>::lowest()));
  }
  const NodeId mixed = b.transpose(b.matmul(softmax_along(b, scores, {3}), values), {0, 2, 1, 3});
  const NodeId result = b.reshape(mixed, {shape[0], shape[2], shape[1] * b.shape(values)[3]});
  return use.wants(1) ? Results{result, b.concat({b.with_rank(keys, 5), b.with_rank(values, 5)}, 0)}
                      : Results{result};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.Attention", 6, "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional",
     attention, "masks of 1 to 3 axes", Foreign::kRefused, true},
    {"com.microsoft.BiasGelu", 2, "", gelu},
    {"com.microsoft.EmbedLayerNormalization", 9, "epsilon mask_index_type", embed_layer_normalization},
    {"com.microsoft.FastGelu", 2, "", fast_gelu},
    {"com.microsoft.FusedMatMul", 2, "alpha transA transB transBatchA transBatchB", fused_matmul, "",
     Foreign::kRefused, true},
    {"com.microsoft.Gelu", 1, "", gelu},
    {"com.microsoft.QuickGelu", 1, "alpha", quick_gelu},
    {"com.microsoft.SkipLayerNormalization", 5, "epsilon", skip_layer_normalization},
};

}  // namespace

std::span<const Operator> fused_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
