#include "graph_tuner/encodings.h"

#include <algorithm>
#include <utility>

#include "graph/excerpt.h"

namespace graph_tune {
namespace {

NamedWorkload named_workload(const Graph& graph, std::span<const NodeId> chain) {
  auto [workload, operands] = workload_of(graph, chain);
  NamedWorkload named{graph[chain.back()].name, std::move(workload)};
  for (const NodeId operand : operands) named.operands.push_back(graph[operand].name);
  return named;
}

std::vector<NodeId> kernels_of(const Graph& graph) {
  const std::vector<TensorUse> uses = tensor_uses(graph);
  std::vector<NodeId> kernels;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id].live() && is_kernel(graph[id])) kernels.push_back(id);
  }
  return kernels;
}

}  // namespace

Encodings::Encodings(const Graph& graph, const std::vector<TensorUse>& uses, const EncodingOptions& options)
    : graph_(graph), uses_(uses), options_(options), conversions_(options.precision.scalings.size()) {
  for (const auto& [id, layer] : options.layers) {
    for (const EncodingOption& option : layer.options) {
      const int number = option.conversion();
      if (number == kNoConversion || conversions_[number].tensor >= 0) continue;
      const NodeId tensor = graph[id].inputs[0];
      const int rank = graph[tensor].type.rank();
      const Graph part = narrowed_excerpt({id}, {.options = {option}});
      conversions_[number] = {tensor, id, option,
                              graph[id].as<op::Conv>() ? channels_last_layout(rank) : plain_layout(rank),
                              named_workload(part, {kernels_of(part).data(), 1})};
    }
  }
}

// A chain has many rows, so narrow weights alone gain it nothing; nor does it take Winograd's tiles.
std::vector<EncodingOption> Encodings::options_of(NodeId id, bool in_chain) const {
  const auto layer = options_.layers.find(id);
  std::vector<EncodingOption> options =
      (layer != options_.layers.end() ? layer->second : LayerOptions()).options;
  std::erase_if(options, [&](const EncodingOption& option) {
    return in_chain && option.encoding != kFp32 &&
           (option.encoding.form == DataForm::kFloat32 || option.encoding.tile_h > 0);
  });
  return options;
}

// A kernel may write a narrow form alone if every reader can take that.
std::vector<int> Encodings::results_of(NodeId id) const {
  std::vector<int> results = {kNoConversion};
  for (int number = 0; number < std::ssize(conversions_); ++number) {
    const auto takes_it = [&](NodeId reader) {
      return std::ranges::count(graph_[reader].inputs, id) == 1 &&
             std::ranges::count(options_of(reader, false), number, &EncodingOption::conversion) > 0;
    };
    if (conversions_[number].tensor == id && uses_[id].deliveries.empty() &&
        std::ranges::all_of(uses_[id].readers, takes_it))
      results.push_back(number);
  }
  return results;
}

// A reader is added to ask for a narrow result.
Graph Encodings::narrowed_excerpt(std::vector<NodeId> nodes, const Variant& variant) const {
  std::vector<EncodingOption> options = variant.options;
  if (variant.writes != kNoConversion) {
    nodes.push_back(conversions_[variant.writes].reader);
    options.push_back(conversions_[variant.writes].option);
  }
  Precision precision{.byte_weights_limit = options_.precision.byte_weights_limit};
  for (size_t i = 0; i < nodes.size(); ++i) {
    precision.layers.push_back({graph_[nodes[i]].name, options[i].encoding});
    if (const int number = options[i].scaling; number >= 0)
      precision.scalings.emplace_back(options_.precision.scalings[number]).in_producer = i > 0;
  }
  return narrowed(excerpt(graph_, nodes), precision, NarrowWeights::kUnset);
}

// Fails if a node cannot take over the conversion of its result.
bool Encodings::narrow(const std::vector<NodeId>& chain, Variant& variant) const {
  const auto is_plain = [](const EncodingOption& option) { return option.encoding == kFp32; };
  variant.is_original = variant.writes == kNoConversion && std::ranges::all_of(variant.options, is_plain);
  if (variant.is_original) {
    variant.step = named_workload(graph_, chain);
    return true;
  }
  const Graph part = narrowed_excerpt(chain, variant);
  std::vector<NodeId> own = kernels_of(part);
  if (variant.writes != kNoConversion) own.pop_back();
  if (variant.options[0].conversion() != kNoConversion) own.erase(own.begin());
  const auto is_same = [&](NodeId a, NodeId b) { return part[a].name == graph_[b].name; };
  if (!std::ranges::equal(own, chain, is_same)) return false;
  variant.step = named_workload(part, own);
  return true;
}

std::vector<Variant> Encodings::variants_of(const std::vector<NodeId>& chain) const {
  std::vector<Variant> partial(1);
  for (const NodeId id : chain) {
    for (const Variant& shorter : std::exchange(partial, {})) {
      for (const EncodingOption& option : options_of(id, chain.size() > 1))
        partial.emplace_back(shorter).options.push_back(option);
    }
  }
  std::vector<Variant> variants;
  for (const int result : results_of(chain.back())) {
    for (Variant variant : partial) {
      variant.writes = result;
      if (narrow(chain, variant)) variants.push_back(std::move(variant));
    }
  }
  return variants;
}

}  // namespace graph_tune
