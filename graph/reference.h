// The plain evaluator of every primitive. It folds constants and is the oracle for generated kernels; a
// network never runs on it.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace graph_tune {

// The value of a primitive that gives a tensor of `type`. Throws InputError on an index out of range.
Tensor evaluate(const Op& op, std::span<const Tensor> inputs, const TensorType& type);

struct EvaluationOptions {
  int threads = 1;
  // Told about what share of the work is done, many times a second and on the calling thread. It may throw.
  std::function<void(double done)> progress;
  // Moves every float32 input and result up or down by this share of it, to show how much rounding matters.
  // Its negative moves each value the other way.
  float perturbation = 0;
};

// The graph's outputs for these inputs, both in the graph's order. Large tensors that are made and read row
// by row, such as attention's scores, are never whole in memory.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs,
                             const EvaluationOptions& options = {});

// Seeded values: standard normal reals times `scale`; integers and bools are 0 or 1.
Tensor random_tensor(const TensorType& type, uint64_t seed, float scale = 1);

// The largest difference as a share of the largest finite magnitude in `expected`. Infinite when the types
// differ, when integers differ, or when a NaN or an infinity stands in only one of the two.
double relative_error(const Tensor& actual, const Tensor& expected);

}  // namespace graph_tune
