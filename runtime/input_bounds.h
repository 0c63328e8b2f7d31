// Whether an input is like the samples that a network's fixed scales were found on. Sessions and compiled
// libraries run any other request in float32.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>

namespace graph_tune::runtime {

// An input's variation is the mean magnitude of the difference between neighbouring elements.
struct InputBounds {
  int axis = -1;  // along which the bounds have an entry for each index; without it they have one
  std::span<const float> least;
  std::span<const float> most;
  double least_variation = 0;
  double most_variation = 0;
};

// A dense tensor whose elements convert to float.
template <class T>
struct InputValues {
  const T* data;
  std::span<const int64_t> shape;

  // Of the axes from this one on.
  int64_t elements(int first = 0) const {
    return std::reduce(shape.begin() + first, shape.end(), int64_t{1}, std::multiplies());
  }

  // Visits each run of values that have one index along the axis, with that index. Without an axis, all are
  // one run.
  template <class Visit>
  void for_each_run(int axis, const Visit& visit) const {
    const int64_t run = elements(axis + 1);
    for (int64_t first = 0, end = elements(), index = 0; first < end; first += run) {
      visit(std::span(data + first, run), index);
      if (axis >= 0 && ++index == shape[axis]) index = 0;
    }
  }

  // Along the last long axis, for each item of a batch of large ones, or else for the whole. There is none
  // without such an axis.
  template <class Visit>
  void for_each_variation(const Visit& visit) const {
    constexpr int64_t kLeastLength = 16;  // of an axis along which elements are neighbours, and not channels
    constexpr int64_t kMostPairs = 2048;
    int axis = static_cast<int>(shape.size()) - 1;
    while (axis >= 0 && shape[axis] < kLeastLength) --axis;
    if (axis < 0) return;
    const int64_t size = elements(axis > 0 && elements(1) >= kMostPairs ? 1 : 0);
    const int64_t step = elements(axis + 1);
    const int64_t pairs = std::min(size - step, kMostPairs);
    for (const T* item = data; item < data + elements(); item += size) {
      double sum = 0;
      for (int64_t pair = 0; pair < pairs; ++pair) {
        // An even spacing could meet the same column in every row.
        const int64_t i =
            pair * (size - step) / pairs + pair * 40503 % 65536 * ((size - step) / pairs) / 65536;
        sum += std::abs(static_cast<double>(item[i + step]) - static_cast<double>(item[i]));
      }
      visit(sum / static_cast<double>(pairs));
    }
  }

  bool has_valid_shape() const {
    int64_t bytes = sizeof(T);
    return std::ranges::none_of(
        shape, [&](int64_t extent) { return extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes); });
  }

  // With NaN or infinity it never is.
  bool is_within(const InputBounds& bounds) const {
    // Of the root mean square, that may lie outside the bounds. Any large request has a few such values.
    constexpr float kMostExcess = 0.01F;
    if (!has_valid_shape() || bounds.axis >= std::ssize(shape) ||
        (bounds.axis >= 0 && shape[bounds.axis] != std::ssize(bounds.least)))
      return false;
    // Sums of squares: of how far values lie outside their bounds, and from the middle of those.
    float outside = 0;
    float all = 0;
    for_each_run(bounds.axis, [&](std::span<const T> values, int64_t index) {
      const auto add = [least = bounds.least[index], most = bounds.most[index]](auto value, auto& far,
                                                                                auto& any) {
        const auto raised = value > least ? value : least;
        const auto excess = value - (raised < most ? raised : most);
        const auto distance = value - (least / 2 + most / 2);
        far += excess * excess;
        any += distance * distance;
      };
      using Floats [[gnu::vector_size(16)]] = float;
      Floats far{};
      Floats any{};
      for (; values.size() >= 4; values = values.subspan(4)) {
        const auto at = [&](int i) { return static_cast<float>(values[i]); };
        add(Floats{at(0), at(1), at(2), at(3)}, far, any);
      }
      outside += far[0] + far[1] + far[2] + far[3];
      all += any[0] + any[1] + any[2] + any[3];
      for (const T value : values) add(static_cast<float>(value), outside, all);
    });
    bool is_usual = std::isfinite(outside) && outside <= kMostExcess * kMostExcess * all;
    for_each_variation(
        [&](double own) { is_usual &= own >= bounds.least_variation && own <= bounds.most_variation; });
    return is_usual;
  }
};

}  // namespace graph_tune::runtime
