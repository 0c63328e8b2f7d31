// Which nodes the provider takes.
#pragma once

#include "provider/ort.h"

namespace graph_tune::provider {

// Sets of supported nodes that should run faster here. No other node lies on a path between two of one set.
// A session that `forbids_cpu` gets all that are supported, faster or not.
std::vector<std::vector<Ort::ConstNode>> claim_partitions(Ort::ConstGraph graph, bool forbids_cpu);

}  // namespace graph_tune::provider
