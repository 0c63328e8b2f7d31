// Reads a model's file without its large weights, which takes little time and memory.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>

namespace graph_tune::provider {

// The main graph's large initializers, and those in external data, become inputs. Throws InputError.
onnx::ModelProto read_skeleton(const std::filesystem::path& path);

}  // namespace graph_tune::provider
