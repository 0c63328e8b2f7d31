// What the importer and the passes need to know of integer weights.
#pragma once

#include <utility>
#include <vector>

#include "graph/ops.h"

namespace graph_tune {

// The same integers as int8 if they fit, or else as int16.
Tensor narrowest(const Tensor& integers);

// A power of two from 64 on that no element passes in magnitude, so that like layers share their keys.
int limit_of(const Tensor& integers);
int limit_of(DType dtype);
int limit_between(std::pair<int64_t, int64_t> range);

// For each output channel of a Conv's or MatMul's weights, the sum of the positive ones and of the negative
// ones.
struct ChannelSums {
  Shape shape;  // that broadcasts to the result
  std::vector<double> positive;
  std::vector<double> negative;

  // Whether a sum over data from `low` to `high` always fits an int32.
  bool fit_int32(double low, double high) const;
};
ChannelSums channel_sums(const Op& product, const Tensor& weights);

// Visits the number of each weight with that of its entry in `ChannelSums`.
template <class Visit>
void for_each_weight(const Op& product, const Shape& weights, const Visit& visit) {
  const int64_t elements = TensorType{.shape = weights}.elements();
  const int64_t inner = std::holds_alternative<op::Conv>(product) ? 1 : weights.back();
  const int64_t depth =
      std::holds_alternative<op::Conv>(product) ? elements / weights[0] : weights[weights.size() - 2];
  for (int64_t i = 0, first = 0; i < elements; first += inner) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t c = 0; c < inner; ++c) visit(i++, first + c);
    }
  }
}
Shape channel_shape(const Op& product, const Shape& weights);

}  // namespace graph_tune
