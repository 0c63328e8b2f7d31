// Tells a config of this model, which may be older than the present passes, from one of another model.
// docs/configs.md states the rule.
#pragma once

#include "graph_tune/network.h"
#include "graph_tuner/config/config.h"

namespace graph_tune {

// Throws an InputError that names the file.
Config parse_config_file(const ConfigFile& file);

// The model with the config's open dimensions and in its precision. Throws InputError, as for other weights.
Model model_for(const Model& written, const ConfigFile& file);

// The file's config, with a rounding limit, and with an entry for each node of the model as it is now. Warns
// of the nodes that lose their schedule, and throws InputError if the config is for another model or shape.
Config fitted_config(const Model& model, const ConfigFile& file, const Warn& warn);

}  // namespace graph_tune
