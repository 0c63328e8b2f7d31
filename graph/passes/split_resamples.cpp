#include "graph/passes/all.h"
#include "graph/passes/rewriter.h"

namespace graph_tune::passes {
namespace {

// With less growth, writing and reading the part-way result costs more than the taps that it saves.
constexpr int64_t kLeastGrowth = 4;

// The outermost axis goes last. Its pass is the only one at full size, and reads whole rows in any layout.
std::optional<NodeId> split(Rewriter& graph, const Node& node) {
  const auto* resample = node.as<op::Resample>();
  if (resample == nullptr || resample->axes.size() < 2) return std::nullopt;
  const op::AxisTaps& outermost = resample->axes.front();
  ValueType part_way = node.type;
  part_way.shape[outermost.axis] = graph.shape(node.inputs[0])[outermost.axis];
  if (part_way.typical().elements() * kLeastGrowth > node.type.typical().elements()) return std::nullopt;
  const auto own_tables = node.inputs.begin() + 1;
  const auto others = own_tables + (!resample->reads_tables() ? 0 : outermost.is_weighted() ? 2 : 1);
  std::vector<NodeId> first = {node.inputs[0]};
  first.insert(first.end(), others, node.inputs.end());
  std::vector<NodeId> second = {
      graph.add(op::Resample{{resample->axes.begin() + 1, resample->axes.end()}}, first, part_way)};
  second.insert(second.end(), own_tables, others);
  return graph.add(op::Resample{{outermost}}, second, node.type);
}

}  // namespace

bool split_resamples(Graph& graph) { return rewrite(graph, split); }

}  // namespace graph_tune::passes
