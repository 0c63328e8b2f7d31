#include "provider/seed.h"

#include <fmt/format.h>

#include <functional>

#include "provider/inner_session.h"

namespace graph_tune::provider {
namespace {

// No function of ONNX Runtime's API gives its seed, but the first numbers that it draws stand for it.
std::string first_random_bytes() {
  InnerSession session(model_that_draws_numbers(), 1);
  const std::vector<Ort::Value> numbers = session.run({}, {kDrawnNumbers});
  return {static_cast<const char*>(numbers[0].GetTensorRawData()), numbers[0].GetTensorSizeInBytes()};
}

std::string random_nodes_in(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  std::string names;
  for (const onnx::NodeProto& node : nodes) {
    if (node.op_type().starts_with("Random") || node.op_type() == "Bernoulli") names += node.output(0) + ";";
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) names += random_nodes_in(attribute.g().node());
    }
  }
  return names;
}

}  // namespace

ModelBytes model_that_draws_numbers() {
  constexpr int kNumbers = 4;
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION_2019_9_19);
  model.add_opset_import()->set_version(11);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("seed");
  graph.add_output()->set_name(kDrawnNumbers);
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("RandomUniform");
  node.add_output(kDrawnNumbers);
  onnx::AttributeProto& shape = *node.add_attribute();
  shape.set_name("shape");
  shape.set_type(onnx::AttributeProto::INTS);
  shape.add_ints(kNumbers);
  return {{"", SharedBytes::of(model.SerializeAsString())}};
}

std::string random_nodes_of(const onnx::ModelProto& model) {
  std::string names = random_nodes_in(model.graph().node());
  for (const onnx::FunctionProto& function : model.functions()) names += random_nodes_in(function.node());
  return names;
}

std::optional<uint32_t> seed_for(const std::string& random_nodes, uint32_t stream) {
  if (random_nodes.empty()) return std::nullopt;
  return std::hash<std::string>()(fmt::format("{} {} {}", first_random_bytes(), stream, random_nodes));
}

}  // namespace graph_tune::provider
