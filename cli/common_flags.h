// The flags that several commands share, each group beside the function that reads it.
#pragma once

#include "cli/command.h"
#include "graph_tune/machine.h"
#include "graph_tune/model.h"
#include "graph_tune/network.h"

namespace graph_tune::cli {

// MODEL, --input-shapes, --dim, --padding.
Flags model_flags();
// Open dimensions are fixed by the flags, else by the given inputs, else by the config.
LoadOptions load_options(const Arguments& arguments, const NamedTensors& inputs = {},
                         const ConfigFile& config = {});

// --threads, --mcpu, --target.
Flags machine_flags();
Machine machine_from(const Arguments& arguments);

// --config, --no-winograd, and the machine's.
Flags network_flags();
NetworkOptions network_options(const Arguments& arguments);

// The model's files, and those that the flags with these names give.
std::vector<std::string> files_of(const Model& model, const Arguments& arguments,
                                  std::initializer_list<const char*> flags);

// The tensors in a file that --inputs names, if that was given.
NamedTensors given_inputs(const Arguments& arguments, const std::string& path);

}  // namespace graph_tune::cli
