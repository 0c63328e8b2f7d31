// Follows the C++ manual of version 0.1: from_cpp MODEL prints the names of the outputs, once for each way to
// run it.
#include <graph_tune/compile.h>
#include <graph_tune/dynamic_network.h>
#include <graph_tune/error.h>
#include <graph_tune/explain.h>
#include <graph_tune/inspect.h>
#include <graph_tune/network.h>
#include <graph_tune/tune.h>

#include <cstdio>

namespace gt = graph_tune;

namespace {

void print(const gt::NamedTensors& outputs) {
  for (const auto& [name, tensor] : outputs) std::puts(name.c_str());
}

void run(const char* path) {
  const gt::Model model = gt::Model::load(path);
  gt::Records records = gt::Records::open("kernel.log");
  const gt::TuneResult tuned = gt::tune(model, records, {.budget_s = 0});
  const gt::ConfigFile config{.text = tuned.config};
  if (!gt::inspect(path).loadable() || gt::explain(model, config, records).steps.empty()) return;

  gt::save_npz("in.npz", gt::fill_inputs(model.inputs()));
  print(gt::Network(model, {.config = config}).run(gt::load_npz("in.npz")));
  print(gt::DynamicNetwork::load(path, {.configs = {config}, .threads = 1}).run(gt::load_npz("in.npz")));
  gt::compile_library(model, "libnet.so", {.config = config});
  print(gt::open_library("libnet.so").run(gt::load_npz("in.npz")));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc == 2) run(argv[1]);
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}
