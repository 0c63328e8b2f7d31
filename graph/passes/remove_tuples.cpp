#include <numeric>

#include "graph/passes/all.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {

bool remove_tuples(Graph& source) {
  return rewrite(source, [](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    const auto* project = node.as<op::Project>();
    if (project == nullptr) return std::nullopt;
    // Projections before this one are gone, so its input is the Tuple or Split itself.
    const Node& tuple = graph[node.inputs[0]];
    const auto* split = tuple.as<op::Split>();
    if (split == nullptr) return tuple.inputs[project->field];
    Extents shape = graph.shape(tuple.inputs[0]);
    shape[split->axis] = split->sizes[project->field];
    op::Slice slice = op::whole_slice(shape.size());
    slice.starts[split->axis] = std::reduce(split->sizes.begin(), split->sizes.begin() + project->field);
    return graph.add_view(slice, tuple.inputs[0], shape);
  });
}

}  // namespace graph_tune::passes
