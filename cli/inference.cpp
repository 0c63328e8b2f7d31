#include "cli/inference.h"

#include <malloc.h>

#include <sstream>

#include "cli/common_flags.h"
#include "cli/console.h"
#include "graph_tune/compile.h"
#include "graph_tune/output.h"
#include "report/timing_text.h"

namespace graph_tune::cli {
namespace {

FillMode fill_mode(const Arguments& arguments) {
  const std::string mode = arguments.choice("--fill-mode", {"random", "zeros", "ones"});
  if (mode == "random") return FillMode::kRandom;
  return mode == "zeros" ? FillMode::kZeros : FillMode::kOnes;
}

Network open_network(const Arguments& arguments, const NamedTensors& inputs) {
  const NetworkOptions options = network_options(arguments);
  if (is_library(arguments.text("MODEL"))) {
    for (const char* flag : {"--config", "--mcpu", "--target", "--no-winograd", "--input-shapes", "--dim"}) {
      if (arguments.has(flag)) throw InputError(std::string(flag) + " does not apply to a compiled library");
    }
    return open_library(arguments.text("MODEL"), options.machine.threads);
  }
  const LoadOptions load = load_options(arguments, inputs, options.config);
  const Model model = Model::load(arguments.text("MODEL"), load);
  require_output_path(arguments.text("--outputs"), files_of(model, arguments, {}));
  // Refuses wrong inputs before the wait for code.
  if (load.ranges.empty()) fill_inputs(model.inputs(), inputs, FillMode::kZeros);
  return Network(model, options);
}

void dump_code(const Arguments& arguments, const Network& network) {
  if (!arguments.has("--dump-code")) return;
  const std::string folder = std::filesystem::path(arguments.text("MODEL")).stem().string() + ".code";
  std::istringstream formats(arguments.text("--dump-code"));
  for (std::string format; std::getline(formats, format, ',');) network.dump_code(folder, format);
  warn("wrote the kernels to " + folder + "/; steps.txt there says which step calls which");
}

}  // namespace

Flags inference_flags() {
  Flags model = model_flags();
  model[0].help += ", or a shared library from `graph_tune compile`";
  return join(
      {model,
       network_flags(),
       {{"-i,--inputs", "FILE", "An .npz file, with the model's input names as keys"},
        {"-o,--outputs", "FILE", "Save the outputs as an .npz file"},
        {"--fill-mode", "MODE", "Fill the inputs that are not given: random (default), zeros or ones"},
        {"--seed", "N", "Of the random inputs; default 0"},
        {"--repeat", "N", "Time exactly N runs; default: as many as fit in a second"},
        {"--print-time", "", "Print the mean, median, extremes and deviation of the time"},
        {"--print-top", "N", "Print the N largest values of each output, and where they are"},
        {"--dump-code", "FORMATS", "Write the kernels to MODEL-stem.code/ as ll, asm or ll,asm"}}});
}

Inference prepare_inference(const Arguments& arguments) {
  const FillMode mode = fill_mode(arguments);
  const int seed = arguments.integer("--seed", 0);
  require_output_path(arguments.text("--outputs"),
                      {arguments.text("MODEL"), arguments.text("--config"), arguments.text("--inputs")});
  NamedTensors inputs = given_inputs(arguments, arguments.text("--inputs"));
  Network network = open_network(arguments, inputs);
  malloc_trim(0);  // the unpacked weights have just been freed
  dump_code(arguments, network);
  // A file that lacks an input is more likely a mistake than a wish for random values.
  if (!arguments.has("--inputs") || arguments.has("--fill-mode")) {
    inputs = fill_inputs(network.inputs(), std::move(inputs), mode, seed);
  }
  return {std::move(network), std::move(inputs)};
}

std::string deliver_outputs(const Arguments& arguments, const NamedTensors& outputs) {
  if (arguments.has("--outputs")) save_npz(arguments.text("--outputs"), outputs);
  return arguments.has("--print-top") ? top_values_text(outputs, arguments.integer("--print-top", 0, 1)) : "";
}

}  // namespace graph_tune::cli
