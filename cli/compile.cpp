// graph_tune compile: a standalone library and its C header.
#include "graph_tune/compile.h"

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/console.h"

namespace graph_tune::cli {
namespace {

void compile(const Arguments& arguments) {
  CompileOptions options{.name = arguments.text("--name"), .compiler = arguments.text("--cross-compiler")};
  if (arguments.has("--build-cmd")) options.build = build_command(arguments.text("--build-cmd"));
  const NetworkOptions network = network_options(arguments);
  const Model model = Model::load(arguments.text("MODEL"), load_options(arguments, {}, network.config));

  const std::string library = arguments.text("--output");
  const std::string header = compile_library(model, library, network, options);
  print("wrote " + library + " and " + header + "\n");
}

}  // namespace

Command compile_command() {
  return {
      "compile", "Write a model as a standalone library with a C header",
      "graph_tune compile net.onnx --config net.best.json -o libnet.so\n"
      "graph_tune compile net.onnx --target aarch64-linux-gnu -o libnet.a",
      join({model_flags(),
            {{"-o,--output", "FILE", "The library: static if it ends in .a, else shared", Flag::kRequired},
             {"--name", "NAME", "Starts every symbol and names the header; default: net, for libnet.so"}},
            network_flags(),
            {{"--cross-compiler", "CMD", "The target's C++ compiler; default: c++, or TRIPLE-g++"},
             {"--build-cmd", "CMD", "Link with this, as in \"cc -shared {obj} -o {lib}\"; no shell"}}}),
      compile};
}

}  // namespace graph_tune::cli
