#include "runtime/builtins.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <type_traits>

namespace graph_tune::runtime {
namespace {

template <class T>
T* pointer(char* const* bases, const int64_t* arguments, int64_t index) {
  return reinterpret_cast<T*>(bases[arguments[2 * index]] + arguments[2 * index + 1]);
}

// Calls `body` with a value of the type that has this number in DType.
template <class Body>
int32_t with_type(int64_t dtype, Body body) {
  if (dtype == 0) return body(float{});
  if (dtype == 1) return body(int32_t{});
  if (dtype == 2) return body(int64_t{});
  if (dtype == 3) return body(uint8_t{});
  if (dtype == 5) return body(double{});
  return body(bool{});
}

// Integers wrap around.
template <class T>
using Arithmetic = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T add(T a, T b) {
  return static_cast<T>(static_cast<Arithmetic<T>>(a) + static_cast<Arithmetic<T>>(b));
}

template <class T>
bool is_nan(T value) {
  return __builtin_isnan(static_cast<double>(value));
}

// A NaN is above every number, as in NumPy's sort.
template <class T>
bool is_above(T a, T b) {
  return a > b || (is_nan(a) && !is_nan(b));
}

template <class T>
T combine(int64_t how, T old, T update) {
  const Arithmetic<T> product = static_cast<Arithmetic<T>>(old) * static_cast<Arithmetic<T>>(update);
  switch (how) {
    case 0:
      return update;
    case 1:
      return add(old, update);
    case 2:
      return static_cast<T>(product);
    case 3:
      return update < old || is_nan(update) ? update : old;
    default:
      return is_above(update, old) ? update : old;
  }
}

template <class T>
int32_t top_k(const T* data, int64_t* result, int64_t* order, const int64_t* integers) {
  const int64_t outer = integers[1], length = integers[2], inner = integers[3], k = integers[4];
  const bool largest = integers[5] != 0;
  for (int64_t o = 0; o < outer; ++o) {
    for (int64_t i = 0; i < inner; ++i) {
      const T* line = data + o * length * inner + i;
      std::iota(order, order + length, int64_t{0});
      std::partial_sort(order, order + k, order + length, [&](int64_t a, int64_t b) {
        if (is_above(line[a * inner], line[b * inner])) return largest;
        if (is_above(line[b * inner], line[a * inner])) return !largest;
        return a < b;
      });
      for (int64_t x = 0; x < k; ++x) result[(o * k + x) * inner + i] = order[x];
    }
  }
  return 0;
}

template <class T>
int32_t scatter(const T* data, const int64_t* indices, const T* updates, T* result, const int64_t* integers) {
  const int64_t how = integers[1], tuples = integers[3], width = integers[4], depth = integers[5];
  const int64_t* extents = integers + 6;
  std::memcpy(result, data, integers[2] * sizeof(T));
  for (int64_t tuple = 0; tuple < tuples; ++tuple) {
    int64_t row = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      const int64_t index = indices[tuple * depth + axis];
      if (index < -extents[axis] || index >= extents[axis]) return kIndexOutOfRange;
      row = row * extents[axis] + (index < 0 ? index + extents[axis] : index);
    }
    T* target = result + row * width;
    for (int64_t x = 0; x < width; ++x) target[x] = combine(how, target[x], updates[tuple * width + x]);
  }
  return 0;
}

template <class T>
int32_t cum_sum(const T* data, T* result, const int64_t* integers) {
  const int64_t outer = integers[1], length = integers[2], inner = integers[3];
  const bool exclusive = integers[4] != 0, reverse = integers[5] != 0;
  for (int64_t o = 0; o < outer; ++o) {
    for (int64_t i = 0; i < inner; ++i) {
      // A long sum of floats would drift.
      using Sum = std::conditional_t<std::is_integral_v<T>, T, double>;
      Sum sum{};
      for (int64_t x = 0; x < length; ++x) {
        const int64_t at = (o * length + (reverse ? length - 1 - x : x)) * inner + i;
        const Sum before = sum;
        sum = add<Sum>(sum, data[at]);
        result[at] = static_cast<T>(exclusive ? before : sum);
      }
    }
  }
  return 0;
}

}  // namespace

extern "C" int32_t gt_top_k(char* const* bases, const int64_t* arguments) {
  const int64_t* integers = arguments + 6;
  return with_type(integers[0], [&]<class T>(T) {
    return top_k(pointer<T>(bases, arguments, 0), pointer<int64_t>(bases, arguments, 1),
                 pointer<int64_t>(bases, arguments, 2), integers);
  });
}

extern "C" int32_t gt_scatter(char* const* bases, const int64_t* arguments) {
  const int64_t* integers = arguments + 8;
  return with_type(integers[0], [&]<class T>(T) {
    return scatter(pointer<T>(bases, arguments, 0), pointer<int64_t>(bases, arguments, 1),
                   pointer<T>(bases, arguments, 2), pointer<T>(bases, arguments, 3), integers);
  });
}

extern "C" int32_t gt_cum_sum(char* const* bases, const int64_t* arguments) {
  const int64_t* integers = arguments + 4;
  return with_type(integers[0], [&]<class T>(T) {
    return cum_sum(pointer<T>(bases, arguments, 0), pointer<T>(bases, arguments, 1), integers);
  });
}

}  // namespace graph_tune::runtime
