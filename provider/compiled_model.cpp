#include "provider/compiled_model.h"

#include <fmt/format.h>

#include <cstring>
#include <fstream>

#include "graph_tune/error.h"
#include "provider/onnx_writer.h"
#include "provider/seed.h"
#include "support/fork_guard.h"

namespace graph_tune::provider {
namespace {

namespace fs = std::filesystem;

constexpr const char* kContent = "ep_cache_context";
constexpr const char* kEmbeds = "embed_mode";
constexpr const char* kRandomNodes = "notes";

template <class T>
std::optional<T> attribute_of(Ort::ConstNode node, const char* name) {
  Ort::ConstOpAttr attribute;
  T value{};
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute != nullptr &&
      attribute.GetValue(value).IsOK())
    return value;
  return std::nullopt;
}

// Only its constants become initializers. Shapes are only hints, and are left out, but for those of the
// inputs of a whole model, which ONNX Runtime enforces.
WrittenModel partition_model(Ort::ConstGraph partition, Ort::ConstNode fused, bool is_whole) {
  std::vector<Ort::ConstValueInfo> variables = inputs_of(partition, fused);
  std::erase_if(variables, [](Ort::ConstValueInfo value) { return value.IsConstantInitializer(); });
  WrittenModel model = to_onnx(partition, fused.GetOutputs(), variables);
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  graph.clear_value_info();
  for (onnx::ValueInfoProto& output : *graph.mutable_output())
    output.mutable_type()->mutable_tensor_type()->clear_shape();
  for (const Ort::ConstValueInfo& value : variables) {
    onnx::ValueInfoProto& input = *graph.add_input();
    write_value(value, input);
    if (!is_whole) input.mutable_type()->mutable_tensor_type()->clear_shape();
  }
  return model;
}

// Calls `place` for each weight that lies apart from the model, with its bytes.
void place_weights(WrittenModel& model,
                   const std::function<void(onnx::TensorProto&, std::string_view)>& place) {
  for (onnx::TensorProto& tensor : *model.proto.mutable_graph()->mutable_initializer()) {
    if (tensor.external_data().empty()) continue;
    const std::string_view bytes = model.weights.at(tensor.external_data(0).value()).view;
    tensor.clear_external_data();
    place(tensor, bytes);
  }
}

std::string embedded(WrittenModel model) {
  place_weights(model, [](onnx::TensorProto& tensor, std::string_view bytes) {
    tensor.clear_data_location();
    tensor.set_raw_data(bytes.data(), bytes.size());
  });
  return std::string(model.bytes().at("").view);
}

void save(WrittenModel model, const fs::path& path) {
  const fs::path data_path = fs::path(path) += ".data";
  // The old file may be mapped by a session that is just loading it.
  fs::remove(data_path);
  std::ofstream data(data_path, std::ios::binary);
  place_weights(model, [&](onnx::TensorProto& tensor, std::string_view bytes) {
    for (const auto& [key, value] : {std::pair("location", data_path.filename().string()),
                                     std::pair("offset", std::to_string(data.tellp())),
                                     std::pair("length", std::to_string(bytes.size()))}) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    data << bytes;
  });
  if (!data.flush())
    throw InputError(fmt::format("cannot write {}: {}", data_path.string(), std::strerror(errno)));
  write_file(path, model.bytes().at("").view);
}

}  // namespace

Ort::Node context_node_for(Ort::ConstGraph partition, Ort::ConstNode fused, bool is_whole,
                           const Options& options) {
  WrittenModel model = partition_model(partition, fused, is_whole);
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const onnx::ValueInfoProto& port : model.proto.graph().input()) inputs.push_back(port.name());
  for (const onnx::ValueInfoProto& port : model.proto.graph().output()) outputs.push_back(port.name());
  std::vector<Ort::OpAttr> attributes;
  const auto add_text = [&](const char* name, const std::string& text) {
    attributes.emplace_back(name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  add_text("source", kName);
  add_text(kRandomNodes, random_nodes_of(model.proto));

  const fs::path beside = options.compiled_path.empty() ? partition.GetModelPath() : options.compiled_path;
  const int64_t embeds = options.embeds_partitions || beside.empty() ? 1 : 0;
  attributes.emplace_back(kEmbeds, &embeds, 1, ORT_OP_ATTR_INT);
  if (embeds == 1) {
    add_text(kContent, embedded(std::move(model)));
  } else {
    const std::string name = fmt::format("{}_{}.onnx", beside.stem().string(), fused.GetName());
    save(std::move(model), beside.parent_path() / name);
    add_text(kContent, name);
  }
  return {kContextOperator, kContextDomain, fused.GetName(), inputs, outputs, attributes};
}

bool is_context_node(Ort::ConstNode node) {
  return node.GetOperatorType() == kContextOperator && attribute_of<std::string>(node, "source") == kName &&
         attribute_of<int64_t>(node, kEmbeds);
}

StandIn open_context(Ort::ConstGraph graph, Ort::ConstNode node, const Options& options) {
  const ForkGuard guard;
  const std::string content = attribute_of<std::string>(node, kContent).value_or("");
  const std::string random_nodes = attribute_of<std::string>(node, kRandomNodes).value_or("");
  if (attribute_of<int64_t>(node, kEmbeds) == 1)
    return {HeldModel(OnnxSource::parse(content, "a part of the compiled model")), random_nodes};
  const fs::path beside = graph.GetModelPath().empty() ? options.compiled_path : graph.GetModelPath();
  if (beside.empty()) {
    throw InputError(fmt::format(
        R"(the compiled model came as bytes, and needs its file "{}"; set ep.context_file_path to the model's path)",
        content));
  }
  if (fs::path(content).has_parent_path())
    throw InputError(fmt::format(R"(the compiled model names "{}", which is not in its folder)", content));
  return {HeldModel::open(beside.parent_path() / content), random_nodes};
}

}  // namespace graph_tune::provider
