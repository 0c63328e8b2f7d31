// Writes one of ONNX Runtime's graphs as an ONNX model.
#pragma once

#include <onnx/onnx_pb.h>

#include <optional>
#include <string>

#include "graph_tune/tensor.h"
#include "provider/ort.h"

namespace graph_tune::provider {

// Weights become initializers, and whatever else it reads from outside becomes an input. The values in
// `left_out` become neither.
onnx::ModelProto to_onnx(Ort::ConstGraph graph, const std::vector<Ort::ConstValueInfo>& outputs,
                         const std::vector<Ort::ConstValueInfo>& left_out = {});
// Throws UnsupportedError if the model passes protobuf's limit of 2 GiB.
std::string bytes_of(const onnx::ModelProto& model);

// With the shape that ONNX Runtime states.
void write_value(Ort::ConstValueInfo value, onnx::ValueInfoProto& proto);
void write_initializer(const std::string& name, Ort::ConstValue value, onnx::GraphProto& proto);

// An initializer that is constant, or that a request may override but seldom does.
bool is_weight(Ort::ConstValueInfo value);
Ort::ConstValue initializer_of(Ort::ConstValueInfo value);
// The values that a node reads, with those that its bodies do.
std::vector<Ort::ConstValueInfo> operands_of(Ort::ConstNode node);

std::optional<DType> dtype_of(ONNXTensorElementDataType type);
// Nothing unless it is a tensor of a type that graph_tune has.
std::optional<DType> dtype_of(Ort::ConstValueInfo value);

}  // namespace graph_tune::provider
