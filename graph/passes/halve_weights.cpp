#include "graph/passes/all.h"

#include <cmath>

#include "graph/passes/rewriter.h"
#include "graph/reference.h"
#include "graph/symbols.h"

namespace graph_tune::passes {
namespace {

// With more rows than this, a product no longer waits for its weights.
constexpr int64_t kMostRows = 4;

// A float16 has 13 bits fewer, which rules out most weights at a glance.
std::optional<Tensor> as_float16(const Tensor& weights) {
  if (std::ranges::any_of(weights.values<uint32_t>(), [](uint32_t bits) { return bits % (1U << 13) != 0; }))
    return std::nullopt;
  const auto is_in_range = [](float value) {
    return std::abs(value) <= 65504 && std::floor(value * 0x1p24F) == value * 0x1p24F;
  };
  if (!std::ranges::all_of(weights.values<float>(), is_in_range)) return std::nullopt;
  return converted(weights, DType::kFloat16);
}

}  // namespace

bool halve_weights(Graph& source) {
  const std::optional<SymbolValues> decoding = decoding_sample(source);
  if (!decoding) return false;
  Substitution value_of = substitution_of(*decoding);
  std::map<const std::byte*, std::optional<Tensor>> halves;  // several branches may share their weights
  return rewrite(source, [&](Rewriter& graph, Node node) -> std::optional<NodeId> {
    const Tensor* weights = node.as<op::MatMul>() != nullptr ? graph.constant(node.inputs[1]) : nullptr;
    if (weights == nullptr || weights->dtype() != DType::kFloat32 ||
        value_of(node.type.shape.product(0, node.type.rank() - 1)).fixed() > kMostRows)
      return std::nullopt;
    const auto [half, is_new] = halves.try_emplace(weights->data());
    if (is_new) half->second = as_float16(*weights);
    if (!half->second) return std::nullopt;
    node.inputs[1] = graph.add_constant(half->second.value().reshaped(weights->shape()));
    return graph.add(std::move(node));
  });
}

}  // namespace graph_tune::passes
