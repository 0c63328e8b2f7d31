#include "runtime/builtins.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <type_traits>

namespace graph_tune::runtime {
namespace {

template <class Arguments>
Arguments read(const int64_t* words) {
  Arguments arguments;
  std::memcpy(&arguments, words, sizeof arguments);
  return arguments;
}

// Calls `body` with a value of the type that has this number in DType.
template <class Body>
int32_t with_type(int64_t dtype, Body body) {
  if (dtype == 0) return body(float{});
  if (dtype == 1) return body(int32_t{});
  if (dtype == 2) return body(int64_t{});
  if (dtype == 3) return body(uint8_t{});
  if (dtype == 5) return body(double{});
  if (dtype == 6) return body(int8_t{});
  if (dtype == 7) return body(int16_t{});
  if (dtype == 8) return body(uint16_t{});
  return body(bool{});
}

// Integers wrap around.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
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
  const Wrapping<T> product = static_cast<Wrapping<T>>(old) * static_cast<Wrapping<T>>(update);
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
int32_t top_k(char* const* bases, const TopKArguments<>& arguments) {
  const T* data = arguments.data.in<T>(bases);
  auto* result = arguments.result.in<int64_t>(bases);
  auto* order = arguments.scratch.in<int64_t>(bases);
  const int64_t outer = arguments.axis.outer, length = arguments.axis.length, inner = arguments.axis.inner;
  const int64_t k = arguments.count;
  const bool largest = arguments.largest != 0;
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
int32_t scatter(char* const* bases, const ScatterArguments<>& arguments, const int64_t* extents) {
  const auto* indices = arguments.indices.in<int64_t>(bases);
  const T* updates = arguments.updates.in<T>(bases);
  T* result = arguments.result.in<T>(bases);
  const int64_t how = arguments.combine, tuples = arguments.tuples, width = arguments.width,
                depth = arguments.depth;
  std::memcpy(result, arguments.data.in<T>(bases), arguments.elements * sizeof(T));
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
int32_t cum_sum(char* const* bases, const CumSumArguments<>& arguments) {
  const T* data = arguments.data.in<T>(bases);
  T* result = arguments.result.in<T>(bases);
  const auto [outer, length, inner] = arguments.axis;
  const bool exclusive = arguments.exclusive != 0, reverse = arguments.reverse != 0;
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

// Boxes without an area overlap nothing.
bool overlap(const float* a, const float* b, float threshold) {
  const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (!(height > 0 && width > 0)) return false;
  const float shared = height * width;
  return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared) > threshold;
}

}  // namespace

extern "C" int32_t gt_integers(char* const* bases, const int64_t* arguments) {
  const auto typed = read<IntegersArguments<>>(arguments);
  return with_type(typed.dtype, [&]<class T>(T) {
    const int64_t* values = arguments + sizeof typed / sizeof(int64_t);
    for (int64_t i = 0; i < typed.count; ++i) typed.result.in<T>(bases)[i] = static_cast<T>(values[i]);
    return 0;
  });
}

extern "C" int32_t gt_find(char* const* bases, const int64_t* arguments) {
  const auto typed = read<FindArguments<>>(arguments);
  const auto* flags = typed.flags.in<uint8_t>(bases);
  auto* result = typed.result.in<int64_t>(bases);
  int64_t found = 0;
  for (int64_t i = 0; i < typed.count; ++i) {
    result[found + 1] = i;
    found += flags[i] != 0 ? 1 : 0;
  }
  result[0] = found;
  std::fill(result + found + 1, result + typed.count + 1, 0);
  return 0;
}

extern "C" int32_t gt_suppress(char* const* bases, const int64_t* arguments) {
  const auto typed = read<SuppressArguments<>>(arguments);
  const int64_t most = *typed.most.in<int64_t>(bases);
  const auto* thresholds = typed.thresholds.in<float>(bases);
  auto* result = typed.result.in<int64_t>(bases);
  auto* heap = typed.scratch.in<int64_t>(bases);
  int64_t* end = result + 1;
  for (int64_t line = 0; line < typed.images * typed.classes; ++line) {
    const float* corners = typed.corners.in<float>(bases) + line / typed.classes * typed.boxes * 4;
    const float* scores = typed.scores.in<float>(bases) + line * typed.boxes;
    const auto is_worse = [&](int64_t a, int64_t b) {
      return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
    };
    int64_t left = 0;
    for (int64_t box = 0; box < typed.boxes; ++box) {
      if (!is_nan(scores[box]) && !(scores[box] <= thresholds[1])) heap[left++] = box;
    }
    std::make_heap(heap, heap + left, is_worse);
    int64_t* const kept = end;
    while (left > 0 && end - kept < most) {
      std::pop_heap(heap, heap + left, is_worse);
      const int64_t box = heap[--left];
      const auto hides = [&](int64_t other) {
        return overlap(corners + 4 * box, corners + 4 * other, thresholds[0]);
      };
      if (std::none_of(kept, end, hides)) *end++ = box;
    }
    for (int64_t* box = kept; box < end; ++box) *box += line * typed.boxes;
  }
  result[0] = end - result - 1;
  std::fill(end, result + 1 + typed.images * typed.classes * typed.boxes, 0);
  return 0;
}

extern "C" int32_t gt_top_k(char* const* bases, const int64_t* arguments) {
  const auto typed = read<TopKArguments<>>(arguments);
  return with_type(typed.dtype, [&]<class T>(T) { return top_k<T>(bases, typed); });
}

extern "C" int32_t gt_scatter(char* const* bases, const int64_t* arguments) {
  const auto typed = read<ScatterArguments<>>(arguments);
  return with_type(typed.dtype, [&]<class T>(T) {
    return scatter<T>(bases, typed, arguments + sizeof typed / sizeof(int64_t));
  });
}

extern "C" int32_t gt_append(char* const* bases, const int64_t* arguments) {
  const auto own = read<AppendArguments<>>(arguments);
  const float* const past = own.past.in<float>(bases);
  float* const result = own.result.in<float>(bases);
  for (int64_t matrix = own.first; matrix < own.end; ++matrix) {
    const int64_t item = matrix / own.heads;
    const int64_t start = own.starts.in<int64_t>(bases)[item * own.starts_step];
    if (start < 0 || start > own.past_rows || start + own.fresh_rows > own.rows) return kIndexOutOfRange;
    float* const rows = result + matrix * own.rows * own.width;
    if (result != past) {
      std::copy_n(past + matrix * own.past_rows * own.width, start * own.width, rows);
      std::fill(rows + (start + own.fresh_rows) * own.width, rows + own.rows * own.width, 0.0F);
    }
    const float* from =
        own.fresh.in<float>(bases) + item * own.item_step + matrix % own.heads * own.head_step;
    for (int64_t row = start; row < start + own.fresh_rows; ++row, from += own.row_step) {
      float* const to = rows + row * own.width;
      if (own.column_step == 1) std::copy_n(from, own.width, to);
      for (int64_t x = 0; own.column_step != 1 && x < own.width; ++x) to[x] = from[x * own.column_step];
    }
  }
  return 0;
}

extern "C" int32_t gt_cum_sum(char* const* bases, const int64_t* arguments) {
  const auto typed = read<CumSumArguments<>>(arguments);
  return with_type(typed.dtype, [&]<class T>(T) { return cum_sum<T>(bases, typed); });
}

}  // namespace graph_tune::runtime
