// The references of MatMul and of the two sliding windows, Conv and Pool.
#include <Eigen/Core>
#include <limits>

#include "graph/reference/primitives.h"
#include "graph/reference/walk.h"

namespace graph_tune::reference {
namespace {

constexpr int64_t kPixelsAtOnce = 256;
constexpr int64_t kLongestSum = 1024;
constexpr int64_t kOutside = -1;

// c = a b for dense row-major a and b, and rows of c that lie `c_stride` apart. A long sum is made of short
// ones, which are added in double.
template <class T>
void gemm(int64_t m, int64_t k, int64_t n, const T* a, const T* b, T* c, int64_t c_stride) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Strided = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;
  Strided product(c, m, n, Eigen::OuterStride<>(c_stride));
  std::vector<double> totals(k > kLongestSum ? m * n : 0);
  for (int64_t first = 0; first < k; first += kLongestSum) {
    const int64_t depth = std::min(kLongestSum, k - first);
    product.noalias() =
        Eigen::Map<const Matrix, 0, Eigen::OuterStride<>>(a + first, m, depth, Eigen::OuterStride<>(k)) *
        Eigen::Map<const Matrix>(b + first * n, depth, n);
    for (int64_t row = 0; !totals.empty() && row < m; ++row) {
      for (int64_t x = 0; x < n; ++x)
        product(row, x) = static_cast<T>(totals[row * n + x] += product(row, x));
    }
  }
}

int64_t taps_of(const Window& window) {
  int64_t taps = 1;
  for (const WindowAxis& axis : window) taps *= axis.size;
  return taps;
}

// Where the taps of a window read, for a run of output pixels.
class TapTable {
 public:
  // For the pixels from `first` on, and at most `most` of them.
  TapTable(const Window& window, bool transposed, const Shape& input, const Shape& result, int64_t first,
           int64_t most)
      : input_plane(AroundAxis(input, 1).inner),
        result_plane(AroundAxis(result, 1).inner),
        taps(taps_of(window)),
        pixels(std::min(most, result_plane - first)),
        window_(window),
        transposed_(transposed),
        input_(input),
        result_(result),
        offsets_(pixels) {
    int64_t pixels_inside = result_plane;
    for (size_t axis = 0; axis < window_.size(); ++axis) {
      pixels_inside /= result_[axis + 2];
      add_axis(axis, first, pixels_inside);
    }
  }

  // Offsets into an input plane, or kOutside, for each pixel of the run.
  const int64_t* offsets(int64_t tap) const { return offsets_.data() + tap * pixels; }

  const int64_t input_plane;
  const int64_t result_plane;
  const int64_t taps;
  const int64_t pixels;

 private:
  int64_t source(size_t axis, int64_t x, int64_t tap) const {
    const WindowAxis& w = window_[axis];
    int64_t at = x * w.stride + tap * w.dilation - w.pad;
    if (transposed_) {
      const int64_t scaled = x + w.pad - tap * w.dilation;
      at = scaled % w.stride == 0 ? scaled / w.stride : kOutside;
    }
    return at >= 0 && at < input_[axis + 2] ? at : kOutside;
  }

  // Turns each tap of the axes before `axis` into a row of taps along it.
  void add_axis(size_t axis, int64_t first, int64_t pixels_inside) {
    const int64_t size = window_[axis].size;
    const int64_t outer_taps = std::ssize(offsets_) / pixels;
    std::vector<int64_t> grown(offsets_.size() * size);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const int64_t x = (first + pixel) / pixels_inside % result_[axis + 2];
      for (int64_t tap = 0; tap < size; ++tap) {
        const int64_t at = source(axis, x, tap);
        for (int64_t outer = 0; outer < outer_taps; ++outer) {
          const int64_t before = offsets_[outer * pixels + pixel];
          grown[(outer * size + tap) * pixels + pixel] =
              at == kOutside || before == kOutside ? kOutside : before * input_[axis + 2] + at;
        }
      }
    }
    offsets_ = std::move(grown);
  }

  const Window& window_;
  bool transposed_;
  const Shape& input_;
  const Shape& result_;

  std::vector<int64_t> offsets_;
};

// Visits runs of output pixels with their first pixel. Those of a large window are short, to bound the
// memory.
void for_each_run(const Window& window, bool transposed, const Shape& input, const Shape& result,
                  const Loop& loop, const std::function<void(const TapTable&, int64_t)>& visit) {
  const int64_t most = std::clamp<int64_t>((1 << 20) / taps_of(window), 1, kPixelsAtOnce);
  loop((AroundAxis(result, 1).inner + most - 1) / most, [&](int64_t run) {
    visit(TapTable(window, transposed, input, result, run * most, most), run * most);
  });
}

// One row for each tap of each channel, one column for each pixel.
template <class T>
void im2col(const TapTable& table, const T* planes, int64_t channels, T* columns) {
  for (int64_t channel = 0; channel < channels; ++channel, planes += table.input_plane) {
    for (int64_t tap = 0; tap < table.taps; ++tap, columns += table.pixels) {
      const int64_t* at = table.offsets(tap);
      for (int64_t i = 0; i < table.pixels; ++i) columns[i] = at[i] == kOutside ? 0 : planes[at[i]];
    }
  }
}

template <class T>
void depthwise(const TapTable& table, const T* plane, const T* weights, T* out) {
  double totals[kPixelsAtOnce] = {};
  for (int64_t tap = 0; tap < table.taps; ++tap) {
    const int64_t* at = table.offsets(tap);
    for (int64_t i = 0; i < table.pixels; ++i)
      totals[i] += at[i] == kOutside ? 0 : plane[at[i]] * weights[tap];
  }
  std::copy_n(totals, table.pixels, out);
}

template <class T>
void convolve_in(const op::Conv& conv, const Tensor& data, const Tensor& weights, Tensor& result,
                 const Loop& loop) {
  if (data.type().elements() == 0) return;
  const int64_t channels = data.shape()[1] / conv.groups;
  const int64_t filters = result.shape()[1] / conv.groups;
  const int64_t depth = channels * taps_of(conv.window);
  const auto visit = [&](const TapTable& table, int64_t first) {
    const auto columns = std::make_unique_for_overwrite<T[]>(depth * table.pixels);
    for (int64_t group = 0; group < data.shape()[0] * conv.groups; ++group) {  // of all images
      const T* in = data.values<T>().data() + group * channels * table.input_plane;
      const T* filter = weights.values<T>().data() + group % conv.groups * filters * depth;
      T* out = result.values<T>().data() + group * filters * table.result_plane + first;
      if (channels == 1 && filters == 1) {
        depthwise(table, in, filter, out);
      } else {
        im2col(table, in, channels, columns.get());
        gemm(filters, depth, table.pixels, filter, columns.get(), out, table.result_plane);
      }
    }
  };
  for_each_run(conv.window, conv.transposed, data.shape(), result.shape(), loop, visit);
}

template <class T>
void multiply_in(const Tensor& left, const Tensor& right, Tensor& result, const Loop& loop) {
  const auto batch_of = [](const Tensor& t) { return Shape(t.shape().begin(), t.shape().end() - 2); };
  const Shape batch = batch_of(result);
  const int64_t m = result.shape()[batch.size()];
  const int64_t k = left.shape().back();
  const int64_t n = result.shape().back();
  const Walk lefts(batch, broadcast_strides(batch_of(left)));
  const Walk rights(batch, broadcast_strides(batch_of(right)));
  const int64_t runs = (m + kPixelsAtOnce - 1) / kPixelsAtOnce;
  loop(result.type().elements() / (m * n) * runs, [&](int64_t run) {
    const int64_t matrix = run / runs;
    const int64_t first = run % runs * kPixelsAtOnce;
    gemm(std::min(kPixelsAtOnce, m - first), k, n,
         left.values<T>().data() + (lefts.at(matrix) * m + first) * k,
         right.values<T>().data() + rights.at(matrix) * k * n,
         result.values<T>().data() + (matrix * m + first) * n, n);
  });
}

int64_t divisor(const op::Pool& pool, const Shape& input, const Shape& result, int64_t pixel) {
  const bool counts_pads = !pool.counted_end_pads.empty();
  int64_t total = 1;
  for (size_t axis = pool.window.size(); axis-- > 0; pixel /= result[axis + 2]) {
    const WindowAxis& w = pool.window[axis];
    const int64_t low = counts_pads ? -w.pad : 0;
    const int64_t high = input[axis + 2] + (counts_pads ? pool.counted_end_pads[axis] : 0);
    int64_t counted = 0;
    for (int64_t tap = 0; tap < w.size; ++tap) {
      const int64_t at = pixel % result[axis + 2] * w.stride + tap * w.dilation - w.pad;
      counted += at >= low && at < high;
    }
    total *= counted;
  }
  return std::max<int64_t>(total, 1);
}

}  // namespace

void convolve(const op::Conv& conv, const Tensor& data, const Tensor& weights, Tensor& result,
              const Loop& loop) {
  (result.dtype() == DType::kFloat64 ? convolve_in<double> : convolve_in<float>)(conv, data, weights, result,
                                                                                 loop);
}

void multiply(const Tensor& left, const Tensor& right, Tensor& result, const Loop& loop) {
  (result.dtype() == DType::kFloat64 ? multiply_in<double> : multiply_in<float>)(left, right, result, loop);
}

void pool(const op::Pool& pool, const Tensor& data, Tensor& result, const Loop& loop) {
  const bool averages = pool.kind == op::Pool::Kind::kAverage;
  const int64_t planes = data.shape()[0] * data.shape()[1];
  const float* in = data.values<float>().data();
  float* out = result.values<float>().data();
  for_each_run(pool.window, false, data.shape(), result.shape(), loop,
               [&](const TapTable& table, int64_t first) {
                 std::vector<double> divisors(table.pixels, 1);
                 for (int64_t i = 0; averages && i < table.pixels; ++i) {
                   divisors[i] = static_cast<double>(divisor(pool, data.shape(), result.shape(), first + i));
                 }
                 for (int64_t plane = 0; plane < planes; ++plane) {
                   for (int64_t i = 0; i < table.pixels; ++i) {
                     double total = averages ? 0 : -std::numeric_limits<double>::infinity();
                     for (int64_t tap = 0; tap < table.taps; ++tap) {
                       const int64_t at = table.offsets(tap)[i];
                       if (at == kOutside) continue;
                       const double value = in[plane * table.input_plane + at];
                       total = averages || std::isnan(value) ? total + value : std::max(total, value);
                     }
                     out[plane * table.result_plane + first + i] = static_cast<float>(total / divisors[i]);
                   }
                 }
               });
}

}  // namespace graph_tune::reference
