#include "driver/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontends/npz.h"
#include "frontends/onnx.h"
#include "graph/passes.h"
#include "graph/reference.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

ImportOptions import_options(const LoadOptions& options) {
  return {options.input_shapes, options.dims, options.given_shapes, options.warn};
}

std::vector<TensorInfo> describe(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<TensorInfo> infos;
  infos.reserve(ports.size());
  for (const Port& port : ports) infos.push_back({port.name, graph[port.node].type});
  return infos;
}

std::string list(const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> entries;
  entries.reserve(inputs.size());
  for (const auto& [name, type] : inputs) entries.push_back(fmt::format("\"{}\" {}", name, to_string(type)));
  return inputs.empty() ? "no inputs" : fmt::format("{}", fmt::join(entries, ", "));
}

Tensor filled(const TensorType& type, FillMode mode, uint64_t seed) {
  if (mode == FillMode::kRandom) return random_tensor(type, seed);
  if (type.dtype == DType::kFloat16)
    return converted(filled({DType::kFloat32, type.shape}, mode, seed), type.dtype);
  Tensor tensor(type);
  // Zeros are written too: untouched pages all share one frame, and would flatter a timing.
  with_type(type.dtype, [&]<class T>(T) { std::ranges::fill(tensor.values<T>(), mode == FillMode::kOnes); });

  return tensor;
}

}  // namespace

Model model_of(const OnnxSource& source, const ImportOptions& options) {
  Graph imported = source.import(options);
  Graph graph = optimise(imported);
  return Model(std::make_shared<const Model::Impl>(Model::Impl{
      source.name(), std::move(graph), std::move(imported), source.fingerprint(), source.files()}));
}

std::string weights_digest(const Graph& imported) {
  std::string digests;
  for (NodeId id = 0; id < imported.size(); ++id) {
    if (const auto* constant = imported[id].as<op::Constant>())
      digests += digest({reinterpret_cast<const char*>(constant->value.data()), imported[id].type.bytes()});
  }
  return digest(digests);
}

Model with_precision(const Model& model, const Precision& precision) {
  Model::Impl impl = model.impl();
  impl.graph = narrowed(std::move(impl.graph), precision);
  impl.is_narrowed = precision.is_narrow();
  return Model(std::make_shared<const Model::Impl>(std::move(impl)));
}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  return model_of(OnnxSource::read(path), import_options(options));
}

Model Model::from_bytes(std::string_view onnx, const LoadOptions& options) {
  return model_of(OnnxSource::parse(onnx, "model"), import_options(options));
}

const std::string& Model::name() const { return impl_->name; }
const std::vector<std::filesystem::path>& Model::files() const { return impl_->files; }
std::vector<TensorInfo> Model::inputs() const { return describe(impl_->graph, impl_->graph.inputs); }
std::vector<TensorInfo> Model::outputs() const { return describe(impl_->graph, impl_->graph.outputs); }

NamedTensors load_npz(const std::filesystem::path& path) { return read_npz(path); }
void save_npz(const std::filesystem::path& path, const NamedTensors& tensors) { write_npz(path, tensors); }

NamedTensors fill_inputs(const std::vector<TensorInfo>& inputs, NamedTensors given, FillMode mode,
                         uint64_t seed) {
  for (const auto& [name, type] : inputs) {
    ++seed;
    if (!given.contains(name)) given[name] = filled(type, mode, seed);
  }
  in_order(inputs, given);
  return given;
}

std::vector<Tensor> in_order(const std::vector<TensorInfo>& inputs, const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (std::ranges::find(inputs, name, &TensorInfo::name) == inputs.end()) {
      throw InputError(fmt::format("the model has no input \"{}\"; it takes {}", name, list(inputs)));
    }
  }
  std::vector<Tensor> ordered;
  for (const auto& [name, type] : inputs) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) {
      throw InputError(fmt::format("input \"{}\" is missing; the model takes {}", name, list(inputs)));
    }
    if (found->second.type() != type) {
      throw InputError(fmt::format("input \"{}\" has the wrong {}: it is {}, but the model takes {}", name,
                                   found->second.dtype() == type.dtype ? "shape" : "type",
                                   to_string(found->second.type()), to_string(type)));
    }
    ordered.push_back(found->second);
  }
  return ordered;
}

}  // namespace graph_tune
