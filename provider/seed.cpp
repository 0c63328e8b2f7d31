#include "provider/seed.h"

#include <fmt/format.h>

#include <functional>

#include "provider/inner_session.h"

namespace graph_tune::provider {
namespace {

// No function of ONNX Runtime's API gives its seed, but the first numbers that it draws stand for it.
std::string first_random_bytes() {
  constexpr int kNumbers = 4;
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION_2019_9_19);
  model.add_opset_import()->set_version(11);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("seed");
  graph.add_output()->set_name("numbers");
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("RandomUniform");
  node.add_output("numbers");
  onnx::AttributeProto& shape = *node.add_attribute();
  shape.set_name("shape");
  shape.set_type(onnx::AttributeProto::INTS);
  shape.add_ints(kNumbers);
  InnerSession session(model.SerializeAsString(), 1);
  const std::vector<Ort::Value> numbers = session.run({});
  return {static_cast<const char*>(numbers[0].GetTensorRawData()), numbers[0].GetTensorSizeInBytes()};
}

std::string random_nodes_of(const onnx::GraphProto& graph) {
  std::string names;
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.op_type().starts_with("Random") || node.op_type() == "Bernoulli") names += node.output(0) + ";";
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) names += random_nodes_of(attribute.g());
    }
  }
  return names;
}

}  // namespace

std::optional<uint32_t> seed_for(const onnx::GraphProto& graph, uint32_t stream) {
  const std::string names = random_nodes_of(graph);
  if (names.empty()) return std::nullopt;
  return std::hash<std::string>()(fmt::format("{} {} {}", first_random_bytes(), stream, names));
}

}  // namespace graph_tune::provider
