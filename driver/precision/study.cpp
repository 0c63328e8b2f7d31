// The options of a study, and its scales.
#include "driver/precision/study.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "graph/passes/formula.h"
#include "graph/passes/rewriter.h"
#include "graph/precision/weights.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

constexpr std::array<DType, kNarrowForms> kForms = {DType::kInt16, DType::kInt8};

int form_of(const Encoding& encoding) {
  return encoding.data == kForms[0] ? 0 : encoding.data == kForms[1] ? 1 : -1;
}

// Narrow weights alone only help a layer that reads each of them for a few pixels.
bool waits_for_weights(const Node& layer) {
  return (layer.type.elements() <= 16 * layer.type.shape[depth_axis(layer)]).always();
}

}  // namespace

Study::Study(const Graph& network, const Graph& open, const SpaceOptions& space)
    : graph(network),
      // Without a dot product, x86 multiplies bytes quickly only where two products cannot saturate.
      byte_weights_limit(space.target.is_x86() && space.target.dot_products.empty() ? 64 : INT8_MAX) {
  const std::vector<int> uses = passes::count_uses(graph);
  std::map<std::string_view, NodeId> open_ids;
  for (NodeId id = 0; id < open.size(); ++id) open_ids[open[id].name] = id;
  std::map<std::pair<NodeId, int>, int> tensors;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (uses[id] == 0 || passes::epilogue_of(node) == nullptr ||
        graph[node.inputs[0]].as<op::Constant>() != nullptr)
      continue;
    StudiedLayer layer{id};
    std::vector<EncodingOption> options;
    for (const Encoding& encoding : kEncodings) {
      const bool narrows_weights_alone = encoding != kFp32 && form_of(encoding) < 0;
      if (!why_not_encoded(open, open_ids.at(node.name), encoding).empty() ||
          (narrows_weights_alone && !waits_for_weights(node)) ||
          (encoding.tile_h > 0 && space.max_inexactness == 0))
        continue;
      layer.encodings.push_back(encoding);
      options.push_back({.form = form_of(encoding)});
    }
    if (options.size() == 1) continue;
    layer.tensor = tensors.try_emplace({node.inputs[0], depth_axis(node)}, tensors.size()).first->second;
    trade.tensors.resize(tensors.size());
    trade.tensors[layer.tensor].readers.push_back(static_cast<int>(layers.size()));
    trade.layers.push_back(std::move(options));
    layers.push_back(std::move(layer));
  }
}

Precision Study::precision_of(std::span<const Encoding> encodings) const {
  Precision precision{.byte_weights_limit = byte_weights_limit};
  std::set<const Scaling*> needed;
  for (size_t i = 0; i < layers.size(); ++i) {
    precision.layers.push_back({graph[layers[i].id].name, encodings[i]});
    const int form = form_of(encodings[i]);
    if (form >= 0 && needed.insert(&scalings[layers[i].tensor][form]).second)
      precision.scalings.push_back(scalings[layers[i].tensor][form]);
  }
  return precision;
}

Precision Study::precision_of(const TradePlan& plan) const {
  std::vector<Encoding> encodings(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) encodings[i] = layers[i].encodings[plan.options[i]];
  return precision_of(encodings);
}

Precision Study::all_in(const Encoding& encoding) const {
  std::vector<Encoding> encodings(layers.size());
  std::ranges::transform(layers, encodings.begin(), [&](const StudiedLayer& layer) {
    return std::ranges::count(layer.encodings, encoding) > 0 ? encoding : kFp32;
  });
  return precision_of(encodings);
}

std::vector<NodeId> Study::layer_ids() const {
  std::vector<NodeId> ids(layers.size());
  std::ranges::transform(layers, ids.begin(), &StudiedLayer::id);
  return ids;
}

std::vector<Tensors> calibrate(Study& study, Segments& segments, const Samples& samples, Monitor& monitor) {
  const std::vector<ConvertedTensor>& tensors = study.trade.tensors;
  const auto reader_of = [&](size_t tensor) -> const Node& {
    return study.graph[study.layers[tensors[tensor].readers[0]].id];
  };
  std::vector<ChannelRanges> ranges(tensors.size());
  std::vector<Tensors> outputs;
  for (const size_t sample : samples.all) {
    monitor.report();
    const Segments::Values values = segments.run(samples.inputs[sample]);
    outputs.push_back(segments.outputs_of(values));
    if (!std::ranges::binary_search(samples.calibrating, sample)) continue;
    for (size_t i = 0; i < tensors.size(); ++i) {
      ranges[i].add(values[reader_of(i).inputs[0]], depth_axis(reader_of(i)));
      if (std::ranges::all_of(ranges[i].sums, [](double sum) { return std::isfinite(sum); })) continue;
      throw InputError(fmt::format("calibration sample {} leads to NaN or infinity in \"{}\"", sample,
                                   study.graph[reader_of(i).inputs[0]].name));
    }
  }
  study.scalings.resize(tensors.size());
  parallel_for(tensors.size() * kNarrowForms, usable_cores(), [&](size_t task) {
    const size_t i = task / kNarrowForms;
    std::vector<NodeId> readers(tensors[i].readers.size());
    std::ranges::transform(tensors[i].readers, readers.begin(),
                           [&](int layer) { return study.layers[layer].id; });
    study.scalings[i][task % kNarrowForms] =
        choose_scaling(study.graph, readers, ranges[i], kForms[task % kNarrowForms]);
  });
  return outputs;
}

}  // namespace graph_tune
