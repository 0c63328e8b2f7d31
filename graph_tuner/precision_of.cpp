// Writes the encodings of an assignment as a config's precision.
#include <fmt/format.h>

#include <cmath>

#include "graph_tuner/formulation.h"

namespace graph_tune {
namespace {

// Names the encoding that saves most for its error. Each is judged by its fastest kernel alone.
std::string why_not_narrower(const std::vector<KernelChoice>& kernels, const EncodingOption& chosen,
                             std::span<const Price> prices) {
  const auto fastest_ms = [&](const Encoding& encoding) {
    Cost least = kInfinite;
    for (const KernelChoice& kernel : kernels) {
      if (kernel.option.encoding == encoding && kernel.fusion == kNoFusion)
        least = std::min(least, prices[kernel.candidate].ns);
    }
    return static_cast<double>(least) / 1e6;
  };
  std::string reason = is_bytes(chosen.encoding.form) || chosen.encoding == kBf16
                           ? ""
                           : "nothing narrower is faster here, with its conversion";
  double best = 0;
  for (const KernelChoice& kernel : kernels) {
    const auto& [encoding, error, scaling] = kernel.option;
    const double saved_ms = fastest_ms(chosen.encoding) - fastest_ms(encoding);
    if (error <= chosen.error || saved_ms / error <= best) continue;
    best = saved_ms / error;
    reason = fmt::format("{} would save up to {:.3f} ms, but causes an error of {:.2g} by itself",
                         encoding.name, saved_ms, std::sqrt(error));
  }
  return reason;
}

}  // namespace

Precision precision_of(const Formulation& formulation, const EncodingOptions& options,
                       const std::vector<int>& assignment, std::span<const Price> prices) {
  std::map<int, bool> in_producer;  // by scaling
  for (NodeId id = 0; id < std::ssize(formulation.nodes); ++id) {
    const NodeVariables& node = formulation.nodes[id];
    if (node.kernel < 0) continue;
    const KernelChoice& kernel = formulation.choices.nodes[id].kernels[assignment[node.kernel]];
    if (kernel.writes != kNoConversion) in_producer[kernel.writes] = true;
    if (kernel.option.scaling >= 0) in_producer.try_emplace(kernel.option.scaling, false);
  }
  Precision precision = options.precision;
  precision.scalings.clear();
  for (const auto& [number, is_fused] : in_producer)
    precision.scalings.emplace_back(options.precision.scalings[number]).in_producer = is_fused;
  for (const auto& [id, layer] : options.layers) {
    const std::vector<KernelChoice>& kernels = formulation.choices.nodes[id].kernels;
    const EncodingOption& chosen = kernels[assignment[formulation.nodes[id].kernel]].option;
    precision.layers.push_back(
        {formulation.nodes[id].name, chosen.encoding,
         layer.options.size() > 1 ? why_not_narrower(kernels, chosen, prices) : layer.reason});
  }
  return precision;
}

}  // namespace graph_tune
