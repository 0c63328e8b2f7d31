#include "driver/precision/verdict.h"

#include <fmt/format.h>

#include <cmath>

#include "graph/passes/formula.h"
#include "graph/passes/rewriter.h"
#include "plan/tensor_uses.h"

namespace graph_tune {
namespace {

// Names the option that saves most for its harm.
std::string why_not_narrower(const Study& study, const TradePlan& plan, size_t number) {
  const std::vector<Encoding>& encodings = study.layers[number].encodings;
  if (study.layers[number].samples.empty()) return "no sample reaches it";
  std::string reason =
      encodings[plan.options[number]] == kInt8 ? "" : "nothing narrower is faster here, with its conversion";
  double best = 0;
  std::vector<int> options = plan.options;
  for (options[number] = 0; options[number] < std::ssize(encodings); ++options[number]) {
    const TradePlan other = appraise(study.trade, options);
    const double saved_ms = static_cast<double>(plan.ns - other.ns) / 1e6;
    const double harm = study.trade.layers[number][options[number]].harm;
    if (saved_ms <= 0 || harm <= 0 || saved_ms / harm <= best) continue;
    best = saved_ms / harm;
    reason = fmt::format("{} would save {:.3f} ms, but causes an error of {:.2g} by itself",
                         encodings[options[number]].name, saved_ms, std::sqrt(harm));
  }
  return reason;
}

}  // namespace

Precision described(const Study& study, const TradePlan& plan, const std::vector<TradePlan>& frontier,
                    const EncodingPins& pins) {
  Precision precision = study.precision_of(plan);
  for (size_t number = 0; number < study.layers.size(); ++number) {
    LayerPrecision& layer = precision.layers[number];
    layer.reason = pins.contains(layer.name) ? "it is pinned" : why_not_narrower(study, plan, number);
  }
  const std::vector<int> uses = passes::count_uses(study.graph);
  for (NodeId id = 0; id < study.graph.size(); ++id) {
    if (uses[id] == 0 || passes::epilogue_of(study.graph[id]) == nullptr ||
        std::ranges::count(study.layers, id, &StudiedLayer::id) > 0)
      continue;
    precision.layers.push_back({study.graph[id].name, kFp32, why_not_encoded(study.graph, id, kInt16)});
  }
  for (const TradePlan& point : frontier)
    precision.trade.push_back({static_cast<double>(point.ns + study.other_ns) / 1e6, std::sqrt(point.harm)});
  return precision;
}

std::map<std::string, double> shares_of(const Graph& graph, const Precision& precision) {
  std::map<std::string, double> shares;
  double total = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto layer = std::ranges::find(precision.layers, graph[id].name, &LayerPrecision::name);
    if (layer == precision.layers.end()) continue;
    const double flops = flops_of(workload_of(graph, {&id, 1}).workload);
    shares[std::string(layer->encoding.name)] += flops;
    total += flops;
  }
  if (total == 0) return {{std::string(kFp32.name), 1}};
  for (auto& [encoding, share] : shares) share /= total;
  return shares;
}

}  // namespace graph_tune
