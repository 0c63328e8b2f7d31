// What a Model holds, for the rest of driver/.
#pragma once

#include <string>

#include "frontends/onnx.h"
#include "graph/graph.h"
#include "graph/precision/precision.h"
#include "graph/symbols.h"
#include "graph_tune/model.h"
#include "graph_tune/tune.h"

namespace graph_tune {

// A graph with open dimensions may serve fewer shapes than its model: it takes for granted what its samples
// show, such as that two extents which broadcast are equal. A session compiles again for other shapes. Those
// that the model refuses may be among the served.
struct ServedShapes {
  std::vector<Extents> inputs;
  std::vector<Condition> assumptions;
  // Most assumptions hold unless a dimension is 0. They are kept apart, so that other requests do not pay for
  // them.
  std::vector<Condition> assumptions_if_empty;

  bool contains(std::span<const Shape> shapes) const;
};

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
  ServedShapes served;

  // Of the open dimensions, for those shapes. Throws InputError.
  SymbolValues dimensions(const NamedShapes& given) const;
  // The input that the user has named as padding, if the model has it, or else "".
  std::string padding() const;
};

Model model_of(const OnnxSource& source, ImportOptions options);
// The model in its original precision, with the same open dimensions, for all shapes that one graph can
// serve. It is for what cannot compile again.
Model general_model(const Model& model);

Model with_precision(const Model& model, const Precision& precision);

// With the shapes of these inputs in place of the typical ones, if it has open dimensions and all are given.
Model with_shapes_of(const Model& model, const NamedTensors& inputs);
NamedShapes shapes_of(const NamedTensors& tensors);
// In the order of the graph's inputs. One that is missing is empty.
std::vector<Shape> in_order(const Graph& graph, const NamedShapes& shapes);
// Opens each dimension of the shapes that the model leaves open.
void open_as_declared(const std::vector<DeclaredTensor>& inputs, NamedShapes& shapes);

// Every computation of a single node, in the order of the graph, as --tasks numbers them.
std::vector<TuningTask> tasks_of(const Graph& graph);

size_t weights_bytes(const Graph& graph);
// The same for every target and config.
std::string weights_digest(const Graph& imported);

// The tensors in the order of `inputs`. Throws InputError on one that is missing, unknown or of another type.
// An extent of -1 is open.
std::vector<Tensor> in_order(const std::vector<TensorInfo>& inputs, const NamedTensors& tensors);

}  // namespace graph_tune
