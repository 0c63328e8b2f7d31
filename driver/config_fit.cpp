#include "driver/config_fit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <regex>
#include <set>

#include "driver/model.h"
#include "driver/specialisation.h"
#include "graph/dtype.h"
#include "graph/passes/all.h"
#include "graph_tune/error.h"
#include "graph_tuner/config/config_adapt.h"
#include "graph_tuner/config/config_match.h"

namespace graph_tune {
namespace {

bool is_layer(const Node& node) {
  return node.as<op::Conv>() || node.as<op::MatMul>() || node.as<op::Pool>();
}

// Whether the release that wrote configs of version 1 computed this node of a marked graph in another way.
bool is_revised(const Graph& /*graph*/, const Node& node) {
  static const std::set<std::string_view> kOperators = {
      "Attention", "Celu", "Elu",    "Gelu", "GroupNormalization", "InstanceNormalization",
      "Mean",      "Mish", "Resize", "Selu", "Softplus",           "Swish"};
  const auto* map = node.as<op::Map>();
  const auto* conv = node.as<op::Conv>();
  const Expr* expr = expression_of(node.op);
  const auto is_new = [](const Term& term) { return term.exact || term.dtype == DType::kFloat64; };
  return kOperators.contains(node.origin) || (node.origin == "MaxPool" && map != nullptr) ||
         (conv != nullptr && conv->exact) || (node.as<op::MatMul>() && limits_of(node.op)->exact) ||
         (expr != nullptr && std::ranges::any_of(expr->terms, is_new));
}

// Such a value is written into the node's expression, and so into its hash.
bool reads_learned_scalar(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](NodeId id) {
    return graph[id].as<op::Constant>() != nullptr && graph[id].type.elements() == Extent(1) &&
           is_real(graph[id].type.dtype);
  });
}

// The model's names for the nodes that are picked, and for all that they may be fused with: up to the nearest
// layer, in either direction.
std::set<std::string> names_around(Graph graph, const std::function<bool(const Graph&, const Node&)>& picks) {
  passes::remove_tuples(graph);
  passes::mark_exact(graph);
  std::vector<bool> picked(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) picked[id] = picks(graph, graph[id]);
  std::vector<bool> after = picked;
  std::vector<bool> before = picked;
  const auto passes_on = [&](NodeId id) { return picked[id] || !is_layer(graph[id]); };
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId input : graph[id].inputs) after[id] = after[id] || (after[input] && passes_on(input));
  }
  std::set<std::string> names;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    for (const NodeId input : graph[id].inputs)
      before[input] = before[input] || (before[id] && passes_on(id));
    if (after[id] || before[id]) names.insert(graph[id].name.substr(0, graph[id].name.rfind('#')));
  }
  return names;
}

// A node without a name in the model is named after a tensor, as "y#2" or "y/map".
bool is_named_after(const std::string& name, const std::set<std::string>& stems) {
  for (size_t end = 0; end != std::string::npos;) {
    end = name.find_first_of("#/", end + 1);
    if (stems.contains(name.substr(0, end))) return true;
  }
  return false;
}

// The convolutions, products and pools, as in "conv o64 k3x3 s1x1", however they are chained.
std::multiset<std::string> layers_of(const Config& config) {
  static const std::regex kLayer(R"((conv|matmul|pool)(?: [0-9x]+)?((?: [a-z]\w*)*))");
  std::multiset<std::string> layers;
  for (const NodeConfig& entry : config.nodes) {
    const std::string summary(summary_of(entry.computation).substr(0, 1000));
    for (std::sregex_iterator match(summary.begin(), summary.end(), kLayer), end; match != end; ++match)
      layers.insert(match->str(1) + match->str(2));
  }
  return layers;
}

// A mismatch that shows the config to be for another model, if there is one.
const Mismatch* foreign_mismatch(const Model::Impl& model, const Config& config, const AdaptedConfig& adapted,
                                 const std::set<std::string>& may_differ) {
  // Earlier releases computed all the rows of these.
  std::set<std::string> hoisted;
  for (NodeId id = 0; id < model.graph.size(); ++id) {
    if (model.graph[id].origin == passes::kHoisted) hoisted.insert(model.graph[id].name);
  }
  const auto is_hoisted = [&](const Mismatch& mismatch) {
    return std::ranges::any_of(mismatch.names, [&](const auto& name) { return hoisted.contains(name); });
  };
  // A factor of a Resize looks like a learned value to the fingerprint, but changes the sizes behind it.
  const auto resized = std::ranges::find_if(adapted.mismatches, [&](const Mismatch& mismatch) {
    return mismatch.has_other_sizes && !is_hoisted(mismatch);
  });
  if (resized != adapted.mismatches.end()) return &*resized;
  if (adapted.mismatches.empty() || (!config.model.empty() && config.model == model.fingerprint))
    return nullptr;
  if (!config.model.empty() || layers_of(config) != layers_of(adapted.config))
    return adapted.mismatches.data();
  const auto foreign = std::ranges::find_if(adapted.mismatches, [&](const Mismatch& mismatch) {
    return !is_hoisted(mismatch) && std::ranges::none_of(mismatch.names, [&](const auto& name) {
      return is_named_after(name, may_differ);
    });
  });
  return foreign != adapted.mismatches.end() ? &*foreign : nullptr;
}

void warn_of_fallbacks(const AdaptedConfig& adapted, const std::string& file, const Warn& warn) {
  constexpr size_t kNamed = 5;
  std::vector<std::string> names;
  for (const Mismatch& mismatch : adapted.mismatches) {
    if (!mismatch.looks_alike) names.push_back(fmt::format("\"{}\"", mismatch.names.back()));
  }
  if (names.empty() || !warn) return;
  const size_t more = names.size() - std::min(names.size(), kNamed);
  names.resize(names.size() - more);
  warn(fmt::format(
      "{}: a default schedule is used for {}{}, which the config knows in another form; tune again "
      "for full speed",
      file, fmt::join(names, ", "), more > 0 ? fmt::format(" and {} more", more) : ""));
}

// Its inputs keep the shapes that they have.
Model opened(const Model& model, const OpenShapes& open) {
  if (model.impl().open == open) return model;
  const auto [specialised, served] = specialised_model(model.impl().source.value(), {.open = open});
  NamedShapes shapes = specialised.impl().shapes;
  for (const auto& [name, type] : model.inputs()) shapes[name] = type.shape;
  std::vector<Shape> ordered;
  for (const Port& port : specialised.impl().graph.inputs) ordered.push_back(shapes[port.name]);
  const bool is_served = specialised.impl().open.samples.empty() || served.contains(ordered);
  Model::Impl impl = (is_served ? specialised : general_model(specialised)).impl();
  impl.shapes = std::move(shapes);
  impl.dimensions(impl.shapes);
  return Model(std::make_shared<const Model::Impl>(std::move(impl)));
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

}  // namespace

Config parse_config_file(const ConfigFile& file) {
  try {
    return parse_config(file.text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.name, error.what()));
  }
}

Model model_for(const Model& written, const ConfigFile& file) {
  if (file.text.empty() || written.impl().is_narrowed) return written;
  const Config config = parse_config_file(file);
  try {
    Model model = config.samples.empty() ? written : opened(written, config.shapes());
    if (!config.precision || !config.precision->is_narrow()) return model;
    check_inputs(model.impl().graph, config);
    if (config.precision->weights != weights_digest(model.impl().imported))
      throw InputError(
          "its scales and its error were found for other weights; calibrate again, by tuning with "
          "--max-error");
    return with_precision(model, *config.precision);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.name, error.what()));
  }
}

Config fitted_config(const Model& model, const ConfigFile& file, const Warn& warn) {
  const Config config = parse_config_file(file);
  const Graph& graph = model.impl().graph;
  try {
    check_inputs(graph, config);
    // Without a fingerprint, only the nodes that have a reason to may differ.
    const bool has_fingerprint = !config.model.empty();
    const auto names = [&](auto picks) {
      return has_fingerprint ? std::set<std::string>() : names_around(model.impl().imported, picks);
    };
    const std::set<std::string> revised = names(is_revised);
    std::set<std::string> may_differ = names(reads_learned_scalar);
    may_differ.insert(revised.begin(), revised.end());
    AdaptedConfig adapted =
        adapt_config(graph, config, [&](const std::string& name) { return !is_named_after(name, revised); });
    if (const Mismatch* foreign = foreign_mismatch(model.impl(), config, adapted, may_differ)) {
      throw InputError(fmt::format("the config is for another model: {}; tune this model to get its own",
                                   foreign->finding));
    }
    if (!config.rounding_limit) adapted.config.rounding_limit = most_inexactness(graph, adapted.config);
    warn_of_fallbacks(adapted, file.name, warn);
    return std::move(adapted.config);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.name, error.what()));
  }
}

}  // namespace graph_tune
