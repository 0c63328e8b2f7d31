// The primitives that every model is lowered to. A primitive's result type is stored in its node, and
// settles what the attributes leave open, such as trailing padding or a slice's length. The numbers in the
// enums are hashed into stored keys, so they never change.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "graph/expr.h"
#include "graph_tune/tensor.h"

namespace graph_tune {

// One spatial axis of a sliding window. Output x reads input x * stride + tap * dilation - pad.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  bool operator==(const WindowAxis&) const = default;
};
using Window = std::vector<WindowAxis>;  // one to three axes, outermost first

// Of a product of integers: no element of its data, or of its weights, is larger in magnitude. Both are 0 for
// real data.
struct Limits {
  int data = 0;
  int weights = 0;
  // Unless 0, the sums may be made from Winograd's tiles of this size in int16, although that rounds them.
  int tile_h = 0;
  int tile_w = 0;

  bool operator==(const Limits&) const = default;
};

namespace op {

struct Input {};

struct Constant {
  Tensor value;
};

// The data of a Conv or MatMul is float32, uint8, int8 or int16. With float32 data the weights may also be
// float16, int8 or int16, and stand for those numbers. With integers the weights are int8 or int16, the sums
// are made in int32, and the epilogue takes them as that or as float32. Neither has a zero point.

// Inputs: data [N, C, spatial...], weights [O, C / groups, window...], then the epilogue's.
// In an epilogue, input 0 is the sum and input i > 0 is the node's input i + 1, which has the result's
// rank and broadcasts along its axes of extent 1. The bias is such an input. An epilogue has no
// reductions and no positions.
// When transposed, input x adds to output x * stride + tap * dilation - pad (pad may then be negative), and
// the weights have the same shape as above.
struct Conv {
  Window window;
  int64_t groups = 1;
  bool transposed = false;
  Expr epilogue = identity_expr();
  bool exact = false;  // each sum is made of its own products, so one of whole numbers, or of zeros, is exact
  Limits limits;
};

// Inputs: [batch..., M, K] and [batch..., K, N] of one rank, then the epilogue's. Batch axes of
// extent 1 broadcast.
struct MatMul {
  Expr epilogue = identity_expr();
  Limits limits;
};

// Input: [N, C, spatial...], of float32 or, for a maximum, of integers up to 16 bits. Taps outside the input
// are left out, and a NaN inside gives NaN. An average divides by the number of taps inside the input, or,
// when `counted_end_pads` is not empty, by those inside the input extended by each axis's `pad` before and
// that axis's entry after.
struct Pool {
  enum class Kind : uint8_t { kMax = 0, kAverage = 1 };
  Kind kind = Kind::kMax;
  Window window;
  std::vector<int64_t> counted_end_pads;
};

// Evaluates `expr` at every point of the broadcast of its inputs' and its result's shapes, which all have
// one rank. Reductions run along `axes` (ascending). Where the result does not vary along them, they have
// extent 1 in it.
struct Map {
  Expr expr;
  std::vector<int> axes;
};

// The three views. They move no data unless a reader needs another layout.
struct Reshape {};
struct Transpose {
  std::vector<int> permutation;  // result axis i is input axis permutation[i]
};
// Result coordinate x reads starts[axis] + x * steps[axis]. A step may be negative, or 0 to broadcast.
struct Slice {
  std::vector<int64_t> starts;
  std::vector<int64_t> steps;
};

struct Concat {
  int axis = 0;
};

// Gives a tuple of consecutive slices.
struct Split {
  int axis = 0;
  std::vector<int64_t> sizes;
};
// Gives a tuple of its inputs, which may be tuples.
struct Tuple {};
struct Project {
  int field = 0;
};

// Inputs: data, and int32 or int64 indices whose axes replace `axis`. Negative indices count from the end;
// one out of range fails the run.
struct Gather {
  int axis = 0;
};

// Along one axis, result x is the sum over t < taps of input[sources[x * taps + t]] * weights[x * taps + t].
// Without weights there is one tap, which is copied.
struct AxisTaps {
  int axis = 0;
  int taps = 1;
  std::vector<int32_t> sources;
  std::vector<float> weights;
};
// Resizing, and padding that repeats the input. Any element type without weights, else float32.
struct Resample {
  std::vector<AxisTaps> axes;  // ascending
};

// The rest run as plain C++ on row-major tensors.

// Gives the int64 positions of the largest or smallest elements along `axis`, best first; the earlier of
// two equal elements wins.
struct TopK {
  int axis = 0;
  bool largest = true;
};
// Inputs: data, int64 indices and updates, as ONNX's ScatterND. An index out of range fails the run.
struct Scatter {
  enum class Combine : uint8_t { kReplace = 0, kAdd = 1, kMul = 2, kMin = 3, kMax = 4 };
  Combine combine = Combine::kReplace;
};
struct CumSum {
  int axis = 0;
  bool exclusive = false;
  bool reverse = false;
};

}  // namespace op

using Op = std::variant<op::Input, op::Constant, op::Conv, op::MatMul, op::Pool, op::Map, op::Reshape,
                        op::Transpose, op::Slice, op::Concat, op::Split, op::Tuple, op::Project, op::Gather,
                        op::Resample, op::TopK, op::Scatter, op::CumSum>;

// "conv", "matmul", "pool", ...
const char* name_of(const Op& op);
// The primitive's number in stored keys.
int code_of(const Op& op);
// With its attributes at their defaults; nothing for an unknown code.
std::optional<Op> op_of_code(int64_t code);
// A Map's expression, or the epilogue of a Conv or a MatMul; null for the others.
const Expr* expression_of(const Op& op);
Expr* expression_of(Op& op);
// Of a Conv or a MatMul; null for the others.
const Limits* limits_of(const Op& op);
Limits* limits_of(Op& op);
inline bool has_integer_data(const Op& op) { return limits_of(op) != nullptr && limits_of(op)->data > 0; }
inline bool may_round(const Op& op) { return limits_of(op) != nullptr && limits_of(op)->tile_h > 0; }
// Whether some tap of the convolution lies outside its data.
bool reads_padding(const op::Conv& conv, const Shape& data, const Shape& result);
bool is_view(const Op& op);
bool is_plain_cpp(const Op& op);

}  // namespace graph_tune
