#include "provider/seeds.h"

#include <fmt/format.h>

#include <algorithm>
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

void find_unseeded(onnx::GraphProto& graph, std::vector<onnx::NodeProto*>& found) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    const bool is_random = node.op_type().starts_with("Random") || node.op_type() == "Bernoulli";
    if (is_random && std::ranges::count(node.attribute(), "seed", &onnx::AttributeProto::name) == 0)
      found.push_back(&node);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) find_unseeded(*attribute.mutable_g(), found);
    }
  }
}

}  // namespace

void add_seeds(onnx::GraphProto& graph, uint32_t stream) {
  std::vector<onnx::NodeProto*> nodes;
  find_unseeded(graph, nodes);
  if (nodes.empty()) return;
  const std::string drawn = first_random_bytes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    constexpr size_t kExactIntegers = size_t{1} << 24;  // of a float
    const size_t hash =
        std::hash<std::string>()(fmt::format("{} {} {} {}", drawn, stream, i, nodes[i]->output(0)));
    onnx::AttributeProto& seed = *nodes[i]->add_attribute();
    seed.set_name("seed");
    seed.set_type(onnx::AttributeProto::FLOAT);
    seed.set_f(static_cast<float>(hash % kExactIntegers));
  }
}

}  // namespace graph_tune::provider
