// What a Model holds, for the rest of driver/.
#pragma once

#include <string>

#include "frontends/onnx.h"
#include "graph/graph.h"
#include "graph_tune/model.h"

namespace graph_tune {

struct Model::Impl {
  std::string name;
  Graph graph;     // after optimise()
  Graph imported;  // before it
  std::string fingerprint;
  std::vector<std::filesystem::path> files;
};

Model model_of(const OnnxSource& source, const ImportOptions& options);

// The tensors in the order of `inputs`. Throws InputError on one that is missing, unknown or of another type.
std::vector<Tensor> in_order(const std::vector<TensorInfo>& inputs, const NamedTensors& tensors);

}  // namespace graph_tune
