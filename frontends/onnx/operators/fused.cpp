// The operators that ONNX Runtime's optimiser fuses a transformer into, but for attention, taken apart again.

#include <algorithm>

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

NodeId skip_sum(const OperatorUse& use, size_t bias) {
  if (use.wants(1) || use.wants(2)) refuse("the statistics as outputs");
  return plus(use.builder, plus(use.builder, use.float_tensor(0), use.optional_tensor(bias)), use.tensor(1));
}

Results skip_layer_normalization(OperatorUse& use) {
  const NodeId sum = skip_sum(use, 4);
  const NodeId result = normalised(use, sum, 2);
  return {result, result, result, sum};
}

Results simplified_layer_normalization(OperatorUse& use) {
  if (use.wants(1)) refuse("the statistics as outputs");
  return use.as("RMSNormalization", {use.tensor(0), use.tensor(1)});
}

Results skip_simplified_layer_normalization(OperatorUse& use) {
  const NodeId sum = skip_sum(use, 3);
  const NodeId result = standard(use, "RMSNormalization", {sum, use.tensor(2)},
                                 {{.name = "epsilon", .value = use.real("epsilon", 1e-12F)}});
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

constexpr Operator kOperators[] = {
    {"SimplifiedLayerNormalization", 2, "axis epsilon stash_type", simplified_layer_normalization},
    {"com.microsoft.BiasGelu", 2, "", gelu},
    {"com.microsoft.EmbedLayerNormalization", 9, "epsilon mask_index_type", embed_layer_normalization},
    {"com.microsoft.FastGelu", 2, "", fast_gelu},
    {"com.microsoft.FusedMatMul", 2, "alpha transA transB transBatchA transBatchB", fused_matmul, "",
     Foreign::kRefused, true},
    {"com.microsoft.Gelu", 1, "", gelu},
    {"com.microsoft.QuickGelu", 1, "alpha", quick_gelu},
    {"com.microsoft.SkipLayerNormalization", 5, "epsilon", skip_layer_normalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 4, "epsilon", skip_simplified_layer_normalization},
};

}  // namespace

std::span<const Operator> fused_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
