#include "cli/common_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/console.h"
#include "graph_tune/inspect.h"

namespace graph_tune::cli {

Flags model_flags() {
  return {
      {"MODEL", "", "An ONNX file", Flag::kRequired},
      {"--input-shapes", "SHAPES", "Fix open dimensions, as in \"images:[1,3,640,640] mask:[1,128]\""},
      {"--dim", "NAME=N",
       "Fix an open dimension by its name, or keep it open for a range as in length=8:512; may be repeated",
       Flag::kRepeated},
      {"--padding", "INPUT",
       "Nobody reads the outputs where this mask is 0: skip those tokens, and give zeros"}};
}

LoadOptions load_options(const Arguments& arguments, const NamedTensors& inputs, const ConfigFile& config) {
  LoadOptions options{
      .given_shapes = config.input_shapes(), .warn = warn, .padding = arguments.text("--padding")};
  for (const auto& [name, tensor] : inputs) options.given_shapes[name] = tensor.shape();
  if (arguments.has("--input-shapes"))
    options.input_shapes = parse_input_shapes(arguments.text("--input-shapes"));
  for (const std::string& text : arguments.all("--dim")) {
    if (text.find(':', text.rfind('=')) != std::string::npos) {
      if (const auto [name, range] = parse_dim_range(text); !options.ranges.emplace(name, range).second)
        throw InputError(fmt::format("--dim gives \"{}\" two ranges", name));
      continue;
    }
    const auto [name, extent] = parse_dim(text);
    if (const int64_t first = options.dims.try_emplace(name, extent).first->second; first != extent)
      throw InputError(fmt::format("--dim gives \"{}\" two extents, {} and {}", name, first, extent));
  }
  return options;
}

Flags machine_flags() {
  return {{"--threads", "N", "Default: a config's count, else the physical cores that may be used"},
          {"--mcpu", "NAME", "Generate code for this LLVM CPU, such as haswell; default: this machine's"},
          {"--target", "TARGET", "The same in TVM's words, \"llvm -mcpu=haswell\", or a triple"}};
}

Machine machine_from(const Arguments& arguments) {
  Machine machine = parse_machine(arguments.text("--target"));
  machine.cpu = arguments.text("--mcpu", machine.cpu);
  machine.threads = arguments.integer("--threads", machine.threads, 1, 1024);
  return machine;
}

Flags network_flags() {
  return join({{{"--config", "FILE", "The best-config file; without one, schedules are chosen by estimate"},
                {"--no-winograd", "", "Leave Winograd and paired products out, for the tightest rounding"}},
               machine_flags()});
}

NetworkOptions network_options(const Arguments& arguments) {
  return {.config = arguments.has("--config") ? ConfigFile::read(arguments.text("--config")) : ConfigFile(),
          .machine = machine_from(arguments),
          .winograd = !arguments.has("--no-winograd"),
          .warn = warn};
}

std::vector<std::string> files_of(const Model& model, const Arguments& arguments,
                                  std::initializer_list<const char*> flags) {
  std::vector<std::string> files(model.files().begin(), model.files().end());
  for (const char* flag : flags) std::ranges::copy(arguments.all(flag), std::back_inserter(files));
  return files;
}

NamedTensors given_inputs(const Arguments& arguments, const std::string& path) {
  if (path.empty() && !arguments.has("--inputs")) return {};
  try {
    return load_npz(path);
  } catch (const InputError& error) {
    if (!std::filesystem::exists(path)) throw;
    std::vector<std::string> inputs;
    for (const InspectedPort& port : inspect(arguments.text("MODEL")).inputs)
      inputs.push_back(fmt::format("\"{}\" {}", port.name, port.declared));
    if (inputs.empty()) throw;
    constexpr size_t kShown = 8;
    const char* more = inputs.size() > kShown ? ", ..." : "";
    inputs.resize(std::min(inputs.size(), kShown));
    throw InputError(fmt::format("{}; the model takes {}{}", error.what(), fmt::join(inputs, ", "), more));
  }
}

}  // namespace graph_tune::cli
