// Layouts say in which order a tensor's elements lie; placements say exactly where.
// The padded lanes of a last block, like every other gap in a placement, are never read or written.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ops.h"

namespace graph_tune {

// An order of axes, outermost first. With `block` > 0 the order is plain, and axis 1 is cut into blocks of
// that many channels (a power of two), which lie innermost.
struct Layout {
  std::vector<int> order;
  int block = 0;

  auto operator<=>(const Layout&) const = default;
};

Layout plain_layout(int rank);
Layout channels_last_layout(int rank);
Layout blocked_layout(int rank, int block);

// "NCHW", "NHWC", "NCHW8c", "NWC", "NDHWC", ... and back. Parsing throws InputError.
std::string to_string(const Layout& layout);
Layout parse_layout(std::string_view text);

// In elements, coordinate x lies at offset + sum(x[axis] * strides[axis]). With `block` > 0, axis 1 adds
// x[1] / block * block_stride + x[1] % block instead, and strides[1] is 1.
struct Placement {
  Extents strides;
  int block = 0;
  Extent block_stride;
  Extent offset;

  bool operator==(const Placement&) const = default;
};

// The placement without gaps, but for a last block's padded lanes.
Placement dense_placement(const Extents& shape, const Layout& layout);

// The placement of a buffer in the arena: dense, except that a stride of channels-last pixels, of matrix rows
// or of channel blocks that is a multiple of 1 KiB grows by a cache line, so that the rows of a register tile
// do not compete for one set of the cache.
Placement padded_placement(const ValueType& type, const Layout& layout);

// Elements from the start of the buffer to just past the tensor's last. Where the tensor turns out empty,
// that may be any small number.
Extent span_of(const Extents& shape, const Placement& placement);

// Where the result of a Reshape, Transpose or Slice lies, given where its input does; nothing when strides
// cannot say it.
std::optional<Placement> view_placement(const Op& view, const Extents& input, const Placement& placement,
                                        const Extents& result);

// Copy between a row-major tensor and a buffer that holds it in `placement`, in plain C++.
void scatter_into(const Tensor& tensor, const Placement& placement, std::byte* buffer);
Tensor gather_from(const TensorType& type, const Placement& placement, const std::byte* buffer);

}  // namespace graph_tune
