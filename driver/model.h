// What a Model holds, for the rest of driver/.
#pragma once

#include <string>

#include "frontends/onnx.h"
#include "graph/graph.h"
#include "graph/precision/precision.h"
#include "graph/symbols.h"
#include "graph_tune/model.h"

namespace graph_tune {

struct Model::Impl {
  std::string name;
  Graph graph;     // after optimise()
  Graph imported;  // before it
  std::string fingerprint;
  std::vector<std::filesystem::path> files;
  bool is_narrowed = false;          // `graph` then computes only nearly what `imported` does
  std::optional<OnnxSource> source;  // for a config that keeps other dimensions open
  OpenShapes open;                   // no samples where all inputs are fixed
  NamedShapes shapes;                // that Model::inputs() gives, where some are open
  std::vector<double> shares;  // of a program's requests, that each of those samples stands for; or none

  // Of the open dimensions, for those shapes. Throws InputError.
  SymbolValues dimensions(const NamedShapes& given) const;
};

Model model_of(const OnnxSource& source, const ImportOptions& options);

Model with_precision(const Model& model, const Precision& precision);

// With the shapes of these inputs in place of the typical ones, if it has open dimensions and all are given.
Model with_shapes_of(const Model& model, const NamedTensors& inputs);
NamedShapes shapes_of(const NamedTensors& tensors);

// The same for every target and config.
std::string weights_digest(const Graph& imported);

// The tensors in the order of `inputs`. Throws InputError on one that is missing, unknown or of another type.
// An extent of -1 is open.
std::vector<Tensor> in_order(const std::vector<TensorInfo>& inputs, const NamedTensors& tensors);

}  // namespace graph_tune
