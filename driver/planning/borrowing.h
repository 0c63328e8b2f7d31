// Configs for input shapes that were never tuned, made from one that was.
#pragma once

#include <span>

#include "graph_tune/model.h"
#include "graph_tuner/config/config.h"

namespace graph_tune {

// The logarithm of the factor by which these shapes differ from the nearest that the config was tuned for.
double distance(const Config& config, const NamedShapes& shapes);
// Solves on estimates, but favours the layouts and schedules of `tuned`, which is for the same model under
// other shapes, and keeps to its rounding limit. The graphs may differ, since a shape decides what the passes
// can remove.
Config borrowed_config(const Graph& graph, const Config& tuned, const Target& target, int threads);

}  // namespace graph_tune
