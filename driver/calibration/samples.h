// The user's samples, checked and sorted into the sets that calibration and verification use.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph_tune/error.h"
#include "graph_tune/tune.h"

namespace graph_tune {

using Tensors = std::vector<Tensor>;  // a graph's inputs or outputs, in its order

// Throws InputError if the model cannot take them.
Tensors inputs_of(const Model::Impl& model, const NamedTensors& request);
// Also throws if one holds NaN or an infinity.
Tensors finite_inputs_of(const Model::Impl& model, const NamedTensors& request);

// A sample that looked sound until it ran.
struct BadSample : InputError {
  BadSample(size_t number, const std::string& why) : InputError(why), number(number) {}
  size_t number;
};

struct Samples {
  // Throws InputError on too few samples, and on alike ones. A sample that the model cannot take, or that is
  // not finite, is emptied once `refuse` has been told why; that may throw. Empty ones are left out.
  Samples(const Model& model, std::vector<NamedTensors>& given, const Warn& refuse);

  std::vector<Tensors> inputs;  // empty for one that is left out
  // The rest are numbers of samples. A third of the different ones set no scale.
  std::vector<size_t> all;
  std::vector<size_t> calibrating;
  std::vector<size_t> held_out;
  std::vector<size_t> by_size;  // all, from the fewest elements to the most
  // For each set of shapes that the model is tuned for, the samples that are nearest to it in size, the
  // nearest first. Fixed shapes count as one set.
  std::vector<std::vector<size_t>> near;
  // The held-out ones of each of those sets. It is empty if they all lie in one.
  std::vector<std::vector<size_t>> held_out_by_size;
};

}  // namespace graph_tune
