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

int form_of(const Encoding& encoding) { return static_cast<int>(encoding.form) - 1; }

// Narrow weights alone only help a layer that reads each of them for a few pixels.
bool waits_for_weights(const Node& layer, const SymbolValues& sample) {
  Substitution value_of = substitution_of(sample);
  return value_of(layer.type.elements()).fixed() <=
         16 * value_of(layer.type.shape[depth_axis(layer)]).fixed();
}

}  // namespace

Study::Study(const Graph& network, std::span<const SymbolValues> samples, const SpaceOptions& space)
    : graph(network),
      // Without a dot product, x86 multiplies bytes quickly only where two products cannot saturate.
      byte_weights_limit(space.target.is_x86() && space.target.dot_products.empty() ? 64 : INT8_MAX) {
  const std::vector<int> uses = passes::count_uses(graph);
  const bool is_decoder = decoding_sample(graph).has_value();
  std::map<std::pair<NodeId, int>, int> tensors;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (uses[id] == 0 || passes::epilogue_of(node) == nullptr ||
        graph[node.inputs[0]].as<op::Constant>() != nullptr)
      continue;
    StudiedLayer layer{id};
    std::vector<EncodingOption> options;
    const auto waits = [&](const SymbolValues& sample) { return waits_for_weights(node, sample); };
    // Narrow data would gain such a layer little, and have every request's cache checked against its range.
    const bool keeps_data = is_decoder && std::ranges::all_of(samples, waits);
    for (const Encoding& encoding : kEncodings) {
      const bool narrows_weights_alone = encoding != kFp32 && form_of(encoding) < 0;
      if (!why_not_encoded(graph, id, encoding).empty() || (has_fixed_scales(encoding.form) && keeps_data) ||
          (narrows_weights_alone &&
           (std::ranges::none_of(samples, waits) || encoding.weights == graph[node.inputs[1]].type.dtype)) ||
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

std::vector<Tensors> calibrate(Study& study, Stepper& stepper, const Samples& samples, Monitor& monitor) {
  const std::vector<ConvertedTensor>& tensors = study.trade.tensors;
  std::map<NodeId, StudiedLayer*> layers;
  for (StudiedLayer& layer : study.layers) layers[layer.id] = &layer;
  std::vector<ChannelRanges> ranges(tensors.size());
  std::vector<Tensors> outputs(samples.inputs.size());
  for (const size_t sample : samples.all) {
    monitor.report();
    const bool calibrates = std::ranges::binary_search(samples.calibrating, sample);
    // Of a tensor's readers, the first that runs in this sample sees all of its values.
    std::map<int, NodeId> watchers;
    outputs[sample] = stepper.run(samples.inputs[sample], [&](NodeId id, const Stepper::Visit& visit) {
      if (!calibrates || !layers.contains(id)) return;
      StudiedLayer& layer = *layers[id];
      layer.samples.insert(sample);
      if (watchers.try_emplace(layer.tensor, id).first->second != id) return;
      ranges[layer.tensor].add(visit.inputs[0], depth_axis(study.graph[id]));
      if (std::ranges::all_of(ranges[layer.tensor].sums, [](double sum) { return std::isfinite(sum); }))
        return;
      throw InputError(fmt::format("calibration sample {} leads to NaN or infinity in \"{}\"", sample,
                                   study.graph[study.graph[id].inputs[0]].name));
    });
  }
  for (size_t number = 0; number < study.layers.size(); ++number) {
    if (!study.layers[number].samples.empty()) continue;
    study.layers[number].encodings.resize(1);
    study.trade.layers[number].resize(1);
  }
  study.scalings.resize(tensors.size());
  parallel_for(tensors.size() * kNarrowForms, usable_cores(), [&](size_t task) {
    const size_t i = task / kNarrowForms;
    if (ranges[i].count == 0) return;
    std::vector<NodeId> readers(tensors[i].readers.size());
    std::ranges::transform(tensors[i].readers, readers.begin(),
                           [&](int layer) { return study.layers[layer].id; });
    study.scalings[i][task % kNarrowForms] =
        choose_scaling(study.graph, readers, ranges[i], kNarrowDataForms[task % kNarrowForms]);
  });
  return outputs;
}

std::vector<InputRange> input_ranges(const Graph& graph, const Precision& precision, const Samples& samples) {
  std::vector<bool> matters(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    matters[id] = std::ranges::any_of(precision.scalings, [&](const Scaling& scaling) {
      return scaling.tensor == graph[id].name && has_fixed_scales(scaling.form);
    });
  // A loop stores a variable after it has loaded it, so this takes several sweeps.
  std::set<int> variables;
  for (size_t known = SIZE_MAX; std::exchange(known, variables.size()) != variables.size();) {
    for (NodeId id = graph.size() - 1; id >= 0; --id) {
      const auto* store = graph[id].as<op::Store>();
      if (!matters[id] && (store == nullptr || !variables.contains(store->variable))) continue;
      if (const auto* load = graph[id].as<op::Load>()) variables.insert(load->variable);
      for (const NodeId input : graph[id].inputs) matters[input] = true;
    }
  }
  std::vector<InputRange> ranges;
  for (size_t port = 0; port < graph.inputs.size(); ++port) {
    const auto& [name, id] = graph.inputs[port];
    if (!matters[id] || !has_range(graph[id].type.dtype)) continue;
    Tensors values;
    for (const size_t sample : samples.all) values.push_back(samples.inputs[sample][port]);
    ranges.push_back(range_of_samples(name, values));
  }
  return ranges;
}

}  // namespace graph_tune
