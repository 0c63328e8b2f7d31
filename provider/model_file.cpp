#include "provider/model_file.h"

#include <boost/container_hash/hash.hpp>
#include <filesystem>
#include <map>

#include "driver/running/matching_configs.h"
#include "provider/inner_session.h"
#include "provider/onnx_writer.h"
#include "support/fork_guard.h"

namespace graph_tune::provider {
namespace {

// Of each output, by its name.
using Digests = std::map<std::string, size_t>;

thread_local Digests* probed = nullptr;

// They depend on no inner name, since ONNX Runtime's choice among equal values varies.
Digests digests_of(Ort::ConstGraph graph) {
  const std::hash<std::string> hash;
  auto [model, external] = to_onnx(graph, graph.GetOutputs());
  Digests values;
  for (const onnx::ValueInfoProto& input : model.graph().input()) values[input.name()] = hash(input.name());
  for (onnx::TensorProto& weights : *model.mutable_graph()->mutable_initializer()) {
    size_t& digest = values[weights.name()];
    weights.clear_name();
    for (const auto& location : weights.external_data())
      digest = std::hash<std::string_view>()(external.at(location.value()).view);
    weights.clear_external_data();
    boost::hash_combine(digest, weights.SerializeAsString());
  }
  for (const onnx::NodeProto& node : model.graph().node()) {
    size_t digest = hash(node.op_type());
    for (const onnx::AttributeProto& attribute : node.attribute())
      digest += hash(attribute.SerializeAsString());  // they come in any order
    for (const std::string& input : node.input())
      boost::hash_combine(digest, input.empty() ? 0 : values[input]);
    for (const std::string& output : node.output()) values[output] = ++digest;
  }
  Digests outputs;
  for (const onnx::ValueInfoProto& output : model.graph().output())
    outputs[output.name()] = values[output.name()];
  return outputs;
}

// The session's own overrides cannot be read, but they show in the shapes of its inputs.
void override_dimensions(const SessionInputs& session, const std::vector<DeclaredTensor>& file,
                         Ort::SessionOptions& settings) {
  for (const auto& [name, element_type, declared] : file) {
    if (!declared || !session.contains(name)) continue;
    const Shape& shape = session.at(name).shape;
    for (size_t axis = 0; axis < std::min(shape.size(), declared->size()); ++axis) {
      const auto* dimension = std::get_if<std::string>(&(*declared)[axis]);
      if (dimension != nullptr && !dimension->empty() && shape[axis] >= 0)
        settings.AddFreeDimensionOverrideByName(dimension->c_str(), shape[axis]);
    }
  }
}

Digests probe(Ort::Env& environment, const std::string& path, const Ort::SessionOptions& settings) {
  Digests digests;
  probed = &digests;
  OrtSession* session = nullptr;
  const Ort::Status ended(Ort::GetApi().CreateSession(environment, path.c_str(), settings, &session));
  Ort::GetApi().ReleaseSession(session);
  probed = nullptr;
  return digests;
}

// Whether ONNX Runtime makes this graph of the file, weights and all.
bool is_made_from(Ort::ConstGraph graph, const std::string& path, Ort::SessionOptions& settings) {
  Ort::Env environment;
  std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  std::erase_if(devices,
                [](Ort::ConstEpDevice device) { return device.EpName() != std::string_view(kName); });
  if (devices.empty()) return false;
  settings.AppendExecutionProvider_V2(environment, {devices[0]}, Ort::KeyValuePairs());
  const Digests wanted = digests_of(graph);
  // The session's level cannot be read either. Higher ones change nothing before partitioning.
  return std::ranges::any_of(std::array{ORT_ENABLE_BASIC, ORT_DISABLE_ALL},
                             [&](GraphOptimizationLevel level) {
                               settings.SetGraphOptimizationLevel(level);
                               return probe(environment, path, settings) == wanted;
                             });
}

Shape filled(const Shape& open, Shape tuned) {
  for (size_t axis = 0; open.size() == tuned.size() && axis < open.size(); ++axis) {
    if (open[axis] >= 0) tuned[axis] = open[axis];
  }
  return tuned;
}

}  // namespace

SessionInputs session_inputs(Ort::ConstGraph graph) {
  SessionInputs inputs;
  for (const Ort::ConstValueInfo& value : graph.GetInputs()) {
    if (const std::optional<DType> dtype = dtype_of(value))
      inputs[value.GetName()] = {*dtype, value.TypeInfo().GetTensorTypeAndShapeInfo().GetShape()};
  }
  return inputs;
}

std::optional<ModelFile> find_model_file(Ort::ConstGraph graph, const std::optional<SessionInputs>& inputs,
                                         const Options& options) {
  const auto has_inputs = [&](const ConfigFile& config) {
    return std::ranges::all_of(config.input_shapes(),
                               [&](const auto& input) { return !inputs || inputs->contains(input.first); });
  };
  if (std::ranges::none_of(options.configs, has_inputs)) return std::nullopt;
  std::error_code ignored;
  const bool has_own_file = std::filesystem::is_regular_file(graph.GetModelPath(), ignored);
  const std::string path = has_own_file ? graph.GetModelPath() : options.model;
  if (path.empty()) throw InputError(R"(a config needs the model's file; name it with the option "model")");
  const ForkGuard guard;
  ModelFile file{HeldModel::open(path)};
  const ModelFacts& facts = file.model.facts();
  file.configs = matching_configs(file.model, options.configs, options.network.warn);
  if (file.configs.empty()) return std::nullopt;
  if (!inputs)
    throw InputError("it runs in parts, which a config does not describe; give the provider its records");
  if (facts.files.size() > 1 || !has_own_file) {
    Ort::SessionOptions settings = quiet_options(1);
    for (const auto& [key, value] : options.optimiser_settings)
      settings.AddConfigEntry(key.c_str(), value.c_str());
    override_dimensions(*inputs, facts.inputs, settings);
    if (!is_made_from(graph, path, settings))
      throw InputError("the session has other weights or nodes than " + path);
  }
  NamedShapes tuned = file.configs[0].input_shapes();
  for (const DeclaredTensor& input : facts.inputs) {
    const TensorType& type = inputs->at(input.name);
    file.inputs.push_back({input.name, {type.dtype, filled(type.shape, tuned[input.name])}});
  }
  return file;
}

void end_if_probing(Ort::ConstGraph graph) {
  if (probed == nullptr) return;
  *probed = digests_of(graph);
  throw Interrupted();
}

}  // namespace graph_tune::provider
