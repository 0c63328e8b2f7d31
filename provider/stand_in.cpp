#include "provider/stand_in.h"

#include <algorithm>

#include "provider/claims.h"
#include "provider/inner_session.h"
#include "provider/onnx_writer.h"
#include "provider/seed.h"
#include "provider/skeleton.h"
#include "support/fork_guard.h"
#include "support/hash.h"

namespace graph_tune::provider {
namespace {

thread_local std::optional<StandIn> prepared;
thread_local std::string
    answer;  // as the cache remembers it: a digest of the random nodes, a space, the stand-in

bool suits_a_stand_in(HeldModel& model) {
  const ModelFacts& facts = model.facts();
  const auto is_input = [&](const DeclaredTensor& output) {
    return std::ranges::count(facts.inputs, output.name, &DeclaredTensor::name) > 0;
  };
  if (facts.inputs.empty() || !facts.optional_inputs.empty() ||
      std::ranges::any_of(facts.outputs, is_input) || !model.source().has_only_known_operators())
    return false;
  return std::ranges::all_of(model.source().survey({}), &SurveyedNode::is_supported);
}

// Programs read the outputs' shapes as ONNX Runtime infers them, which may say more than the file does.
void infer_outputs(onnx::ModelProto& skeleton) {
  Ort::SessionOptions options = quiet_options(1);
  options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
  const std::string bytes = skeleton.SerializeAsString();
  const Ort::Env environment;
  const Ort::Session session(environment, bytes.data(), bytes.size(), options);
  size_t number = 0;
  for (onnx::ValueInfoProto& output : *skeleton.mutable_graph()->mutable_output()) {
    const Ort::TypeInfo type = session.GetOutputTypeInfo(number++);
    if (type.GetONNXType() != ONNX_TYPE_TENSOR ||
        !dtype_of(type.GetTensorTypeAndShapeInfo().GetElementType()))
      throw UnsupportedError("an output is no plain tensor");
    output.clear_type();
    write_type(type.GetTensorTypeAndShapeInfo(), output);
  }
}

void replace_nodes(onnx::ModelProto& model, const ModelFacts& facts) {
  model.clear_functions();
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.clear_node();
  graph.clear_initializer();
  graph.clear_value_info();
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(kContextOperator);
  node.set_domain(kContextDomain);
  onnx::AttributeProto& source = *node.add_attribute();
  source.set_name("source");
  source.set_type(onnx::AttributeProto::STRING);
  source.set_s(kName);
  google::protobuf::RepeatedPtrField<onnx::ValueInfoProto> ports;
  ports.Swap(graph.mutable_input());
  for (const DeclaredTensor& input : facts.inputs) {
    *graph.add_input() = *std::ranges::find(ports, input.name, &onnx::ValueInfoProto::name);
    node.add_input(input.name);
  }
  for (const onnx::ValueInfoProto& output : graph.output()) node.add_output(output.name());
  if (std::ranges::count(model.opset_import(), kContextDomain, &onnx::OperatorSetIdProto::domain) > 0) return;
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(kContextDomain);
  opset.set_version(1);
}

std::string stand_in_for(HeldModel& model, const std::filesystem::path& path) {
  if (!suits_a_stand_in(model)) return "";
  onnx::ModelProto skeleton = read_skeleton(path);
  if (stamp_of(path) != model.facts().files.at("")) throw InputError(path.string() + " has just changed");
  if (skeleton.graph().node_size() < kNodesWorthFusing &&
      std::ranges::none_of(model.source().survey({}), &SurveyedNode::multiplies))
    return "";
  const std::string random_nodes = random_nodes_of(skeleton);
  try {
    infer_outputs(skeleton);
  } catch (const Ort::Exception&) {
    return "";
  } catch (const UnsupportedError&) {
    return "";
  }
  replace_nodes(skeleton, model.facts());
  return (random_nodes.empty() ? "" : digest(random_nodes)) + " " + skeleton.SerializeAsString();
}

}  // namespace

std::string_view prepare_stand_in(const std::filesystem::path& path) {
  const ForkGuard guard;
  prepared.reset();
  answer.clear();
  if (path.empty()) return {};
  HeldModel model = HeldModel::open(path);
  const std::string question = std::string("stand-in for ") + Ort::GetApi().GetBuildInfoString();
  answer = model.remembered(question, [&] { return stand_in_for(model, path); });
  if (answer.empty()) return {};
  const size_t space = answer.find(' ');
  prepared = {std::move(model), answer.substr(0, space)};
  return std::string_view(answer).substr(space + 1);
}

bool is_stand_in(Ort::ConstGraph graph) {
  if (!prepared) return false;
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  return nodes.size() == 1 && nodes[0].GetOperatorType() == kContextOperator;
}

StandIn take_stand_in() { return std::exchange(prepared, std::nullopt).value(); }

}  // namespace graph_tune::provider
