// With ep.context_enable, ONNX Runtime writes a compiled model, in which an EPContext node takes the place of
// each partition. Ours holds the partition as an ONNX model, or names a file that does. It holds no machine
// code, so it suits any CPU and any version, and loading it runs nothing that came with it. Code and packed
// weights come from the cache of programs.
#pragma once

#include "provider/options.h"
#include "provider/stand_in.h"

namespace graph_tune::provider {

// Writes the partition's files beside the compiled model, unless the options embed it.
Ort::Node context_node_for(Ort::ConstGraph partition, Ort::ConstNode fused, bool is_whole,
                           const Options& options);

// Whether context_node_for() has made it.
bool is_context_node(Ort::ConstNode node);
// The model that such a node stands for. Throws InputError.
StandIn open_context(Ort::ConstGraph graph, Ort::ConstNode node, const Options& options);

}  // namespace graph_tune::provider
