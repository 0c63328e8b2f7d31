#include "frontends/onnx/model.h"

#include <algorithm>

#include "frontends/errors.h"

namespace graph_tune::onnx_import {

std::string name_of(ElementType type) {
  constexpr const char* kNames[] = {
      "undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
      "int32",          "int64",      "string",         "bool",       "float16",   "float64",
      "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
      "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
      "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};
  const auto code = static_cast<int32_t>(type);
  return code >= 0 && code < std::ssize(kNames) ? kNames[code] : fmt::format("element type {}", code);
}

std::optional<DType> dtype_of(ElementType type) {
  switch (type) {
    case ElementType::kFloat32:
      return DType::kFloat32;
    case ElementType::kFloat64:
      return DType::kFloat64;
    case ElementType::kInt32:
      return DType::kInt32;
    case ElementType::kInt64:
      return DType::kInt64;
    case ElementType::kUint8:
      return DType::kUint8;
    case ElementType::kInt8:
      return DType::kInt8;
    case ElementType::kInt16:
      return DType::kInt16;
    case ElementType::kUint16:
      return DType::kUint16;
    case ElementType::kFloat16:
      return DType::kFloat16;
    case ElementType::kBool:
      return DType::kBool;
    default:
      return std::nullopt;
  }
}

std::string full_name(const NodeDef& node) {
  return (node.domain.empty() ? "" : node.domain + ".") + node.op_type +
         (node.overload.empty() ? "" : ":" + node.overload);
}

std::string describe(const NodeDef& node) {
  if (node.name.empty() && !node.outputs.empty()) {
    return fmt::format("{} node that gives \"{}\"", node.op_type, node.outputs[0]);
  }
  return fmt::format("{} node \"{}\"", node.op_type, node.name);
}

std::string type_text(const PortDef& port) {
  if (!port.kind.empty()) return port.kind;
  if (!port.shape) return name_of(port.type) + "[...]";
  std::string extents;
  for (const Dimension& dimension : *port.shape) {
    if (!extents.empty()) extents += ',';
    if (dimension.extent) {
      extents += std::to_string(*dimension.extent);
    } else {
      extents += dimension.name.empty() ? "?" : printable(dimension.name);
    }
  }
  return fmt::format("{}[{}]", name_of(port.type), extents);
}

GraphDef* subgraph(const Attribute& attribute) {
  const auto* graph = std::get_if<std::shared_ptr<GraphDef>>(&attribute.value);
  return graph != nullptr ? graph->get() : nullptr;
}

}  // namespace graph_tune::onnx_import
