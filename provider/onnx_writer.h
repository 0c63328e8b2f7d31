// Writes one of ONNX Runtime's graphs as an ONNX model.
#pragma once

#include <onnx/onnx_pb.h>

#include <optional>
#include <string>

#include "frontends/onnx.h"
#include "graph_tune/tensor.h"
#include "provider/ort.h"

namespace graph_tune::provider {

// The large weights of its main graph are external data that lies in memory. So they are not copied, and have
// no limit on their size.
struct WrittenModel {
  onnx::ModelProto proto;
  ModelBytes weights;

  // Unless it `copies`, the value must outlive all that is made from this model.
  void add_initializer(const std::string& name, Ort::ConstValue value, bool copies);
  // Throws UnsupportedError if all the rest passes protobuf's limit of 2 GiB.
  ModelBytes bytes() const;
};

// Weights become initializers, and whatever else it reads from outside becomes an input. The values in
// `left_out` become neither.
WrittenModel to_onnx(Ort::ConstGraph graph, const std::vector<Ort::ConstValueInfo>& outputs,
                     const std::vector<Ort::ConstValueInfo>& left_out = {});

// With the shape that ONNX Runtime states.
void write_value(Ort::ConstValueInfo value, onnx::ValueInfoProto& proto);
void write_type(Ort::ConstTensorTypeAndShapeInfo type, onnx::ValueInfoProto& proto);

// An initializer that is constant, or that a request may override but seldom does.
bool is_weight(Ort::ConstValueInfo value);
Ort::ConstValue initializer_of(Ort::ConstValueInfo value);
// The values that a node reads, with those that its bodies do.
std::vector<Ort::ConstValueInfo> operands_of(Ort::ConstNode node);
// The fused node's inputs as the graph's nodes have them, since only those tell which are initializers.
std::vector<Ort::ConstValueInfo> inputs_of(Ort::ConstGraph graph, Ort::ConstNode fused);

std::optional<DType> dtype_of(ONNXTensorElementDataType type);
// Nothing unless it is a tensor of a type that graph_tune has.
std::optional<DType> dtype_of(Ort::ConstValueInfo value);

}  // namespace graph_tune::provider
