// Finds the constants in a list of floats that a model works out from its shapes. Exporters write the scales
// of a Resize as a quotient of two shapes, in which the batch and the channels come to 1.
#pragma once

#include <optional>
#include <vector>

#include "graph/builder.h"

namespace graph_tune::onnx_import {

// For each element of a small float32 tensor of a fixed shape, its value if that is the same in every run.
std::vector<std::optional<float>> known_reals(const Builder& builder, NodeId list);

}  // namespace graph_tune::onnx_import
