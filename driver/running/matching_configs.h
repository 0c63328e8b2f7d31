// Picks the configs of one model, for a host that has those of several.
#pragma once

#include "driver/running/held_model.h"
#include "graph_tune/network.h"

namespace graph_tune {

// In the order in which they were given. Warns of a config that is for this model's structure but does not
// apply, such as one whose scales are for other weights. Throws InputError if a config cannot be read.
std::vector<ConfigFile> matching_configs(HeldModel& model, const std::vector<ConfigFile>& configs,
                                         const Warn& warn);

}  // namespace graph_tune
