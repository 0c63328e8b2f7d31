// Writes one of ONNX Runtime's graphs as an ONNX model.
#pragma once

#include <optional>
#include <string>

#include "graph_tune/tensor.h"
#include "provider/ort.h"

namespace graph_tune::provider {

// Constants become initializers, and whatever else it reads from outside becomes an input. Nothing if the
// model passes protobuf's limit of 2 GiB.
std::optional<std::string> to_onnx(Ort::ConstGraph graph, const std::vector<Ort::ConstValueInfo>& outputs);

// The values that a node reads, with those that its bodies do.
std::vector<Ort::ConstValueInfo> operands_of(Ort::ConstNode node);

std::optional<DType> dtype_of(ONNXTensorElementDataType type);
// Nothing unless it is a tensor of a type that graph_tune has.
std::optional<DType> dtype_of(Ort::ConstValueInfo value);

}  // namespace graph_tune::provider
