#include "driver/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/executable.h"
#include "driver/range_samples.h"
#include "driver/rounded_weights.h"
#include "driver/usage.h"
#include "frontends/npz.h"
#include "frontends/onnx.h"
#include "graph/dtype.h"
#include "graph/passes.h"
#include "graph/reference.h"
#include "plan/tensor_uses.h"
#include "support/hash.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

Model loaded(const OnnxSource& source, const LoadOptions& options) {
  ImportOptions import{options.input_shapes, options.dims, options.given_shapes, options.warn};
  import.supported_parts = options.supported_parts;
  if (options.ranges.empty() && !options.usage.empty()) return model_for_usage(source, import, options.usage);
  if (!options.ranges.empty() || !options.samples.empty())
    import.open = source.open_shapes(import, options.ranges, options.samples);
  Model model = model_of(source, import);
  if (options.ranges.empty() || model.impl().open.samples.empty()) return model;
  const OpenShapes valid = with_valid_samples(model.impl().graph, model.impl().open);
  if (valid == model.impl().open) return model;
  import.open.samples = valid.samples;
  return model_of(source, import);
}

std::vector<TensorInfo> describe(const Model::Impl& model, const std::vector<Port>& ports) {
  const SymbolValues values = model.dimensions(model.shapes);
  Substitution value_of([&](const Symbol& symbol) {
    return values.contains(symbol.number) ? values.at(symbol.number) : Extent(symbol);
  });
  std::vector<TensorInfo> infos;
  infos.reserve(ports.size());
  for (const Port& port : ports) {
    const ValueType& type = model.graph[port.node].type;
    infos.push_back({port.name, open_type({type.dtype, substituted(type.shape, value_of)})});
  }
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

bool ServedShapes::contains(std::span<const Shape> shapes) const {
  std::optional<SymbolValues> dimensions = dimensions_of(inputs, shapes);
  if (!dimensions) return false;
  const bool is_empty = std::ranges::count(*dimensions, 0, &SymbolValues::value_type::second) > 0;
  Substitution value_of = substitution_of(*std::move(dimensions));
  const auto holds = [&](const Condition& condition) { return value_of(condition.margin).fixed() >= 0; };
  return std::ranges::all_of(assumptions, holds) &&
         (!is_empty || std::ranges::all_of(assumptions_if_empty, holds));
}

Model model_of(const OnnxSource& source, ImportOptions options) {
  ServedShapes served;
  Substitution positive(
      [](const Symbol& symbol) { return Extent({symbol.number, symbol.name, 1, kMaxElements}); });
  options.assumed = [&](const Condition& condition) {
    const bool needs_no_more = Condition{positive(condition.margin)}.always();
    (needs_no_more ? served.assumptions_if_empty : served.assumptions).push_back(condition);
  };
  Model::Impl impl{.name = source.name(),
                   .imported = source.import(options),
                   .fingerprint = source.fingerprint(),
                   .files = source.files(),
                   .source = source};
  impl.graph = optimise(impl.imported, source.padding());
  impl.imported = with_zeros_at_padding(std::move(impl.imported), source.padding());
  served.inputs = input_shapes_of(impl.graph);
  // The importer may have had to fix some.
  OpenShapes open{.samples = options.open.samples};
  for (const Port& port : impl.graph.inputs)
    open.shapes[port.name] = open_type(impl.graph[port.node].type).shape;
  if (!std::ranges::all_of(served.inputs, &Extents::is_fixed)) {
    impl.shapes = open.samples[open.typical()];
    impl.open = std::move(open);
  }
  impl.served = std::move(served);
  return Model(std::make_shared<const Model::Impl>(std::move(impl)));
}

Model general_model(const Model& model) {
  const Model::Impl& own = model.impl();
  Model::Impl impl = model_of(own.source.value(), {.open = own.open, .specialises = false}).impl();
  impl.shapes = own.shapes;
  return Model(std::make_shared<const Model::Impl>(std::move(impl)));
}

std::vector<Shape> in_order(const Graph& graph, const NamedShapes& shapes) {
  std::vector<Shape> ordered;
  for (const Port& port : graph.inputs)
    ordered.push_back(shapes.contains(port.name) ? shapes.at(port.name) : Shape());
  return ordered;
}

void open_as_declared(const std::vector<DeclaredTensor>& inputs, NamedShapes& shapes) {
  for (const auto& [name, type, declared] : inputs) {
    for (size_t axis = 0; shapes.contains(name) && axis < shapes[name].size(); ++axis) {
      if (!declared || (axis < declared->size() && (*declared)[axis].index() != 0))
        shapes[name][axis] = OpenShapes::kOpen;
    }
  }
}

SymbolValues Model::Impl::dimensions(const NamedShapes& given) const {
  if (open.samples.empty()) return {};
  const std::vector<Shape> ordered = in_order(graph, given);
  if (auto values = dimensions_of(input_shapes_of(graph), ordered)) return *std::move(values);
  std::vector<std::string> texts;
  for (const Port& port : graph.inputs) {
    texts.push_back(fmt::format("\"{}\" is {} for {}", port.name, shape_text(ordered[texts.size()]),
                                shape_text(graph[port.node].type.shape)));
  }
  throw InputError(
      fmt::format("the inputs' shapes do not fit the model or each other: {}", fmt::join(texts, ", ")));
}

std::string Model::Impl::padding() const {
  return source && std::ranges::count(graph.inputs, source->padding(), &Port::name) > 0 ? source->padding()
                                                                                        : "";
}

NamedShapes shapes_of(const NamedTensors& tensors) {
  NamedShapes shapes;
  for (const auto& [name, tensor] : tensors) shapes[name] = tensor.shape();
  return shapes;
}

Model with_shapes_of(const Model& model, const NamedTensors& inputs) {
  if (model.impl().open.samples.empty() || inputs.size() != model.impl().graph.inputs.size()) return model;
  Model::Impl impl = model.impl();
  impl.dimensions(impl.shapes = shapes_of(inputs));
  return Model(std::make_shared<const Model::Impl>(std::move(impl)));
}

size_t weights_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (NodeId id = 0; id < graph.size(); ++id)
    bytes += graph[id].as<op::Constant>() != nullptr ? graph[id].type.bytes().fixed() : 0;
  return bytes;
}

std::string weights_digest(const Graph& imported) {
  std::string digests;
  for (NodeId id = 0; id < imported.size(); ++id) {
    if (const auto* constant = imported[id].as<op::Constant>()) digests += digest_of(constant->value);
  }
  return digest(digests);
}

std::vector<TuningTask> tasks_of(const Graph& graph) {
  std::vector<TuningTask> tasks;
  std::map<std::string, size_t> numbers;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!is_kernel(graph[id])) continue;
    const Workload workload = workload_of(graph, {&id, 1}).workload;
    const auto [entry, is_new] = numbers.try_emplace(computation_key(workload), tasks.size());
    if (is_new) tasks.push_back({entry->first, 0, flops_of(workload)});
    ++tasks[entry->second].nodes;
  }
  return tasks;
}

Model with_precision(const Model& model, const Precision& precision) {
  Model::Impl impl = model.impl();
  impl.graph = narrowed(std::move(impl.graph), with_rounded_weights(precision));
  impl.is_narrowed = precision.is_narrow();
  return Model(std::make_shared<const Model::Impl>(std::move(impl)));
}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) try {
  return loaded(OnnxSource::read(path).with_padding(options.padding), options);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

Model Model::from_bytes(std::string_view onnx, const LoadOptions& options) try {
  return loaded(OnnxSource::parse(onnx, "model").with_padding(options.padding), options);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

const std::string& Model::name() const { return impl_->name; }
const std::vector<std::filesystem::path>& Model::files() const { return impl_->files; }
std::vector<TensorInfo> Model::inputs() const { return describe(*impl_, impl_->graph.inputs); }
std::vector<TensorInfo> Model::outputs() const { return describe(*impl_, impl_->graph.outputs); }

NamedTensors load_npz(const std::filesystem::path& path) try {
  return read_npz(path);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}
void save_npz(const std::filesystem::path& path, const NamedTensors& tensors) try {
  write_npz(path, tensors);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

NamedTensors fill_inputs(const std::vector<TensorInfo>& inputs, NamedTensors given, FillMode mode,
                         uint64_t seed) try {
  for (const auto& [name, type] : inputs) {
    ++seed;
    if (!given.contains(name)) given[name] = filled(type, mode, seed);
  }
  in_order(inputs, given);
  return given;
} catch (const std::bad_alloc&) {
  throw out_of_memory();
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
    check_type({name, type}, found->second.type());
    ordered.push_back(found->second);
  }
  return ordered;
}

}  // namespace graph_tune
