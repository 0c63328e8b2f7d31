// The user's samples, and how far a network's outputs on them lie from float32's.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph_tune/tune.h"

namespace graph_tune {

using Tensors = std::vector<Tensor>;  // a graph's inputs or outputs, in its order

struct Samples {
  // Throws InputError on too few samples, on alike ones, and on one that the model cannot take or that is not
  // finite.
  Samples(const Model& model, const std::vector<NamedTensors>& given);

  std::vector<Tensors> inputs;
  // Numbers of samples. A third of the different ones set no scale.
  std::vector<size_t> all;
  std::vector<size_t> calibrating;
  std::vector<size_t> held_out;
  std::string digest;
};

// A field is an output or, of one that ends in a concat, what one of the joined tensors gave.
class OutputFields {
 public:
  explicit OutputFields(const Graph& graph);

  // For each field, the variance of these samples' outputs.
  std::vector<double> variances(std::span<const Tensors> outputs, std::span<const size_t> samples) const;
  // For each field, the mean square of the difference, as a share of its variance.
  std::vector<double> squared_errors(const Tensors& outputs, const Tensors& expected,
                                     std::span<const double> variances) const;
  // Of the worst field over these samples, as TuneOptions::max_error means it.
  double error(std::span<const Tensors> outputs, std::span<const Tensors> expected,
               std::span<const size_t> samples) const;

 private:
  Tensor label(const Graph& graph, NodeId id, int depth);

  Tensors labels_;  // each element's field, as int32
  std::vector<double> sizes_;
};

}  // namespace graph_tune
