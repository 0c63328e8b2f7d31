#include "frontends/onnx.h"

#include <new>

#include "frontends/errors.h"
#include "frontends/onnx/input_shapes.h"
#include "frontends/onnx/lowering.h"
#include "frontends/onnx/open_inputs.h"
#include "frontends/onnx/operators.h"
#include "frontends/onnx/stored_tensor.h"
#include "graph/builder.h"
#include "graph_tune/error.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

using onnx_import::ModelDef;

std::vector<DeclaredPort> declared(const std::vector<onnx_import::PortDef>& ports) {
  std::vector<DeclaredPort> result;
  result.reserve(ports.size());
  for (const auto& port : ports) result.push_back({port.name, type_text(port)});
  return result;
}

ModelDef checked(ModelDef model) {
  check_structure(model);
  return model;
}

bool knows_operators_of(const onnx_import::GraphDef& graph, const ModelDef& model) {
  const auto knows_body = [&](const onnx_import::Attribute& attribute) {
    return subgraph(attribute) == nullptr || knows_operators_of(*subgraph(attribute), model);
  };
  return std::ranges::all_of(graph.nodes, [&](const onnx_import::NodeDef& node) {
    const std::string name = full_name(node);
    return (model.functions.contains(name) || onnx_import::find_operator(name) != nullptr) &&
           std::ranges::all_of(node.attributes, knows_body);
  });
}

// Makes inputs of the initializers that the caller gives another value.
ModelDef with_given_inputs(ModelDef model, const ImportOptions& options) {
  for (const onnx_import::PortDef& port : model.graph.optional_inputs) {
    if (!options.given_shapes.contains(port.name) && !options.input_shapes.contains(port.name) &&
        !options.open.shapes.contains(port.name))
      continue;
    const auto is_default = [&](const auto& initializer) { return initializer.name == port.name; };
    if (std::erase_if(model.graph.initializers, is_default) > 0) model.graph.inputs.push_back(port);
  }
  return model;
}

onnx_import::Lowered lower_open(const ModelDef& model, const ImportOptions& options,
                                int64_t max_folded_bytes) {
  const onnx_import::OpenInputs inputs = open_inputs(model.graph.inputs, options);
  onnx_import::Lowered lowered = lower_model(model, inputs.shapes, max_folded_bytes, inputs.dimensions);
  if (options.assumed) std::ranges::for_each(lowered.assumptions, options.assumed);
  return lowered;
}

OnnxDescription describe_model(const ModelDef& stored, const std::string& name,
                               const ImportOptions& options) {
  const ModelDef model = with_given_inputs(stored, options);
  const bool is_open = !options.open.samples.empty();
  const int64_t allowance = options.max_folded_bytes.value_or(kMaxFoldedBytes);
  auto inputs = is_open ? onnx_import::InputShapes() : resolve_input_shapes(model.graph.inputs, options);
  onnx_import::Lowered lowered =
      is_open ? lower_open(model, options, allowance) : lower_model(model, inputs.shapes, allowance);
  if (lowered.graph && options.notice) {
    for (const std::string& notice : inputs.notices) options.notice(printable(name + ": " + notice));
  }

  OnnxDescription description{.producer = printable(model.producer),
                              .opset = model.opset.value_or(0),
                              .inputs = declared(model.graph.inputs),
                              .outputs = declared(model.graph.outputs),
                              .unsupported = lowered.unsupported.phrases(),
                              .open_dimensions = std::move(inputs.still_open),
                              .graph = std::move(lowered.graph)};
  for (const auto& node : model.graph.nodes) ++description.operator_counts[printable(full_name(node))];
  return description;
}

// Every message starts with the file's name.
template <class Work>
auto under_name(const std::string& name, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    reject("{}: {}", name, error.what());
  } catch (const std::bad_alloc&) {
    throw MachineError(name + ": the model does not fit in this machine's memory");
  }
}

// What is unsupported at the first of some usual extents that the model takes.
std::optional<std::vector<std::string>> unsupported_at_trial_shapes(const ModelDef& model,
                                                                    const ImportOptions& options) {
  for (const int64_t extent : {1, 32, 224}) {
    const auto shapes = resolve_input_shapes(model.graph.inputs, options, extent).shapes;
    try {
      return lower_model(model, shapes, kMaxFoldedBytes).unsupported.phrases();
    } catch (const InputError&) {
      continue;
    }
  }
  return std::nullopt;
}

void refuse_unsupported(const std::vector<std::string>& phrases, const std::string& name) {
  if (phrases.empty()) return;
  std::string message = printable(name) + ": the model needs what graph_tune does not support:";
  for (const std::string& phrase : phrases) message += "\n  " + phrase;
  throw UnsupportedError(message);
}

Graph graph_of(OnnxDescription description, const std::string& name) {
  if (description.graph) return *std::move(description.graph);
  refuse_unsupported(description.unsupported, name);
  reject("{}: {}", name, description.open_dimensions);
}

std::vector<DeclaredTensor> declared_tensors(const std::vector<onnx_import::PortDef>& ports) {
  std::vector<DeclaredTensor> tensors;
  tensors.reserve(ports.size());
  for (const auto& port : ports) {
    tensors.push_back({port.name, name_of(port.type)});
    if (!port.shape) continue;
    auto& shape = tensors.back().shape.emplace();
    for (const auto& [extent, name] : *port.shape) {
      if (extent) {
        shape.emplace_back(*extent);
      } else {
        shape.emplace_back(name);
      }
    }
  }
  return tensors;
}

}  // namespace

OnnxDescription describe_onnx(const std::filesystem::path& path, const ImportOptions& options) {
  return under_name(path, [&] {
    const ModelDef model = checked(onnx_import::read_model(path));
    OnnxDescription description = describe_model(model, path, options);
    if (!description.open_dimensions.empty()) {
      description.unsupported = unsupported_at_trial_shapes(with_given_inputs(model, options), options)
                                    .value_or(description.unsupported);
    }
    return description;
  });
}

Graph import_onnx(const std::filesystem::path& path, const ImportOptions& options) {
  return OnnxSource::read(path).import(options);
}

Graph import_onnx_bytes(std::string_view bytes, const std::string& name, const ImportOptions& options) {
  return OnnxSource::parse(bytes, name).import(options);
}

OnnxSource::OnnxSource(const std::function<ModelDef()>& parse, std::string name)
    : name_(std::move(name)),
      model_(under_name(name_, [&] { return std::make_shared<const ModelDef>(checked(parse())); })),
      fingerprint_(fingerprint_of(*model_)) {}

OnnxSource OnnxSource::read(const std::filesystem::path& path) {
  OnnxSource source([&] { return onnx_import::read_model(path); }, path.string());
  if (!source.has_only_known_operators()) return source;
  // At once, since the files may be saved anew while the model is in use.
  const std::vector<std::function<Tensor()>>& unread = source.model_->files.unread;
  under_name(source.name_,
             [&] { parallel_for(unread.size(), usable_cores(), [&](size_t i) { unread[i](); }); });
  return source;
}

OnnxSource OnnxSource::parse(const ModelBytes& bytes, const std::string& name) {
  return {[&] { return onnx_import::parse_model(bytes.at("").view, bytes); }, name};
}

std::filesystem::path locate_file(const std::string& location, const std::filesystem::path& model) {
  return location.empty() ? model : onnx_import::locate(location, model);
}

FileStamps OnnxSource::stamps() const { return model_->files.stamps; }

bool OnnxSource::has_only_known_operators() const {
  return knows_operators_of(model_->graph, *model_) &&
         std::ranges::all_of(model_->functions, [&](const auto& entry) {
           return knows_operators_of(entry.second.body, *model_);
         });
}

OnnxSource OnnxSource::parse(std::string_view bytes, const std::string& name) {
  return {[&] { return onnx_import::parse_model(bytes); }, name};
}

std::vector<DeclaredTensor> OnnxSource::inputs() const { return declared_tensors(model_->graph.inputs); }
std::vector<DeclaredTensor> OnnxSource::optional_inputs() const {
  return declared_tensors(model_->graph.optional_inputs);
}

std::vector<std::filesystem::path> OnnxSource::files() const {
  std::vector<std::filesystem::path> files(model_->files.data.begin(), model_->files.data.end());
  if (!model_->files.model.empty()) files.insert(files.begin(), model_->files.model);
  return files;
}

std::vector<DeclaredTensor> OnnxSource::outputs() const { return declared_tensors(model_->graph.outputs); }

void OnnxSource::require_support() const {
  // Without any shape, so that a batch of 1 is not tried on a model that cannot take it.
  const auto findings = [&] {
    return lower_model(*model_, std::vector<std::optional<Extents>>(model_->graph.inputs.size()),
                       kMaxFoldedBytes)
        .unsupported.phrases();
  };
  refuse_unsupported(under_name(name_, findings), name_);
}

OpenShapes OnnxSource::open_shapes(const ImportOptions& options,
                                   const std::map<std::string, std::pair<int64_t, int64_t>>& ranges,
                                   const std::vector<std::map<std::string, Shape>>& samples) const {
  return under_name(name_, [&] {
    return open_shapes_of(with_given_inputs(*model_, options).graph.inputs, options, ranges, samples);
  });
}

const ModelMetadata& OnnxSource::metadata() const { return model_->metadata; }

std::vector<SurveyedNode> OnnxSource::survey(const ImportOptions& options) const {
  return under_name(name_, [&] {
    return survey_model(*model_,
                        resolve_input_shapes(model_->graph.inputs, options, onnx_import::kUsualExtent).shapes)
        .nodes;
  });
}

Graph OnnxSource::import(const ImportOptions& options) const {
  OnnxDescription description = under_name(name_, [&] { return describe_model(*model_, name_, options); });
  if (!options.supported_parts || description.unsupported.empty())
    return graph_of(std::move(description), name_);
  return under_name(name_, [&] {
    const onnx_import::InputShapes inputs = resolve_input_shapes(model_->graph.inputs, options);
    if (!inputs.still_open.empty()) reject("{}", inputs.still_open);
    onnx_import::Lowered parts = survey_model(*model_, inputs.shapes);
    const auto is_hidden = [](const SurveyedNode& node) {
      return node.is_supported && node.multiplies && !node.flops;
    };
    if (const auto hidden = std::ranges::count_if(parts.nodes, is_hidden); hidden > 0 && options.notice) {
      options.notice(fmt::format(
          "{} layers are left out, since the file states no shapes for them; onnx.shape_inference adds those",
          hidden));
    }
    return std::move(parts.graph).value();
  });
}

}  // namespace graph_tune
