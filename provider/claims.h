// Which nodes the provider takes.
#pragma once

#include "provider/ort.h"

namespace graph_tune::provider {

// Sets of supported nodes that should run faster here. No other node lies on a path between two of one set.
std::vector<std::vector<Ort::ConstNode>> claim_partitions(Ort::ConstGraph graph);

}  // namespace graph_tune::provider
