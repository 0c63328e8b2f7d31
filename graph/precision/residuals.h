// A residual that is held only as integers costs no step to convert it, and a fraction of the traffic.
#pragma once

#include <span>

#include "graph/precision/precision.h"

namespace graph_tune {

// For each Scaling that `replaces` its tensor, the nodes after its conversion read the integers. A Map or an
// epilogue dequantises them as it reads; any other reader gets a Map that does. Conversions must still be
// Maps of their own, with their Scaling's name.
void read_residuals_narrow(Graph& graph, std::span<const Scaling> scalings);

}  // namespace graph_tune
