#include "graph/passes/all.h"

#include "graph/dtype.h"
#include "graph/passes/rewriter.h"
#include "graph/reference.h"
#include "graph/symbols.h"

namespace graph_tune::passes {
namespace {

// With more rows than this, a product no longer waits for its weights.
constexpr int64_t kMostRows = 4;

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
    if (is_new && fit_float16(weights->values<float>())) half->second = converted(*weights, DType::kFloat16);
    if (!half->second) return std::nullopt;
    node.inputs[1] = graph.add_constant(half->second.value().reshaped(weights->shape()));
    return graph.add(std::move(node));
  });
}

}  // namespace graph_tune::passes
