// The references of the primitives that move elements: views, Concat, Gather and Resample.
#include <cstring>

#include "graph/reference/primitives.h"
#include "graph/reference/walk.h"

namespace graph_tune::reference {
namespace {

void copy_strided(const Tensor& data, int64_t offset, const std::vector<int64_t>& strides, Tensor& result) {
  with_type(data.dtype(), [&]<class T>(T) {
    const T* from = data.values<T>().data() + offset;
    const std::span<T> to = result.values<T>();
    Walk(result.shape(), strides).over(0, std::ssize(to), [=](int64_t i, int64_t at) { to[i] = from[at]; });
  });
}

template <class Index>
void take_along(int axis, const Tensor& data, const std::vector<Index>& sources, Tensor& result) {
  const AroundAxis around(data.shape(), axis);
  const size_t bytes = around.inner * size_of(data.dtype());
  std::byte* to = result.data();
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (const Index source : sources) {
      std::memcpy(to, data.data() + (outer * around.extent + source) * bytes, bytes);
      to += bytes;
    }
  }
}

void blend_along(const op::AxisTaps& taps, const Tensor& data, Tensor& result) {
  const AroundAxis around(data.shape(), taps.axis);
  const int64_t extent = result.shape()[taps.axis];
  const float* in = data.values<float>().data();
  float* out = result.values<float>().data();
  std::vector<double> totals(around.inner);
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (int64_t x = 0; x < extent; ++x, out += around.inner) {
      std::ranges::fill(totals, 0);
      for (int64_t tap = x * taps.taps; tap < (x + 1) * taps.taps; ++tap) {
        const float* from = in + (outer * around.extent + taps.sources[tap]) * around.inner;
        for (int64_t i = 0; i < around.inner; ++i) totals[i] += double{from[i]} * taps.weights[tap];
      }
      std::ranges::copy(totals, out);
    }
  }
}

}  // namespace

void transpose(const op::Transpose& transpose, const Tensor& data, Tensor& result) {
  const std::vector<int64_t> source = broadcast_strides(data.shape());
  std::vector<int64_t> strides(source.size());
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = source[transpose.permutation[axis]];
  copy_strided(data, 0, strides, result);
}

void slice(const op::Slice& slice, const Tensor& data, Tensor& result) {
  std::vector<int64_t> strides = broadcast_strides(data.shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    offset += slice.starts[axis].fixed() * strides[axis];
    strides[axis] *= result.shape()[axis] == 1 ? 0 : slice.steps[axis].fixed();
  }
  copy_strided(data, offset, strides, result);
}

void concat(const op::Concat& concat, Inputs fields, Tensor& result) {
  const AroundAxis around(result.shape(), concat.axis);
  std::byte* to = result.data();
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (const Tensor& field : fields) {
      const size_t bytes = field.type().bytes() / around.outer;
      to = std::copy_n(field.data() + outer * bytes, bytes, to);
    }
  }
}

void gather(const op::Gather& gather, const Tensor& data, const Tensor& indices, Tensor& result) {
  std::vector<int64_t> sources(indices.type().elements());
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    sources[i] = checked_index(indices, i, data.shape()[gather.axis]);
  }
  take_along(gather.axis, data, sources, result);
}

void resample(const op::Resample& resample, Inputs inputs, Tensor& result) {
  Tensor current = inputs[0];
  auto read = [&, table = inputs.begin()]<class T>(std::vector<T>& entries) mutable {
    const Shape& shape = (++table)->shape();
    Tensor by_position({table->dtype(), {shape[1], shape[0]}});
    transpose({{1, 0}}, *table, by_position);
    entries.assign(by_position.values<T>().begin(), by_position.values<T>().end());
  };
  for (op::AxisTaps taps : resample.axes) {
    if (resample.reads_tables()) read(taps.sources);
    if (resample.reads_tables() && taps.is_weighted()) read(taps.weights);
    TensorType type = current.type();
    type.shape[taps.axis] = result.shape()[taps.axis];
    Tensor next(type);
    if (taps.weights.empty()) {
      take_along(taps.axis, current, taps.sources, next);
    } else {
      blend_along(taps, current, next);
    }
    current = next;
  }
  result = current;
}

}  // namespace graph_tune::reference
