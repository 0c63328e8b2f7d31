// A config names the nodes of a model's file, which ONNX Runtime has rewritten before a provider sees it. So
// a session with a config runs that file. This finds the file and its configs, and makes sure that the
// session still computes what the file does.
#pragma once

#include <optional>

#include "driver/running/held_model.h"
#include "provider/options.h"

namespace graph_tune::provider {

// The inputs of a session's main graph, with -1 for an open extent.
using SessionInputs = std::map<std::string, TensorType>;
SessionInputs session_inputs(Ort::ConstGraph graph);

struct ModelFile {
  HeldModel model;
  std::vector<ConfigFile> configs;
  std::vector<TensorInfo> inputs;  // with the extents that the session fixes, and else the first config's
};

// Nothing if none of the options' configs is for the model. Throws InputError, with the reason, if one is but
// cannot be used. `graph` is a partition, and `inputs` are given only if it is the whole model.
//
// The session may differ from a file that has external data, or that it was not made from. So this opens a
// second session on such a file, compares the two graphs, and ends that session before it is compiled.
std::optional<ModelFile> find_model_file(Ort::ConstGraph graph, const std::optional<SessionInputs>& inputs,
                                         const Options& options);
// For each graph that the provider is to compile. Throws if it belongs to the second session above.
void end_if_probing(Ort::ConstGraph graph);

}  // namespace graph_tune::provider
