// How far two results of a network lie apart, and how far they may.
#pragma once

#include <span>
#include <vector>

#include "graph/reference.h"

namespace graph_tune {

// The elements whose bytes differ, of two tensors of one type.
int64_t count_unequal(const Tensor& actual, const Tensor& expected);

// As relative_error(), but integers count by the share of them that differ: rounding may tip an ArgMax over.
double difference(const Tensor& actual, const Tensor& expected);

bool is_all_nan(const Tensor& tensor);

// For each output, the difference() that rounding to integers or to float16 inside the graph explains. Where
// the last bit of a sum tips such a rounding over, a whole step is lost, and more tip over after it. So this
// is a few times what quantising a tenth of a step early does, and 0 for a graph without such roundings.
std::vector<double> rounding_noise(const Graph& graph, std::span<const Tensor> inputs,
                                   std::span<const Tensor> outputs, const EvaluationOptions& options);

}  // namespace graph_tune
