#include "graph/passes.h"

#include <algorithm>
#include <initializer_list>

#include "graph/passes/all.h"
#include "graph/passes/rewriter.h"
#include "graph/reference.h"

namespace graph_tune {
namespace {

using Pass = bool (*)(Graph&);

// Repeats the passes until they change nothing, and returns whether they changed anything. One sweep carries
// a change down a whole network, so few rounds are needed; the limit keeps the time linear whatever happens.
bool settle(Graph& graph, std::initializer_list<Pass> passes) {
  constexpr size_t kMostRounds = 8;
  size_t quiet = 0;
  size_t runs = 0;
  for (; quiet < passes.size() && runs < kMostRounds * passes.size(); ++runs) {
    quiet = passes.begin()[runs % passes.size()](graph) ? 0 : quiet + 1;
  }
  return runs > quiet;
}

bool simplify(Graph& graph) {
  using namespace passes;
  return settle(graph,
                {simplify_maps, share_subexpressions, simplify_views, simplify_concats, fold_constants});
}

}  // namespace

bool is_quantised(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const Expr* expr = expression_of(graph[id].op); expr != nullptr && is_quantised(*expr)) return true;
  }
  return false;
}

Graph with_masks_evaluated(Graph graph) {
  const auto rule = [](passes::Rewriter& built, const Node& node) -> std::optional<NodeId> {
    std::vector<Tensor> values;
    for (const NodeId input : node.inputs) {
      if (built.constant(input) == nullptr) return std::nullopt;
      values.push_back(*built.constant(input));
    }
    if (!may_fold(node.op, values.size(), node.type)) return std::nullopt;
    return built.add_constant(evaluate(node.op, values, node.type.fixed()));
  };
  // The second sweep drops what the first has left unread.
  if (passes::rewrite(graph, rule)) passes::rewrite(graph, rule);
  return graph;
}

Graph optimise(Graph graph, const std::string& padding) {
  using namespace passes;
  remove_tuples(graph);
  mark_exact(graph);
  if (is_quantised(graph)) settle(graph, {share_subexpressions, move_quantisation, simplify_maps});
  narrow_products(graph);
  simplify(graph);
  // Epilogues come first: they cost no pass over memory, and each producer should get its own bias.
  settle(graph, {fold_padding, fuse_epilogues, fold_scales, fuse_elementwise, fuse_epilogues, sink_transposes,
                 move_factors, simplify});
  if (settle(graph, {inline_scalars})) simplify(graph);
  if (share_heads(graph)) simplify(graph);
  if (shrink_pointwise(graph)) simplify(graph);
  if (fold_shuffles(graph)) simplify(graph);
  split_resamples(graph);
  settle(graph, {fuse_reductions});
  settle(graph, {hoist_slices, share_subexpressions, simplify_views});
  fold_constants(graph);  // the promise about constants holds even if a limit on rounds was reached
  halve_weights(graph);
  unmark_exact(graph);
  // A mask that attention has taken in may have one reader left, which can then compute it too.
  if (fuse_attention(graph))
    settle(graph, {simplify_views, share_subexpressions, fold_constants, fuse_reductions});
  settle(graph, {fold_unread_masks});
  graph = with_zeros_at_padding(std::move(graph), padding);
  // At a fixed shape the kernels are simpler, and the tuner can profile them, so that packs only when asked.
  const bool has_padding = std::ranges::count(graph.inputs, padding, &Port::name) > 0;
  if (pack_tokens(graph, has_padding) || has_padding)
    settle(graph, {simplify_views, share_subexpressions, fold_constants, fuse_reductions});
  read_past(graph);
  name_nodes(graph);
  return graph;
}

}  // namespace graph_tune
