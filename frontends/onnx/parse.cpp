// Turns ONNX's protobuf messages into the structs of model.h.
#include <onnx/onnx_pb.h>

#include <unordered_map>

#include "frontends/errors.h"
#include "frontends/onnx/model.h"
#include "frontends/onnx/model_file.h"
#include "frontends/onnx/stored_tensor.h"
#include "graph_tune/error.h"
#include "support/files.h"

namespace graph_tune::onnx_import {
namespace {

// Tensor names go on into JSON, which holds only UTF-8.
std::string checked_name(std::string name) {
  if (!is_utf8(name)) reject("the name \"{}\" is not valid UTF-8, so the file is damaged", name);
  return name;
}

std::string domain_of(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::optional<int64_t> standard_opset(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  std::optional<int64_t> highest;
  for (const auto& entry : imports) {
    if (!domain_of(entry.domain()).empty()) continue;
    if (entry.version() < 1) reject("the opset version {} is not valid", entry.version());
    highest = std::max(highest.value_or(0), entry.version());
  }
  return highest;
}

PortDef read_port(const onnx::ValueInfoProto& info) {
  PortDef port{.name = checked_name(info.name())};
  const onnx::TypeProto& type = info.type();
  if (type.has_sequence_type()) port.kind = "sequence";
  if (type.has_map_type()) port.kind = "map";
  if (type.has_optional_type()) port.kind = "optional";
  if (type.has_sparse_tensor_type()) port.kind = "sparse tensor";
  if (type.has_opaque_type()) port.kind = "opaque";
  port.type = static_cast<ElementType>(type.tensor_type().elem_type());
  if (!type.tensor_type().has_shape()) return port;
  std::vector<Dimension> shape;
  for (const auto& dim : type.tensor_type().shape().dim()) {
    // Some exporters write an open dimension as -1, or call it "?".
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    shape.push_back({fixed ? std::optional(dim.dim_value()) : std::nullopt,
                     dim.dim_param() == "?" ? "" : checked_name(dim.dim_param())});
  }
  port.shape = std::move(shape);
  return port;
}

// Reads a parsed message, and empties its tensors. It recurses into subgraphs only, whose nesting protobuf's
// parser has bounded.
struct Reader {
  ModelFiles& files;
  int64_t ir_version;

  StoredTensor tensor(onnx::TensorProto& proto) const {
    const std::string name = proto.name();
    try {
      return take_tensor(proto, files);
    } catch (const InputError& error) {
      reject("tensor \"{}\": {}", name, error.what());
    }
  }

  Attribute attribute(onnx::AttributeProto& proto) const {
    Attribute result{.name = proto.name(), .reference = proto.ref_attr_name()};
    if (!result.reference.empty()) return result;
    // The oldest files give no type, and some writers leave a zero or an empty list out.
    const auto is = [&](onnx::AttributeProto::AttributeType type, bool filled) {
      return proto.has_type() ? proto.type() == type : filled;
    };
    if (is(onnx::AttributeProto::INT, proto.has_i())) {
      result.value = proto.i();
    } else if (is(onnx::AttributeProto::FLOAT, proto.has_f())) {
      result.value = proto.f();
    } else if (is(onnx::AttributeProto::STRING, proto.has_s())) {
      result.value = proto.s();
    } else if (is(onnx::AttributeProto::INTS, proto.ints_size() > 0)) {
      result.value = std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    } else if (is(onnx::AttributeProto::FLOATS, proto.floats_size() > 0)) {
      result.value = std::vector<float>(proto.floats().begin(), proto.floats().end());
    } else if (is(onnx::AttributeProto::STRINGS, proto.strings_size() > 0)) {
      result.value = std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    } else if (is(onnx::AttributeProto::TENSOR, proto.has_t())) {
      result.value = tensor(*proto.mutable_t());
    } else if (is(onnx::AttributeProto::GRAPH, proto.has_g())) {
      result.value = std::make_shared<GraphDef>(graph(*proto.mutable_g()));
    }
    return result;
  }

  std::vector<NodeDef> nodes(google::protobuf::RepeatedPtrField<onnx::NodeProto>& protos) const {
    if (protos.size() > kMaxNodes) {
      reject("a graph has {} nodes, and the limit is {}", protos.size(), kMaxNodes);
    }
    std::vector<NodeDef> result;
    result.reserve(protos.size());
    for (onnx::NodeProto& proto : protos) {
      NodeDef& node = result.emplace_back();
      node.name = proto.name();
      node.domain = domain_of(proto.domain());
      node.op_type = proto.op_type();
      node.overload = proto.overload();
      node.inputs.assign(proto.input().begin(), proto.input().end());
      for (const std::string& name : proto.output()) node.outputs.push_back(checked_name(name));
      for (auto& each : *proto.mutable_attribute()) node.attributes.push_back(attribute(each));
      if (node.op_type.empty()) reject("the node \"{}\" names no operator", node.name);
    }
    return result;
  }

  GraphDef graph(onnx::GraphProto& proto) const {
    GraphDef result;
    // Of two initializers of one name, the later counts.
    std::unordered_map<std::string, size_t> initialized;
    for (auto& each : *proto.mutable_initializer()) {
      const size_t place = initialized.try_emplace(each.name(), initialized.size()).first->second;
      result.initializers.resize(initialized.size());
      result.initializers[place] = {checked_name(each.name()), tensor(each)};
    }
    for (const auto& each : proto.sparse_initializer()) {
      result.initializers.push_back({.name = checked_name(each.values().name()), .sparse = true});
      initialized.try_emplace(each.values().name());
    }
    // Before version 4, every initializer had to be listed as an input.
    for (const auto& info : proto.input()) {
      if (!initialized.contains(info.name())) {
        result.inputs.push_back(read_port(info));
      } else if (ir_version >= 4) {
        result.optional_inputs.push_back(read_port(info));
      }
    }

    for (const auto& info : proto.output()) result.outputs.push_back(read_port(info));
    for (const auto& info : proto.value_info()) result.values.push_back(read_port(info));
    result.nodes = nodes(*proto.mutable_node());
    return result;
  }

  FunctionDef function(onnx::FunctionProto& proto) const {
    FunctionDef result{.opset = standard_opset(proto.opset_import())};
    for (const std::string& name : proto.input()) result.body.inputs.push_back({.name = name});
    for (const std::string& name : proto.output()) result.body.outputs.push_back({.name = name});
    result.body.nodes = nodes(*proto.mutable_node());
    for (auto& each : *proto.mutable_attribute_proto()) result.defaults.push_back(attribute(each));
    return result;
  }
};

ModelDef convert(onnx::ModelProto& proto, bool parsed, ModelFiles files) {
  if (!parsed) {
    reject(
        "cannot be read as an ONNX model: it is truncated or damaged, or nests graphs past the limit of {}",
        kMaxNesting);
  }
  if (!proto.has_graph()) reject("holds no graph: it is truncated, or not an ONNX model");
  const bool predates_opsets = proto.ir_version() == 1 || proto.ir_version() == 2;
  if (proto.opset_import().empty() && !predates_opsets) reject("names no opset: it is truncated or damaged");

  ModelDef model{.files = std::move(files)};
  const Reader reader{model.files, proto.ir_version()};
  model.metadata = {proto.producer_name(), proto.graph().name(),       proto.domain(),
                    proto.doc_string(),    proto.graph().doc_string(), proto.model_version()};
  for (const auto& entry : proto.metadata_props()) model.metadata.properties[entry.key()] = entry.value();
  model.producer = proto.producer_name();
  if (!proto.producer_version().empty()) model.producer += " " + proto.producer_version();
  model.opset = proto.opset_import().empty() ? 1 : standard_opset(proto.opset_import());
  model.graph = reader.graph(*proto.mutable_graph());
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    const std::string name = full_name({.domain = domain_of(function.domain()),
                                        .op_type = function.name(),
                                        .overload = function.overload()});
    if (!model.functions.emplace(name, reader.function(function)).second) {
      reject("the function \"{}\" is defined twice", name);
    }
  }
  return model;
}

}  // namespace

ModelDef read_model(const std::filesystem::path& path) {
  ModelFiles files{.model = path, .stamps = {{"", stamp_of(path)}}};
  std::ifstream file = open_model_file(path);
  onnx::ModelProto proto;
  return convert(proto, proto.ParseFromIstream(&file), std::move(files));
}

ModelDef parse_model(std::string_view bytes, std::map<std::string, SharedBytes> external_data) {
  check_model_start(bytes, bytes.size());
  onnx::ModelProto proto;
  return convert(proto, proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
                 {.in_memory = std::move(external_data)});
}

}  // namespace graph_tune::onnx_import
