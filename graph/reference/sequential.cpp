// The references of the primitives that visit elements in order: TopK, Scatter, CumSum, Find and Suppress.
#include <cmath>
#include <cstring>
#include <numeric>

#include "graph/reference/primitives.h"
#include "graph/reference/walk.h"

namespace graph_tune::reference {
namespace {

// Floats add up in double; integers wrap.
template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
T combined(op::Scatter::Combine combine, T old, T update) {
  using enum op::Scatter::Combine;
  if (combine == kAdd) return static_cast<T>(static_cast<Wide<T>>(old) + static_cast<Wide<T>>(update));
  if (combine == kMul) return static_cast<T>(static_cast<Wide<T>>(old) * static_cast<Wide<T>>(update));
  if (combine != kMin && combine != kMax) return update;
  if (std::isnan(old)) return old;
  if (combine == kMin) return old < update ? old : update;
  return old > update ? old : update;
}

}  // namespace

void top_k(const op::TopK& top_k, const Tensor& data, Tensor& result) {
  const AroundAxis around(data.shape(), top_k.axis);
  const int64_t k = result.shape()[top_k.axis];
  std::vector<long double> keys(around.extent);  // holds every float and every int64 exactly
  std::vector<int64_t> order(around.extent);
  // A NaN counts as larger than every number, which keeps the order strict.
  const auto less = [&](int64_t a, int64_t b) {
    return keys[a] < keys[b] || (!std::isnan(keys[a]) && std::isnan(keys[b]));
  };
  for (int64_t line = 0; line < around.outer * around.inner; ++line) {
    const int64_t outer = line / around.inner;
    const int64_t inner = line % around.inner;
    with_type(data.dtype(), [&]<class T>(T) {
      const T* from = data.values<T>().data() + outer * around.extent * around.inner + inner;
      for (int64_t x = 0; x < around.extent; ++x) keys[x] = from[x * around.inner];
    });
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int64_t a, int64_t b) { return top_k.largest ? less(b, a) : less(a, b); });
    int64_t* to = result.values<int64_t>().data() + outer * k * around.inner + inner;
    for (int64_t x = 0; x < k; ++x) to[x * around.inner] = order[x];
  }
}

void scatter(const op::Scatter& scatter, Inputs inputs, Tensor& result) {
  const Tensor& indices = inputs[1];
  const Shape& shape = result.shape();
  const int64_t depth = indices.shape().back();
  const int64_t block = TensorType{.shape = {shape.begin() + depth, shape.end()}}.elements();
  std::memcpy(result.data(), inputs[0].data(), result.type().bytes());
  for (int64_t update = 0; update < inputs[2].type().elements() / block; ++update) {
    int64_t at = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      at = at * shape[axis] + checked_index(indices, update * depth + axis, shape[axis]);
    }
    with_type(result.dtype(), [&]<class T>(T) {
      T* to = result.values<T>().data() + at * block;
      const T* from = inputs[2].values<T>().data() + update * block;
      for (int64_t i = 0; i < block; ++i) to[i] = combined(scatter.combine, to[i], from[i]);
    });
  }
}

void cum_sum(const op::CumSum& cum_sum, const Tensor& data, Tensor& result) {
  const AroundAxis around(data.shape(), cum_sum.axis);
  with_type(data.dtype(), [&]<class T>(T) {
    const T* in = data.values<T>().data();
    T* out = result.values<T>().data();
    for (int64_t line = 0; line < around.outer * around.inner; ++line) {
      Wide<T> total = 0;
      for (int64_t step = 0; step < around.extent; ++step) {
        const int64_t x = cum_sum.reverse ? around.extent - 1 - step : step;
        const int64_t at = (line / around.inner * around.extent + x) * around.inner + line % around.inner;
        const Wide<T> before = total;
        total += static_cast<Wide<T>>(in[at]);
        out[at] = static_cast<T>(cum_sum.exclusive ? before : total);
      }
    }
  });
}

void find(const Tensor& flags, Tensor& result) {
  const std::span<int64_t> list = result.values<int64_t>();
  for (int64_t i = 0; i < flags.type().elements(); ++i) {
    if (flags.values<uint8_t>()[i] != 0) list[++list[0]] = i;
  }
}

void suppress(Inputs inputs, Tensor& result) {
  const Shape& shape = inputs[1].shape();
  const std::span<const float> scores = inputs[1].values<float>();
  const std::span<const float> thresholds = inputs[3].values<float>();
  const auto overlap = [&](int64_t a, int64_t b) {
    const auto corners = [&](int64_t i) {
      return inputs[0].values<float>().subspan((i / shape[2] / shape[1] * shape[2] + i % shape[2]) * 4, 4);
    };
    float shared = 1;
    std::array<float, 2> areas = {1, 1};
    for (const int axis : {0, 1}) {
      const float side =
          std::min(corners(a)[axis + 2], corners(b)[axis + 2]) - std::max(corners(a)[axis], corners(b)[axis]);
      shared *= std::max(side, 0.0F);
      areas[0] *= corners(a)[axis + 2] - corners(a)[axis];
      areas[1] *= corners(b)[axis + 2] - corners(b)[axis];
    }
    return shared > 0 && shared / (areas[0] + areas[1] - shared) > thresholds[0];
  };
  const std::span<int64_t> list = result.values<int64_t>();
  for (int64_t first = 0; first < std::ssize(scores); first += shape[2]) {
    std::vector<int64_t> order(shape[2]);
    std::iota(order.begin(), order.end(), first);
    std::erase_if(order, [&](int64_t i) { return std::isnan(scores[i]) || scores[i] <= thresholds[1]; });
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
    std::vector<int64_t> kept;
    for (const int64_t i : order) {
      if (std::ssize(kept) >= inputs[2].values<int64_t>()[0]) break;
      if (std::ranges::none_of(kept, [&](int64_t other) { return overlap(i, other); })) kept.push_back(i);
    }
    for (const int64_t i : kept) list[++list[0]] = i;
  }
}

}  // namespace graph_tune::reference
