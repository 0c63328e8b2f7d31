// Models, and the two ways to run one: in this process, or from a standalone library.
#include "graph_tune/compile.h"

#include <nanobind/stl/pair.h>
#include "graph_tune/dynamic_network.h"
#include "python/bindings/arrays.h"
#include "python/bindings/callbacks.h"
#include "python/bindings/module.h"

namespace graph_tune::python {
namespace {

using Source = std::variant<nb::bytes, Path>;

// Model and DynamicNetwork load alike.
template <class T, class Options>
T load(const Source& source, const Options& options) {
  const auto* bytes = std::get_if<nb::bytes>(&source);
  const std::string_view onnx = bytes != nullptr ? std::string_view(bytes->c_str(), bytes->size()) : "";
  const GilReleased released;
  return bytes != nullptr ? T::from_bytes(onnx, options) : T::load(std::get<Path>(source), options);
}

nb::list describe(const std::vector<DeclaredTensor>& tensors) {
  nb::list list;
  for (const auto& [name, type, shape] : tensors) list.append(nb::make_tuple(name, type, shape));
  return list;
}

nb::list run(DynamicNetwork& network, const NamedArrays& inputs) {
  NamedTensors outputs;
  {
    const GilReleased released;
    outputs = network.run(borrow_tensors(inputs));
  }
  nb::list arrays;
  for (const DeclaredTensor& output : network.outputs()) arrays.append(to_array(outputs.at(output.name)));
  return arrays;
}

Path compile(const Model& model, const Path& library, const ConfigFile& config, const Machine& machine,
             const std::string& name, const std::string& compiler, const Build& build, bool winograd) {
  return compile_library(
      model, library, {.config = config, .machine = machine, .winograd = winograd, .warn = warn},
      {.name = name, .compiler = compiler, .build = build_function(build), .cancelled = check_signals});
}

}  // namespace

void bind_networks(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Machine>(module, "Machine").def_rw("threads", &Machine::threads);
  module.def("parse_machine", parse_machine);

  nb::class_<ConfigFile>(module, "ConfigFile")
      .def("__init__", [](ConfigFile* self, const std::string& json) { new (self) ConfigFile{json}; })
      .def_static("read", &ConfigFile::read)
      .def("input_shapes", &ConfigFile::input_shapes);

  nb::class_<Model>(module, "Model")
      .def_static("load",
                  [](const Source& source, const NamedShapes& input_shapes,
                     const std::map<std::string, int64_t>& dims, const NamedShapes& given_shapes,
                     const decltype(LoadOptions::ranges)& ranges, const std::vector<NamedShapes>& samples,
                     const std::vector<NamedShapes>& requests, const std::string& padding) {
                    LoadOptions options{input_shapes, dims, given_shapes, warn, ranges, samples};
                    options.padding = padding;
                    for (const NamedShapes& shapes : requests) ++options.usage[shapes];
                    return load<Model>(source, options);
                  })
      .def("input_shapes",
           [](const Model& model) {
             NamedShapes shapes;
             for (const auto& [name, type] : model.inputs()) shapes[name] = type.shape;
             return shapes;
           })
      .def("input_types", [](const Model& model) {
        std::map<std::string, std::string> types;
        for (const auto& [name, type] : model.inputs()) types[name] = to_string(type.dtype);
        return types;
      });

  nb::class_<DynamicNetwork>(module, "DynamicNetwork")
      .def_static("load",
                  [](const Source& source, const std::vector<ConfigFile>& configs, int threads,
                     int cache_size, bool winograd, const std::string& record,
                     const std::string& config_folder, const std::string& padding) {
                    DynamicOptions options{configs, threads, cache_size, warn, winograd, check_signals};
                    options.record = record;
                    options.config_folder = config_folder;
                    options.padding = padding;
                    return load<DynamicNetwork>(source, options);
                  })
      .def("inputs", [](const DynamicNetwork& network) { return describe(network.inputs()); })
      .def("outputs", [](const DynamicNetwork& network) { return describe(network.outputs()); })
      .def("metadata",
           [](const DynamicNetwork& network) {
             const ModelMetadata& data = network.metadata();
             nb::dict properties;
             for (const auto& [key, value] : data.properties) properties[text(key)] = text(value);
             return nb::make_tuple(text(data.producer_name), text(data.graph_name), text(data.domain),
                                   text(data.description), text(data.graph_description), data.version,
                                   properties);
           })
      .def("run", run)
      .def("cached_shapes", &DynamicNetwork::cached_shapes, Released())
      .def("weights_bytes", &DynamicNetwork::weights_bytes, Released());

  module.def("compile_library", compile, "model"_a, "library"_a, "config"_a, "machine"_a, "name"_a,
             "compiler"_a, "build"_a.none(), "winograd"_a, Released());
}

}  // namespace graph_tune::python
