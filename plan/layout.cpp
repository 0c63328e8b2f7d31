#include "plan/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

constexpr int kLargestBlock = 64;

// Ranks that no convolution has are spelled with the alphabet: "abdc".
std::string axis_letters(size_t rank) {
  if (rank >= 2 && rank <= 5) return "NC" + std::string("DHW").substr(5 - rank);
  std::string letters(rank, 'a');
  std::iota(letters.begin(), letters.end(), 'a');
  return letters;
}

// `grow` gives the stride that is used in place of a dense one.
template <class Grow>
Placement lay_out(const Extents& shape, const Layout& layout, Grow grow) {
  Placement placement{.strides = Extents(shape.size()), .block = layout.block};
  Extent stride = std::max(layout.block, 1);
  for (auto axis = layout.order.rbegin(); axis != layout.order.rend(); ++axis) {
    if (layout.block > 0 && *axis == 1) {
      placement.strides[1] = 1;
      placement.block_stride = grow(*axis, stride);
      stride = placement.block_stride * ((shape[1] + layout.block - 1) / layout.block);
    } else {
      placement.strides[*axis] = grow(*axis, stride);
      stride = placement.strides[*axis] * shape[*axis];
    }
  }
  return placement;
}

Extent offset_along(const Placement& placement, size_t axis, const Extent& x) {
  if (axis != 1 || placement.block == 0) return x * placement.strides[axis];
  return x / placement.block * placement.block_stride + x % placement.block;
}

// Cuts both shapes into runs of axes with equal products. Each run of the input must be one even stride.
std::optional<Extents> reshaped_strides(const Extents& input, const Extents& strides, const Extents& result) {
  Extents reshaped(result.size());
  int from = static_cast<int>(input.size());
  Extent stride = 1;
  Extent left = 1;  // elements of the current run that no axis of the result has taken
  for (int to = static_cast<int>(result.size()) - 1; to >= 0; --to) {
    while (left % result[to] != 0) {
      if (from == 0) return std::nullopt;
      if (input[--from] == 1) continue;
      if (left == 1) stride = strides[from];
      if (strides[from] != stride * left) return std::nullopt;
      left *= input[from];
    }
    reshaped[to] = stride;
    stride *= result[to];
    left = left / result[to];
  }
  return reshaped;
}

std::optional<Placement> reshaped(Extents input, Placement placement, Extents result) {
  if (std::ranges::count(input, Extent(0)) + std::ranges::count(result, Extent(0)) > 0)
    return dense_placement(result, plain_layout(static_cast<int>(result.size())));
  // The extents of a reshape may be equal only at run time. As one list, a dense tensor fits any.
  if (placement.block == 0 && !(input.is_fixed() && result.is_fixed())) {
    if (const auto list = reshaped_strides(input, placement.strides, {input.product()});
        list && !result.empty()) {
      placement.strides = dense_placement(result, plain_layout(static_cast<int>(result.size()))).strides;
      for (Extent& stride : placement.strides) stride *= list->front();
      return placement;
    }
  }
  if (placement.block > 0) {
    if (result.size() < 2 || result[0] != input[0] || result[1] != input[1]) return std::nullopt;
    input[0] = input[1] = result[0] = result[1] = 1;
  }
  auto strides = reshaped_strides(input, placement.strides, result);
  if (!strides) return std::nullopt;
  if (placement.block > 0) std::copy_n(placement.strides.begin(), 2, strides->begin());
  placement.strides = std::move(*strides);
  return placement;
}

std::optional<Placement> transposed(const op::Transpose& transpose, const Placement& placement) {
  if (placement.block > 0 && transpose.permutation[1] != 1) return std::nullopt;
  Placement result = placement;
  for (size_t axis = 0; axis < result.strides.size(); ++axis) {
    result.strides[axis] = placement.strides[transpose.permutation[axis]];
  }
  return result;
}

std::optional<Placement> sliced(const op::Slice& slice, const Placement& placement, const Extents& shape) {
  Placement result = placement;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    result.offset += offset_along(placement, axis, slice.starts[axis]);
    if (shape[axis] != 1) result.strides[axis] *= slice.steps[axis];
  }
  if (placement.block == 0) return result;
  const Extent last = slice.starts[1] + (shape[1] - 1) * slice.steps[1];
  if (slice.starts[1] / placement.block == last / placement.block) {
    result.block = 0;  // within one block, a stride says it
    result.block_stride = 0;
  } else if (slice.steps[1] != 1 || slice.starts[1] % placement.block != 0) {
    return std::nullopt;
  }
  return result;
}

// Calls visit(index in row-major order, offset in the placement) for every element.
template <class Visit>
void for_each_element(const TensorType& type, const Placement& placement, Visit visit) {
  const Shape& shape = type.shape;
  const int64_t start = placement.offset.fixed();
  if (shape.empty()) return visit(0, start);
  const Shape strides = placement.strides.fixed();
  const auto along = [&, block = placement.block, block_stride = placement.block_stride.fixed()](size_t axis,
                                                                                                 int64_t x) {
    return axis != 1 || block == 0 ? x * strides[axis] : x / block * block_stride + x % block;
  };
  const size_t last = shape.size() - 1;
  const int64_t elements = type.elements();
  Shape at(shape.size());
  for (int64_t row = 0; row < elements; row += shape[last]) {
    int64_t offset = start;
    for (size_t axis = 0; axis < last; ++axis) offset += along(axis, at[axis]);
    for (int64_t x = 0; x < shape[last]; ++x) visit(row + x, offset + along(last, x));
    for (size_t axis = last; axis-- > 0;) {
      if (++at[axis] < shape[axis]) break;
      at[axis] = 0;
    }
  }
}

void copy_element(std::byte* to, const std::byte* from, int64_t size) {
  // A constant size makes the common case one move.
  if (size == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, size);
  }
}

}  // namespace

Layout plain_layout(int rank) {
  Layout layout{.order = std::vector<int>(rank)};
  std::iota(layout.order.begin(), layout.order.end(), 0);
  return layout;
}

Layout channels_last_layout(int rank) {
  Layout layout = plain_layout(rank);
  if (rank > 2) std::rotate(layout.order.begin() + 1, layout.order.begin() + 2, layout.order.end());
  return layout;
}

Layout blocked_layout(int rank, int block) { return {plain_layout(rank).order, block}; }

std::string to_string(const Layout& layout) {
  if (layout.order.empty()) return "scalar";
  const std::string letters = axis_letters(layout.order.size());
  std::string text;
  for (const int axis : layout.order) text += letters[axis];
  return layout.block > 0 ? fmt::format("{}{}c", text, layout.block) : text;
}

Layout parse_layout(std::string_view text) {
  if (text == "scalar") return {};
  const auto refuse = [&](std::string_view why) {
    return InputError(fmt::format("\"{}\" is no layout: {}", text, why));
  };
  const std::string_view axes = text.substr(0, text.find_first_of("0123456789"));
  const std::string letters = axis_letters(std::min<size_t>(axes.size(), 26));
  if (axes.empty() || !std::ranges::is_permutation(axes, letters)) {
    throw refuse("write an order of axes such as NCHW, NHWC or NCHW8c");
  }
  Layout layout;
  for (const char letter : axes) layout.order.push_back(static_cast<int>(letters.find(letter)));
  if (axes.size() == text.size()) return layout;

  const char* end = text.data() + text.size();
  const char* rest = std::from_chars(text.data() + axes.size(), end, layout.block).ptr;
  if (std::string_view(rest, end) != "c" || axes.size() < 2 || axes != letters) {
    throw refuse("only the channels of a plain order can be blocked, as in NCHW8c");
  }
  if (layout.block < 2 || layout.block > kLargestBlock || !std::has_single_bit<unsigned>(layout.block)) {
    throw refuse(fmt::format("a block is a power of two from 2 to {}", kLargestBlock));
  }
  return layout;
}

Placement dense_placement(const Extents& shape, const Layout& layout) {
  return lay_out(shape, layout, [](int, const Extent& stride) { return stride; });
}

Placement padded_placement(const ValueType& type, const Layout& layout) {
  constexpr int64_t kCriticalBytes = 1024;
  constexpr int64_t kLineBytes = 64;
  const auto size = static_cast<int64_t>(size_of(type.dtype));
  int padded_axis = layout.block > 0 ? 1 : -1;
  if (layout.block == 0) {
    int longer_axes = 0;
    for (auto axis = layout.order.rbegin(); axis != layout.order.rend(); ++axis) {
      if (type.shape[*axis] != 1 && ++longer_axes == 2) padded_axis = *axis;
    }
  }
  return lay_out(type.shape, layout, [&](int axis, const Extent& stride) {
    return axis == padded_axis && stride * size % kCriticalBytes == 0 ? stride + kLineBytes / size : stride;
  });
}

Extent span_of(const Extents& shape, const Placement& placement) {
  Extent last = placement.offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
    last += max(offset_along(placement, axis, shape[axis] - 1), 0);
  }
  return last + 1;
}

std::optional<Placement> view_placement(const Op& view, const Extents& input, const Placement& placement,
                                        const Extents& result) {
  if (const auto* transpose = std::get_if<op::Transpose>(&view)) return transposed(*transpose, placement);
  if (const auto* slice = std::get_if<op::Slice>(&view)) return sliced(*slice, placement, result);
  return reshaped(input, placement, result);
}

void scatter_into(const Tensor& tensor, const Placement& placement, std::byte* buffer) {
  const auto size = static_cast<int64_t>(size_of(tensor.dtype()));
  for_each_element(tensor.type(), placement, [&](int64_t index, int64_t offset) {
    copy_element(buffer + offset * size, tensor.data() + index * size, size);
  });
}

Tensor gather_from(const TensorType& type, const Placement& placement, const std::byte* buffer) {
  Tensor tensor(type);
  const auto size = static_cast<int64_t>(size_of(type.dtype));
  for_each_element(type, placement, [&](int64_t index, int64_t offset) {
    copy_element(tensor.data() + index * size, buffer + offset * size, size);
  });
  return tensor;
}

}  // namespace graph_tune
