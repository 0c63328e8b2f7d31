// Picks the configs of one model, for a host that has those of several.
#pragma once

#include <filesystem>
#include <vector>

#include "graph_tune/declared_tensor.h"
#include "graph_tune/network.h"

namespace graph_tune {

struct MatchingConfigs {
  std::vector<ConfigFile> configs;     // in the order in which they were given
  std::vector<DeclaredTensor> inputs;  // of the model
  bool has_external_data = false;      // some of the model's weights lie in other files
};

// Warns of a config that is for this model's structure but does not apply, such as one whose scales are for
// other weights. Throws InputError if the model or a config cannot be read.
MatchingConfigs matching_configs(const std::filesystem::path& model, const std::vector<ConfigFile>& configs,
                                 const Warn& warn);

}  // namespace graph_tune
