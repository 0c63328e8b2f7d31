// Tells a config of this model, which may be older than the present passes, from one of another model.
// docs/configs.md states the rule.
#pragma once

#include "driver/model.h"
#include "graph_tune/network.h"
#include "graph_tuner/config/config.h"

namespace graph_tune {

struct NamedConfig : Config {
  std::string name;  // for messages
};

// Throws an InputError that names the file.
NamedConfig parse_config_file(const ConfigFile& file);

// For the shapes that the config was tuned for.
ImportOptions import_options_for(const Config& config, const Warn& warn);

// With the config's open dimensions. Its inputs keep the shapes that they have.
Model opened_for(const Model& model, const Config& config);

struct FittedModel {
  Model model;         // with the config's open dimensions, and in its precision
  NamedConfig config;  // with a rounding limit, and an entry for each node of that model
};

// Warns of the nodes that lose their schedule. Throws InputError if the config is for another model or shape,
// or if its precision is for other weights.
FittedModel fit_config(const Model& written, const NamedConfig& config, const Warn& warn);

}  // namespace graph_tune
