// Carries a config over to a graph that differs in some nodes from the one that it was made for.
#pragma once

#include <string>
#include <vector>

#include "graph_tuner/config/config.h"

namespace graph_tune {

// A step of the config that the graph does not have, or one of the graph that the config lacks.
struct Mismatch {
  std::vector<std::string> names;  // of its nodes, the result last
  std::string finding;             // for a message
  bool has_other_sizes = false;    // it starts with the same kind of layer, on another shape
  bool looks_alike = false;        // only the hash differs, and its schedule has been kept
};

struct AdaptedConfig {
  Config config;
  std::vector<Mismatch> mismatches;
};

// Entries that match stay as they are. Other nodes keep their layouts where they can, and get no schedule.
// A step with the same summary keeps its schedule too, if it `keeps_schedules`.
AdaptedConfig adapt_config(const Graph& graph, const Config& config, bool keeps_schedules);

}  // namespace graph_tune
