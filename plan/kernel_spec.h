// A spec is everything that shapes one kernel's machine code, as plain data. Each algorithm has its own;
// these are the parts that they share. Strides and offsets count elements.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/ops.h"
#include "plan/fields.h"
#include "plan/ranges.h"
#include "plan/step_code.h"

namespace graph_tune {

namespace emit {
class Builder;
}

// How an operand advances along one axis. A step of 0 broadcasts.
struct Stride {
  Extent step;
  int block = 0;
  Extent block_step;

  Extent at(const Extent& x) const { return block > 0 ? x / block * block_step + x % block : x * step; }
  // Whether neighbours may lie apart.
  bool has_gaps() const { return step != 0 && step != 1 && step != -1; }

  bool operator==(const Stride&) const = default;
  auto fields() { return std::tie(step, block, block_step); }
};

// One image, or one matrix, as the tiled kernels see it. Batches are told apart by pointers.
struct Access {
  DType dtype = DType::kFloat32;
  Extent row;
  Extent pixel;
  Stride channel;
  bool look_ahead = false;  // each tile prefetches what the next one along the row will touch

  auto fields() { return std::tie(dtype, row, pixel, channel, look_ahead); }
};

// The end of a tiled kernel: the epilogue and the store.
struct Finish {
  Expr epilogue;
  std::vector<Access> operands;  // the result, then the epilogue's inputs from 1 on

  auto fields() { return std::tie(epilogue, operands); }
};

// A window over the rows and columns of one image. The caller clips a third axis, and passes the number of
// planes that remain.
struct Slide {
  WindowAxis rows;
  WindowAxis columns;
  Extent input_height = 1;
  Extent input_width = 1;
  Extent width = 1;  // of the result
  bool has_planes = false;
  Extent plane_step;  // in the input, between two taps of the third axis
  // Whether the result is a single row, as that of a 1-D convolution is. A call then computes only some
  // columns.
  bool is_signal = false;

  auto fields() {
    return std::tie(rows, columns, input_height, input_width, width, has_planes, plane_step, is_signal);
  }
};

// What every kernel with a window is told. Input row r lies at row (r + ring_phase) & ring_mask, which lets a
// chain keep just a few rows.
struct SlideArguments {
  Interval rows;  // of the result
  Extent ring_mask;
  Extent ring_phase;
  Extent planes;
  Interval columns;  // of the result, if it is a signal

  auto fields() { return std::tie(rows, ring_mask, ring_phase, planes, columns); }
};

struct NestAxis {
  Extent extent = 1;
  bool reduced = false;
  std::vector<Stride> strides;  // by operand; the result is operand 0

  auto fields() { return std::tie(extent, reduced, strides); }
};

// A nest of loops, outermost first. Vectors run along one axis, `vectors` at a time. An operand that is
// contiguous along `cross_axis` instead is read in square tiles and transposed in registers.
struct Nest {
  std::vector<NestAxis> axes;
  int vector_axis = 0;
  int vectors = 1;
  int cross_axis = -1;

  auto fields() { return std::tie(axes, vector_axis, vectors, cross_axis); }
};

// Any algorithm's spec, as the code generator takes it.
struct KernelSpec {
  std::function<void(emit::Builder&)> emit;
  int parameters = 0;  // words of the arguments that stand for the spec's varying extents
  int lanes = 0;       // as Schedule has them
};

// Gathers what names a spec. An extent that varies is replaced by a parameter, so the name, and the code, are
// the same whatever expression it had.
class SpecReader {
 public:
  explicit SpecReader(std::string_view kind) : bytes_(kind) {}

  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  void read(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  template <class T>
  void read(std::vector<T>& values) {
    read(values.size());
    for (T& value : values) read(value);
  }
  template <class T>
  void read(std::optional<T>& value) {
    read(value.has_value());
    if (value) read(*value);
  }
  template <class T>
    requires requires(T value) { value.fields(); }
  void read(T& value) {
    std::apply([this](auto&... field) { (this->read(field), ...); }, value.fields());
  }
  void read(Extent& extent);
  void read(const Expr& expr);
  void read(const WindowAxis& axis);

  Kernel finish(std::function<void(emit::Builder&)> emit) &&;

 private:
  std::string bytes_;
  std::vector<Extent> parameters_;
};

// A spec has a `kKind` of its own, its fields(), and emit().
template <class Spec>
Kernel make_kernel(Spec spec) {
  SpecReader reader(Spec::kKind);
  reader.read(spec);
  return std::move(reader).finish([spec = std::move(spec)](emit::Builder& k) { spec.emit(k); });
}

}  // namespace graph_tune
