#include "driver/calibration/encoding_options.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "codegen/targets.h"
#include "driver/machine.h"
#include "driver/range_samples.h"
#include "driver/rounded_weights.h"
#include "graph/dtype.h"
#include "graph/passes/formula.h"
#include "graph/precision/weights.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

// Narrow weights alone only help a layer that reads each of them for a few pixels.
bool waits_for_weights(const Node& layer, const SymbolValues& sample) {
  Substitution value_of = substitution_of(sample);
  return value_of(layer.type.elements()).fixed() <=
         16 * value_of(layer.type.shape[depth_axis(layer)]).fixed();
}

void apply_pin(const Graph& graph, const std::string& name, const Encoding& encoding,
               EncodingOptions& options) {
  const NodeId id = NodeNames(graph).find(name);
  if (id < 0)
    throw InputError(
        fmt::format("--pin names \"{}\", which is no node of the model; `explain` lists them", name));
  const auto layer = options.layers.find(id);
  if (layer != options.layers.end() &&
      std::ranges::count(layer->second.options, encoding, &EncodingOption::encoding) > 0) {
    layer->second = {{{encoding}}, "it is pinned"};
  } else if (encoding != kFp32) {
    const std::string why = why_not_encoded(graph, id, encoding);
    throw InputError(fmt::format("\"{}\" cannot be pinned to {}: {}", name, encoding.name,
                                 why.empty() ? "that is not offered for it" : why));
  }
}

// The layers that read one tensor along one axis, and so share its scalings.
struct Readers {
  std::vector<NodeId> layers;
  std::map<DataForm, int> scalings;
  ChannelRanges ranges;
  SecondMoments moments;
};
using ReadersByTensor = std::map<std::pair<NodeId, int>, Readers>;  // and by axis

bool has_few_bits(const EncodingOption& option) {
  return option.encoding.block_bits > 0 && option.encoding.block_bits < 8;
}

// Frees the moments.
std::map<std::string, Tensor> round_with_moments(const Graph& graph, const EncodingOptions& options,
                                                 Readers& readers) {
  const ErrorFeedback feedback(std::exchange(readers.moments, {}));
  std::map<std::string, Tensor> rounded;
  for (const NodeId id : readers.layers) {
    const Tensor weights = converted(graph[graph[id].inputs[1]].as<op::Constant>()->value, DType::kFloat32);
    for (const EncodingOption& option : options.layers.at(id).options) {
      if (has_few_bits(option))
        rounded[LayerPrecision{graph[id].name, option.encoding}.key()] = round_blocks(
            weights, option.encoding.blocks(), options.precision.scalings[option.scaling].factors, &feedback);
    }
  }
  return rounded;
}

void round_by_gptq(const Graph& graph, ReadersByTensor& tensors, EncodingOptions& options, Monitor& monitor) {
  std::vector<Readers*> waiting;
  for (auto& [tensor, readers] : tensors) {
    if (!readers.moments.sums.empty()) waiting.push_back(&readers);
  }
  // A few at a time, so that the caller can cancel.
  for (std::span rest(waiting); !rest.empty();) {
    monitor.report();
    std::vector<std::map<std::string, Tensor>> rounded(
        std::min<size_t>(rest.size(), 2 * static_cast<size_t>(usable_cores())));
    parallel_for(rounded.size(), usable_cores(),
                 [&](size_t i) { rounded[i] = round_with_moments(graph, options, *rest[i]); });
    for (auto& some : rounded) options.precision.rounded.merge(some);
    rest = rest.subspan(rounded.size());
  }
}

}  // namespace

EncodingOptions offer_encodings(const Model::Impl& model, const Observation& observation,
                                const Target& target, bool winograd, const EncodingPins& pins) {
  const Graph& graph = model.graph;
  const std::vector<SymbolValues> samples = dimensions_of_samples(graph, model.open, observation.extents);
  const std::vector<TensorUse> uses = tensor_uses(graph);
  const bool is_decoder = decoding_sample(graph).has_value();
  // Its error can only be measured where it runs.
  const bool has_bfloat16 = target.has_bfloat16 && host_can_run(target) && as_run_here(target).has_bfloat16;
  EncodingOptions options;
  // Without a dot product, x86 multiplies bytes quickly only where two products cannot saturate.
  options.precision.byte_weights_limit = target.is_x86() && target.dot_products.empty() ? 64 : INT8_MAX;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (uses[id].live() && node.as<op::Attention>() != nullptr && has_bfloat16)
      options.layers[id].options.push_back({kBf16});
    if (!uses[id].live() || passes::epilogue_of(node) == nullptr) continue;
    const auto waits = [&](const SymbolValues& sample) { return waits_for_weights(node, sample); };
    const auto may_gain = [&](const Encoding& encoding) {
      if (encoding.block_bits > 0 && !is_decoder && std::ranges::none_of(samples, waits)) return false;
      if (encoding.form == DataForm::kFloat32)
        return std::ranges::any_of(samples, waits) &&
               size_of(encoding.weights) < size_of(graph[node.inputs[1]].type.dtype);
      // With fixed scales, each token of a decoder would have its whole KV cache checked against a range.
      return graph[node.inputs[0]].as<op::Constant>() == nullptr && (winograd || encoding.tile_h == 0) &&
             !(is_decoder && has_fixed_scales(encoding.form));
    };
    LayerOptions& layer = options.layers[id] = {.reason = why_not_encoded(graph, id, kInt16)};
    for (const Encoding& encoding : kEncodings) {
      if (why_not_encoded(graph, id, encoding).empty() && may_gain(encoding))
        layer.options.push_back({encoding});
    }
  }
  for (const auto& [name, encoding] : pins) apply_pin(graph, name, encoding, options);
  return options;
}

Calibration calibrate(EncodingOptions& options, Stepper& stepper, const Samples& samples, Monitor& monitor) {
  monitor.enter_phase("calibrating");
  const Graph& graph = stepper.graph();
  ReadersByTensor tensors;
  const auto readers_of = [&](NodeId id) -> Readers& {
    return tensors[{graph[id].inputs[0], depth_axis(graph[id])}];
  };
  const auto may_narrow = [&](NodeId id) {
    return options.layers.contains(id) && options.layers[id].options.back().encoding != kFp32;
  };
  const bool can_store = can_store_rounded_weights(monitor.options().config_path);
  const auto needs_moments = [&](NodeId id) {
    return can_store && std::ranges::any_of(options.layers[id].options, has_few_bits);
  };
  Calibration calibration{.expected = std::vector<Tensors>(samples.inputs.size())};
  for (const size_t sample : samples.all) {
    monitor.report();
    const bool calibrates = std::ranges::binary_search(samples.calibrating, sample);
    // Of a tensor's readers, the first that runs in this sample sees all of its values.
    std::map<const Readers*, NodeId> watchers;
    std::map<const Readers*, NodeId> moment_watchers;
    calibration.expected[sample] = stepper.run(samples.inputs[sample], [&](NodeId id,
                                                                           const Stepper::Visit& visit) {
      if (!may_narrow(id)) return;
      calibration.samples[id].insert(sample);
      Readers& readers = readers_of(id);
      if (calibrates && needs_moments(id) && moment_watchers.try_emplace(&readers, id).first->second == id)
        readers.moments.add(visit.inputs[0]);
      if (watchers.try_emplace(&readers, id).first->second != id) return;
      ChannelRanges held_out;
      ChannelRanges& ranges = calibrates ? readers.ranges : held_out;
      ranges.add(visit.inputs[0], depth_axis(graph[id]));
      if (std::ranges::all_of(ranges.sums, [](double sum) { return std::isfinite(sum); })) return;
      throw BadSample(sample, fmt::format("calibration sample {} leads to NaN or infinity in \"{}\"", sample,
                                          graph[graph[id].inputs[0]].name));
    });
  }
  std::vector<std::pair<const Readers*, DataForm>> needed;
  for (auto& [id, layer] : options.layers) {
    if (!may_narrow(id)) continue;
    if (std::ranges::find_first_of(calibration.samples[id], samples.calibrating) ==
        calibration.samples[id].end()) {
      calibration.samples.erase(id);
      if (layer.options.size() == 1)
        throw InputError(fmt::format("\"{}\" cannot be pinned: no sample reaches it", graph[id].name));
      layer = {.reason = "no sample reaches it"};
      continue;
    }
    Readers& readers = readers_of(id);
    for (auto& [encoding, error, scaling] : layer.options) {
      if (encoding.form == DataForm::kFloat32) continue;
      if (readers.layers.empty() || readers.layers.back() != id) readers.layers.push_back(id);
      scaling = readers.scalings.try_emplace(encoding.form, needed.size()).first->second;
      if (scaling == std::ssize(needed)) needed.emplace_back(&readers, encoding.form);
    }
  }
  options.precision.scalings.resize(needed.size());
  parallel_for(needed.size(), usable_cores(), [&](size_t i) {
    const auto& [readers, form] = needed[i];
    options.precision.scalings[i] = choose_scaling(graph, readers->layers, readers->ranges, form);
  });
  round_by_gptq(graph, tensors, options, monitor);
  return calibration;
}

}  // namespace graph_tune
