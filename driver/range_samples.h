// The samples of a range are evenly spaced, but a model may take only some sizes, as a U-Net takes multiples
// of 16.
#pragma once

#include "graph/symbols.h"

namespace graph_tune {

// The open dimensions at each sample, joined with its entry of `observed` if it has one. Fixed shapes count
// as one sample.
std::vector<SymbolValues> dimensions_of_samples(const Graph& graph, const OpenShapes& open,
                                                std::vector<SymbolValues> observed = {});

// Moves each sample that the graph cannot take to one nearby that it can, and drops it if there is none. No
// extent leaves the samples' range. If none would be left, all stay as they are.
OpenShapes with_valid_samples(const Graph& graph, OpenShapes open);

}  // namespace graph_tune
