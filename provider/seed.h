// Makes random operators follow ONNX Runtime's seed, which set_seed() changes and its kernels read when their
// session is made.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <optional>
#include <string>

#include "frontends/onnx.h"

namespace graph_tune::provider {

// The smallest of models: it has no input, and one output of random numbers.
constexpr const char* kDrawnNumbers = "numbers";
ModelBytes model_that_draws_numbers();

// The names of the model's random nodes, in its bodies and functions too.
std::string random_nodes_of(const onnx::ModelProto& model);

// It follows from ONNX Runtime's present seed, from `stream`, and from those names. Nothing if there are
// none.
std::optional<uint32_t> seed_for(const std::string& random_nodes, uint32_t stream);

}  // namespace graph_tune::provider
