#include "graph/integers.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace graph_tune {
namespace {

std::pair<int64_t, int64_t> extremes_of(const Tensor& integers) {
  if (integers.type().elements() == 0) return {};
  return with_type(integers.dtype(), [&]<class T>(T) {
    // Unlike std::ranges::minmax(), this has no branch that random weights would mispredict.
    T low = integers.values<T>()[0];
    T high = low;
    for (const T value : integers.values<T>()) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
    return std::pair<int64_t, int64_t>(low, high);
  });
}

}  // namespace

Tensor narrowest(const Tensor& integers) {
  const auto [low, high] = extremes_of(integers);
  return converted(integers, low >= INT8_MIN && high <= INT8_MAX ? DType::kInt8 : DType::kInt16);
}

int limit_between(std::pair<int64_t, int64_t> range) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::max({-range.first, range.second, int64_t{64}}))));
}

int limit_of(const Tensor& integers) { return limit_between(extremes_of(integers)); }

int limit_of(DType dtype) { return limit_between(range_of(dtype)); }

Shape channel_shape(const Op& product, const Shape& weights) {
  const bool is_conv = std::holds_alternative<op::Conv>(product);
  Shape shape = is_conv ? Shape(weights.size(), 1) : weights;
  shape[is_conv ? 1 : shape.size() - 2] = is_conv ? weights[0] : 1;
  return shape;
}

bool ChannelSums::fit_int32(double low, double high) const {
  for (size_t c = 0; c < positive.size(); ++c) {
    if (std::max(positive[c] * high + negative[c] * low, -positive[c] * low - negative[c] * high) > INT32_MAX)
      return false;
  }
  return true;
}

ChannelSums channel_sums(const Op& product, const Tensor& weights) {
  ChannelSums sums{channel_shape(product, weights.shape())};
  sums.positive = sums.negative = std::vector<double>(TensorType{.shape = sums.shape}.elements());
  with_type(weights.dtype(), [&]<class T>(T) {
    const std::span<const T> values = weights.values<T>();
    for_each_weight(product, weights.shape(), [&](int64_t i, int64_t channel) {
      sums.positive[channel] += static_cast<double>(std::max<T>(values[i], 0));
      sums.negative[channel] += static_cast<double>(std::min<T>(values[i], 0));
    });
  });
  return sums;
}

}  // namespace graph_tune
