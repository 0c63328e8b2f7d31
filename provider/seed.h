// Makes random operators follow ONNX Runtime's seed, which set_seed() changes and its kernels read when their
// session is made.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <optional>

namespace graph_tune::provider {

// It follows from ONNX Runtime's present seed, from `stream`, and from the names of the graph's random
// nodes. Nothing if it has none, in its bodies either.
std::optional<uint32_t> seed_for(const onnx::GraphProto& graph, uint32_t stream);

}  // namespace graph_tune::provider
