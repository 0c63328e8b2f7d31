#include "driver/planning/config_fit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <regex>
#include <set>

#include "driver/model.h"
#include "graph/passes.h"
#include "graph/passes/all.h"
#include "graph_tune/error.h"
#include "graph_tuner/config/config_adapt.h"
#include "graph_tuner/config/config_match.h"

namespace graph_tune {
namespace {

// The convolutions and matmuls, as in "conv o64 k3x3 s1x1", however they are chained.
std::multiset<std::string> layers_of(const Config& config) {
  static const std::regex kLayer(R"((conv|matmul)(?: [0-9x]+)?((?: [a-z]\w*)*))");
  std::multiset<std::string> layers;
  for (const NodeConfig& entry : config.nodes) {
    const std::string summary(summary_of(entry.computation).substr(0, 1000));
    for (std::sregex_iterator match(summary.begin(), summary.end(), kLayer), end; match != end; ++match)
      layers.insert(match->str(1) + match->str(2));
  }
  return layers;
}

// A mismatch that shows the config to be for another model, if there is one.
const Mismatch* foreign_mismatch(const Model::Impl& model, const Config& config,
                                 const AdaptedConfig& adapted) {
  size_t attentions = 0;
  for (NodeId id = 0; id < model.graph.size(); ++id)
    attentions += model.graph[id].as<op::Attention>() != nullptr ? 1 : 0;
  // A factor of a Resize looks like a learned value to the fingerprint, but changes the sizes behind it.
  const auto resized = std::ranges::find(adapted.mismatches, true, &Mismatch::has_other_sizes);
  if (resized != adapted.mismatches.end()) return &*resized;
  // A config of version 1 has no fingerprint, and two matmuls for each attention.
  const auto has_own_layers = [&] {
    const std::multiset<std::string> stored = layers_of(config);
    const std::multiset<std::string> own = layers_of(adapted.config);
    return stored.size() == own.size() + 2 * attentions && std::ranges::includes(stored, own);
  };
  const bool is_own = config.model.empty() ? has_own_layers() : config.model == model.fingerprint;
  return is_own || adapted.mismatches.empty() ? nullptr : adapted.mismatches.data();
}

void warn_of_fallbacks(const AdaptedConfig& adapted, const std::string& padding, const std::string& file,
                       const Warn& warn) {
  constexpr size_t kNamed = 5;
  std::vector<std::string> names;
  for (const Mismatch& mismatch : adapted.mismatches) {
    if (!mismatch.looks_alike) names.push_back(fmt::format("\"{}\"", mismatch.names.back()));
  }
  if (names.empty() || !warn) return;
  const size_t more = names.size() - std::min(names.size(), kNamed);
  names.resize(names.size() - more);
  const std::string& tuned = adapted.config.padding;
  const std::string remedy = tuned == padding ? ""
                             : tuned.empty()
                                 ? "leave the padding option out, as in tuning, or "
                                 : fmt::format("name \"{}\" as padding, as in tuning, or ", tuned);
  warn(fmt::format(
      "{}: a default schedule is used for {}{}, which the config knows in another form; {}tune again "
      "for full speed",
      file, fmt::join(names, ", "), more > 0 ? fmt::format(" and {} more", more) : "", remedy));
}

// Of the config's own schedules.
int most_inexactness(const Graph& graph, const Config& config) {
  int most = 0;
  for (const MatchedNode& node : match_config(graph, tensor_uses(graph), config)) {
    if (node.config->schedule)
      most = std::max(most, inexactness(*node.config->schedule, node.kernel.workload));
  }
  return most;
}

Model model_for(const Model& written, const Config& config) {
  if (written.impl().is_narrowed) return written;
  Model model = opened_for(written, config);
  if (!config.is_narrow()) return model;
  check_inputs(model.impl().graph, config);
  const Graph& imported = model.impl().imported;
  // Version 0.2 evaluated large masks at import, so its digests count them among the weights.
  if (config.precision->weights != weights_digest(imported) &&
      config.precision->weights != weights_digest(with_masks_evaluated(imported)))
    throw InputError(
        "its scales and its error were found for other weights; calibrate again, by tuning with --max-error");
  return with_precision(model, *config.precision);
}

}  // namespace

Model opened_for(const Model& model, const Config& config) {
  const OpenShapes open = config.shapes();
  if (config.samples.empty() || model.impl().open == open) return model;
  const Model specialised = model_of(model.impl().source.value(), {.open = open});
  Model::Impl impl = specialised.impl();
  NamedShapes shapes = impl.shapes;
  for (const auto& [name, type] : model.inputs()) shapes[name] = type.shape;
  if (!impl.open.samples.empty() && !impl.served.contains(in_order(impl.graph, shapes)))
    impl = general_model(specialised).impl();
  impl.shapes = std::move(shapes);
  impl.dimensions(impl.shapes);
  return Model(std::make_shared<const Model::Impl>(std::move(impl)));
}

ImportOptions import_options_for(const Config& config, const Warn& warn) {
  const OpenShapes open = config.shapes();
  return {.given_shapes = open.samples.empty() ? open.shapes : NamedShapes(), .notice = warn, .open = open};
}

NamedConfig parse_config_file(const ConfigFile& file) try {
  return {parse_config(file.text), file.name};
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", file.name, error.what()));
}

FittedModel fit_config(const Model& written, const NamedConfig& config, const Warn& warn) try {
  Model model = model_for(written, config);
  const Graph& graph = model.impl().graph;
  check_inputs(graph, config);
  AdaptedConfig adapted = adapt_config(graph, config, !config.model.empty());
  if (const Mismatch* foreign = foreign_mismatch(model.impl(), config, adapted))
    throw InputError(
        fmt::format("the config is for another model: {}; tune this model to get its own", foreign->finding));
  if (!config.rounding_limit) adapted.config.rounding_limit = most_inexactness(graph, adapted.config);
  warn_of_fallbacks(adapted, model.impl().padding(), config.name, warn);
  return {std::move(model), {std::move(adapted.config), config.name}};
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", config.name, error.what()));
}

}  // namespace graph_tune
