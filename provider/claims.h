// Which nodes the provider takes.
#pragma once

#include "provider/options.h"

namespace graph_tune::provider {

// A whole model with fewer, and without a product, is left alone.
constexpr int kNodesWorthFusing = 3;

// Sets of supported nodes that should run faster here. No other node lies on a path between two of one set.
// A session that forbids the CPU provider gets all that are supported, faster or not.
std::vector<std::vector<Ort::ConstNode>> claim_partitions(Ort::ConstGraph graph, const Options& options);

}  // namespace graph_tune::provider
