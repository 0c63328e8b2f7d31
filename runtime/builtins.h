// The kernels that are plain C++, on dense row-major tensors. Each list of arguments is filled by the
// lowering, with its own types for pointers and integers, and read here.
#pragma once

#include <tuple>

#include "runtime/kernel.h"

namespace graph_tune::runtime {

// The elements before, along and after an axis.
template <class Integer>
struct AxisArguments {
  Integer outer;
  Integer length;
  Integer inner;

  auto fields() { return std::tie(outer, length, inner); }
};

template <class Pointer = Reference, class Integer = int64_t>
struct TopKArguments {
  Pointer data;
  Pointer result;
  Pointer scratch;  // of an int64 for each element along the axis
  Integer dtype;    // a DType's number
  AxisArguments<Integer> axis;
  Integer count;
  Integer largest;

  auto fields() { return std::tie(data, result, scratch, dtype, axis, count, largest); }
};

// The extents of the axes that a tuple indexes follow these.
template <class Pointer = Reference, class Integer = int64_t>
struct ScatterArguments {
  Pointer data;
  Pointer indices;
  Pointer updates;
  Pointer result;
  Integer dtype;
  Integer combine;   // an op::Scatter::Combine's number
  Integer elements;  // of `data`
  Integer tuples;
  Integer width;  // of one update
  Integer depth;  // of one tuple

  auto fields() {
    return std::tie(data, indices, updates, result, dtype, combine, elements, tuples, width, depth);
  }
};

template <class Pointer = Reference, class Integer = int64_t>
struct CumSumArguments {
  Pointer data;
  Pointer result;
  Integer dtype;
  AxisArguments<Integer> axis;
  Integer exclusive;
  Integer reverse;

  auto fields() { return std::tie(data, result, dtype, axis, exclusive, reverse); }
};

// The values follow these.
template <class Pointer = Reference, class Integer = int64_t>
struct IntegersArguments {
  Pointer result;
  Integer dtype;
  Integer count;

  auto fields() { return std::tie(result, dtype, count); }
};

template <class Pointer = Reference, class Integer = int64_t>
struct FindArguments {
  Pointer flags;
  Pointer result;
  Integer count;

  auto fields() { return std::tie(flags, result, count); }
};

template <class Pointer = Reference, class Integer = int64_t>
struct SuppressArguments {
  Pointer corners;
  Pointer scores;
  Pointer most;
  Pointer thresholds;
  Pointer result;
  Pointer scratch;  // of an int64 for each box
  Integer images;
  Integer classes;
  Integer boxes;

  auto fields() {
    return std::tie(corners, scores, most, thresholds, result, scratch, images, classes, boxes);
  }
};

// The new rows and their starts may have any steps. It does the matrices from `first` up to `end`.
template <class Pointer = Reference, class Integer = int64_t>
struct AppendArguments {
  Pointer past;
  Pointer fresh;
  Pointer starts;
  Pointer result;
  Integer heads;
  Integer past_rows;
  Integer fresh_rows;
  Integer rows;
  Integer width;
  Integer item_step;
  Integer head_step;
  Integer row_step;
  Integer column_step;
  Integer starts_step;
  Integer first;
  Integer end;

  auto fields() {
    return std::tie(past, fresh, starts, result, heads, past_rows, fresh_rows, rows, width, item_step,
                    head_step, row_step, column_step, starts_step, first, end);
  }
};

extern "C" {
int32_t gt_append(char* const* bases, const int64_t* arguments);
int32_t gt_integers(char* const* bases, const int64_t* arguments);
int32_t gt_find(char* const* bases, const int64_t* arguments);
int32_t gt_suppress(char* const* bases, const int64_t* arguments);
int32_t gt_top_k(char* const* bases, const int64_t* arguments);
int32_t gt_scatter(char* const* bases, const int64_t* arguments);
int32_t gt_cum_sum(char* const* bases, const int64_t* arguments);
}

}  // namespace graph_tune::runtime
