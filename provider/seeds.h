// Makes random operators follow ONNX Runtime's seed, which set_seed() changes and its kernels read when their
// session is made.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>

namespace graph_tune::provider {

// Gives a seed to each random node that has none, in bodies too. It follows from ONNX Runtime's present seed,
// from `stream`, and from the node's name and place.
void add_seeds(onnx::GraphProto& graph, uint32_t stream);

}  // namespace graph_tune::provider
