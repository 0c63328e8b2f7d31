#include "provider/onnx_writer.h"

#include <climits>
#include <map>
#include <set>

namespace graph_tune::provider {
namespace {

// The wrapper fails on a value of unknown type.
bool is_tensor(Ort::ConstValueInfo value) {
  const OrtTypeInfo* type = nullptr;
  return Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() && type != nullptr &&
         Ort::ConstTypeInfo(type).GetONNXType() == ONNX_TYPE_TENSOR;
}

void write_tensor(Ort::ConstValue value, onnx::TensorProto& proto) {
  const auto type = value.GetTensorTypeAndShapeInfo();
  proto.set_data_type(type.GetElementType());
  for (const int64_t extent : type.GetShape()) proto.add_dims(extent);
  if (type.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
    return proto.set_raw_data(value.GetTensorRawData(), value.GetTensorSizeInBytes());
  for (size_t i = 0; i < type.GetElementCount(); ++i) proto.add_string_data(value.GetStringTensorElement(i));
}

void write_initializer(const std::string& name, Ort::ConstValue value, onnx::GraphProto& proto) {
  onnx::TensorProto& initializer = *proto.add_initializer();
  initializer.set_name(name);
  write_tensor(value, initializer);
}

template <class T>
T single(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value).release());
  return value;
}

template <class T, class Field>
void copy_list(Ort::ConstOpAttr attribute, Field& field) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values).release());
  for (T& value : values) *field.Add() = std::move(value);
}

// One of another kind is written by its name alone, which makes its node unsupported.
void write_attribute(Ort::ConstOpAttr attribute, onnx::AttributeProto& proto) {
  proto.set_name(attribute.GetName());
  Ort::Value tensor;
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT:
      proto.set_i(single<int64_t>(attribute));
      return proto.set_type(onnx::AttributeProto::INT);
    case ORT_OP_ATTR_FLOAT:
      proto.set_f(single<float>(attribute));
      return proto.set_type(onnx::AttributeProto::FLOAT);
    case ORT_OP_ATTR_STRING:
      proto.set_s(single<std::string>(attribute));
      return proto.set_type(onnx::AttributeProto::STRING);
    case ORT_OP_ATTR_INTS:
      copy_list<int64_t>(attribute, *proto.mutable_ints());
      return proto.set_type(onnx::AttributeProto::INTS);
    case ORT_OP_ATTR_FLOATS:
      copy_list<float>(attribute, *proto.mutable_floats());
      return proto.set_type(onnx::AttributeProto::FLOATS);
    case ORT_OP_ATTR_STRINGS:
      copy_list<std::string>(attribute, *proto.mutable_strings());
      return proto.set_type(onnx::AttributeProto::STRINGS);
    case ORT_OP_ATTR_TENSOR:
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor).release());
      write_tensor(tensor.GetConst(), *proto.mutable_t());
      return proto.set_type(onnx::AttributeProto::TENSOR);
    default:
      return;
  }
}

std::string name_of(Ort::ConstValueInfo value) { return value != nullptr ? value.GetName() : ""; }

void write_body(Ort::ConstGraph graph, onnx::GraphProto& proto);

void write_nodes(Ort::ConstGraph graph, onnx::GraphProto& proto) {
  proto.set_name("graph");
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    onnx::NodeProto& written = *proto.add_node();
    written.set_name(node.GetName());
    written.set_op_type(node.GetOperatorType());
    written.set_domain(node.GetDomain());
    for (const Ort::ConstValueInfo& value : node.GetInputs()) written.add_input(name_of(value));
    for (const Ort::ConstValueInfo& value : node.GetOutputs()) written.add_output(name_of(value));
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      if (attribute.GetType() != ORT_OP_ATTR_GRAPH) write_attribute(attribute, *written.add_attribute());
    }
    for (const auto& [name, body] : node.GetSubgraphs()) {
      onnx::AttributeProto& attribute = *written.add_attribute();
      attribute.set_name(name);
      attribute.set_type(onnx::AttributeProto::GRAPH);
      write_body(body, *attribute.mutable_g());
    }
  }
}

void write_body(Ort::ConstGraph graph, onnx::GraphProto& proto) {
  for (const Ort::ConstValueInfo& value : graph.GetInputs()) write_value(value, *proto.add_input());
  for (const Ort::ConstValueInfo& value : graph.GetOutputs()) write_value(value, *proto.add_output());
  for (const Ort::ConstValueInfo& value : graph.GetInitializers()) {
    if (!value.IsFromOuterScope()) write_initializer(value.GetName(), initializer_of(value), proto);
  }
  write_nodes(graph, proto);
}

}  // namespace

WrittenModel to_onnx(Ort::ConstGraph graph, const std::vector<Ort::ConstValueInfo>& outputs,
                     const std::vector<Ort::ConstValueInfo>& left_out) {
  constexpr int64_t kWithoutInitializersAsInputs = 4;
  WrittenModel written;
  onnx::ModelProto& model = written.proto;
  model.set_ir_version(std::max(graph.GetOnnxIRVersion(), kWithoutInitializersAsInputs));
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  onnx::GraphProto& proto = *model.mutable_graph();
  std::set<std::string> known;
  for (const Ort::ConstValueInfo& value : left_out) known.insert(value.GetName());
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& value : node.GetOutputs()) {
      if (value == nullptr) continue;
      known.insert(value.GetName());
      write_value(value, *proto.add_value_info());
    }
  }
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& value : operands_of(node)) {
      if (!known.insert(value.GetName()).second) continue;
      is_weight(value) ? written.add_initializer(value.GetName(), initializer_of(value), false)
                       : write_value(value, *proto.add_input());
    }
  }
  for (const Ort::ConstValueInfo& value : outputs) {
    if (known.contains(value.GetName())) write_value(value, *proto.add_output());
  }
  write_nodes(graph, proto);
  return written;
}

void WrittenModel::add_initializer(const std::string& name, Ort::ConstValue value, bool copies) {
  // ONNX Runtime infers shapes only from values that lie in the model.
  constexpr size_t kWorthKeepingApart = 4096;
  const auto type = value.GetTensorTypeAndShapeInfo();
  if (type.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING ||
      value.GetTensorSizeInBytes() < kWorthKeepingApart)
    return write_initializer(name, value, *proto.mutable_graph());
  onnx::TensorProto& tensor = *proto.mutable_graph()->add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(type.GetElementType());
  for (const int64_t extent : type.GetShape()) tensor.add_dims(extent);
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& location = *tensor.add_external_data();
  location.set_key("location");
  location.set_value("weights" + std::to_string(weights.size()));
  const std::string_view data(static_cast<const char*>(value.GetTensorRawData()),
                              value.GetTensorSizeInBytes());
  weights[location.value()] = copies ? SharedBytes::of(std::string(data)) : SharedBytes{data};
}

ModelBytes WrittenModel::bytes() const {
  if (proto.ByteSizeLong() >= INT_MAX) throw UnsupportedError("the graph's nodes and bodies take over 2 GiB");
  ModelBytes all = weights;
  all[""] = SharedBytes::of(proto.SerializeAsString());
  return all;
}

void write_value(Ort::ConstValueInfo value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  if (is_tensor(value)) write_type(value.TypeInfo().GetTensorTypeAndShapeInfo(), proto);
}

void write_type(Ort::ConstTensorTypeAndShapeInfo type, onnx::ValueInfoProto& proto) {
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type.GetElementType());
  if (!type.HasShape()) return;
  const std::vector<int64_t> extents = type.GetShape();
  const std::vector<const char*> names = type.GetSymbolicDimensions();
  auto& shape = *tensor.mutable_shape();
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    auto& dimension = *shape.add_dim();
    if (extents[axis] >= 0) dimension.set_dim_value(extents[axis]);
    if (extents[axis] < 0 && *names[axis] != 0) dimension.set_dim_param(names[axis]);
  }
}

// A default that lies in an external file is mapped anew after partitioning. Its address then does not tell
// it from a value that was fed, and every run would have to read all of it.
bool is_weight(Ort::ConstValueInfo value) {
  if (value.IsConstantInitializer()) return true;
  if (!value.IsOptionalGraphInput()) return false;
  Ort::ExternalInitializerInfo external{nullptr};
  Ort::ThrowOnError(value.GetExternalInitializerInfo(external).release());
  return external == nullptr;
}

Ort::ConstValue initializer_of(Ort::ConstValueInfo value) {
  Ort::ConstValue tensor;
  Ort::ThrowOnError(value.GetInitializer(tensor).release());
  return tensor;
}

std::vector<Ort::ConstValueInfo> operands_of(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  std::erase_if(values, [](Ort::ConstValueInfo value) { return value == nullptr; });
  return values;
}

std::vector<Ort::ConstValueInfo> inputs_of(Ort::ConstGraph graph, Ort::ConstNode fused) {
  std::map<std::string, Ort::ConstValueInfo> read;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& value : operands_of(node)) read[value.GetName()] = value;
  }
  std::vector<Ort::ConstValueInfo> inputs = fused.GetInputs();
  for (Ort::ConstValueInfo& input : inputs) input = read.at(input.GetName());
  return inputs;
}

std::optional<DType> dtype_of(ONNXTensorElementDataType type) {
  // In the order of DType.
  constexpr std::array kTypes = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
                                 ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
                                 ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,   ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
                                 ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,   ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,
                                 ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16};
  const auto* found = std::ranges::find(kTypes, type);
  return found != kTypes.end() ? std::optional(static_cast<DType>(found - kTypes.begin())) : std::nullopt;
}

std::optional<DType> dtype_of(Ort::ConstValueInfo value) {
  return is_tensor(value) ? dtype_of(value.TypeInfo().GetTensorTypeAndShapeInfo().GetElementType())
                          : std::nullopt;
}

}  // namespace graph_tune::provider
