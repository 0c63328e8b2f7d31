// The primitives that every model is lowered to. A primitive's result type is stored in its node, and
// settles what the attributes leave open, such as trailing padding or a slice's length. The numbers in the
// enums are hashed into stored keys, so they never change.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "graph/expr.h"
#include "graph/value_type.h"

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

  bool exact = false;  // of a MatMul, as Conv::exact

  bool operator==(const Limits&) const = default;
};

// Of a MatMul whose weights are quantised in blocks along their depth, as graph/block_weights.h stores them.
struct Blocks {
  int bits = 0;  // of a weight; 0 without blocks
  int size = 0;
  bool has_zero_points = false;
  bool rounds_data = false;  // each block of a row of the data may become int8, with a scale of its own
  bool has_halves = false;   // scales and zero points are float16

  bool operator==(const Blocks&) const = default;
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
  Blocks blocks;
};

// Each query takes the mean of the values, weighted by the softmax of its scores. Inputs, all of one rank:
// float32 queries [batch..., M, D], keys [batch..., N, D] and values [batch..., N, E], then the operands of
// `scores`. That expression is like an epilogue of the products [batch..., M, N]: they are its input 0, and
// the operands follow.
//
// With packing, the first batch axis counts items, and a packed tensor has those of all items back to back
// in one. Two int64 inputs then come last: where each item's rows end, and each row's position in its item.
// A query meets only its own item's keys, and the operands of the scores are read at their positions.
//
// With a past, there is no packing, and the two last inputs hold the first rows of the keys and of the values
// once more. A kernel may read those rows from either place.
struct Attention {
  // What a query gives whose scores are all minus infinity. The last also gives zeros in place of NaN.
  enum class Empty : uint8_t { kNan = 0, kZeros = 1, kZerosForNan = 2 };
  enum class Packing : uint8_t { kNone = 0, kKeys = 1, kQueriesAndKeys = 2 };

  Expr scores = identity_expr();
  Empty empty = Empty::kNan;
  Packing packing = Packing::kNone;
  bool rounds = false;  // the operands of both products may become bfloat16
  bool has_past = false;
};

// Extends a KV cache. Inputs: the float32 cache [items, heads, rows, width], the new rows, and as an int64
// for each item the number of rows that they follow. Later rows of the result are zeros, unless it lies in
// the cache's own memory, which it may. A number out of range fails the run.
struct Append {};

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
  Extents starts;
  Extents steps;
};
// Starts at the first element of each axis, and skips none.
inline Slice whole_slice(size_t rank) { return {Extents(rank, 0), Extents(rank, 1)}; }

struct Concat {
  int axis = 0;
  bool streams_first_field = false;  // copies it with non-temporal stores, which bypass the CPU's caches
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

  bool is_weighted() const { return taps > 1 || !weights.empty(); }
};
// Resizing, and padding that repeats the input. Any element type without weights, else float32.
// Where an axis is long or varies, all `sources` are empty, and the tables follow the data as inputs: for
// each axis the sources as [taps, extent], and then the weights if there are several taps.
struct Resample {
  std::vector<AxisTaps> axes;  // ascending

  bool reads_tables() const { return !axes.empty() && axes[0].sources.empty(); }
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

// A small tensor of int64, int32 or bool whose elements follow from the symbols, such as a shape.
struct Integers {
  Extents values;
};

// These two give a list of int64 with room for all candidates: the count of those that were chosen, their
// row-major positions, and then zeros.

// Chooses the true elements of a bool tensor.
struct Find {};

// Non-maximum suppression. Inputs: the boxes' lower and upper corners [images, boxes, 4], scores [images,
// classes, boxes], the most that a class may keep as an int64, and the thresholds of overlap and of score.
// Chooses among the scores, the best of each class first.
struct Suppress {};

// Control flow. These run for their effect, in the order of the graph. A region, from a kIf or a kWhile to
// its kEnd, may read any earlier value, but its own values leave it only through variables and symbols.
struct Control {
  enum class Kind : uint8_t {
    kRequire,  // fails the run with `message`, unless the condition holds
    kAssign,   // gives `symbols` the `values`, all at once
    kBind,     // gives `symbols` the first elements of an int64 `variable`
    kIf,
    kWhile,
    kEnd,
  };

  Kind kind = Kind::kEnd;
  Condition condition;
  std::string message;
  Extents symbols;
  Extents values;
  int variable = 0;

  bool opens_region() const { return kind == Kind::kIf || kind == Kind::kWhile; }
};

// Puts its input into a variable. It is a concat of one field, whose buffer is the variable's.
struct Store {
  enum class Mode : uint8_t {
    kNow,
    kNextTurn,  // the variable changes when the innermost region ends
    kRow,       // the variable is a stack of such tensors, of which this is number `row`
  };

  int variable = 0;
  Mode mode = Mode::kNow;
  Extent row;
};

// What a variable holds. It is a concat without fields.
struct Load {
  int variable = 0;
};

}  // namespace op

using Op = std::variant<op::Input, op::Constant, op::Conv, op::MatMul, op::Pool, op::Map, op::Reshape,
                        op::Transpose, op::Slice, op::Concat, op::Split, op::Tuple, op::Project, op::Gather,
                        op::Resample, op::TopK, op::Scatter, op::CumSum, op::Integers, op::Find, op::Suppress,
                        op::Control, op::Store, op::Load, op::Attention, op::Append>;

// "conv", "matmul", "pool", ...
const char* name_of(const Op& op);
// The primitive's number in stored keys.
int code_of(const Op& op);
// With its attributes at their defaults; nothing for an unknown code.
std::optional<Op> op_of_code(int64_t code);
// A Map's expression, an Attention's scores, or the epilogue of a Conv or a MatMul; null for the others.
const Expr* expression_of(const Op& op);
Expr* expression_of(Op& op);
// Of a Conv or a MatMul; null for the others.
const Limits* limits_of(const Op& op);
Limits* limits_of(Op& op);
inline bool has_integer_data(const Op& op) { return limits_of(op) != nullptr && limits_of(op)->data > 0; }
inline bool may_round(const Op& op) { return limits_of(op) != nullptr && limits_of(op)->tile_h > 0; }
inline bool may_use_bfloat16(const Op& op) {
  const auto* attention = std::get_if<op::Attention>(&op);
  return attention != nullptr && attention->rounds;
}
inline bool has_block_weights(const Op& op) {
  const auto* matmul = std::get_if<op::MatMul>(&op);
  return matmul != nullptr && matmul->blocks.bits > 0;
}
// Whether some tap of the convolution may lie outside its data.
bool reads_padding(const op::Conv& conv, const Extents& data, const Extents& result);
// An axis so long that a table along it is better computed by each run than kept.
constexpr int64_t kLongAxis = 1 << 16;
// Whether the primitive is evaluated ahead of time, once its inputs are constant.
bool may_fold(const Op& op, size_t inputs, const ValueType& type);
// Whether it spreads inputs of at most so many elements over a large square, as the mask of a long sequence
// is made. That is not evaluated ahead of time either, since attention can compute it as it goes.
bool makes_large_mask(const Op& op, int64_t input_elements, const ValueType& type);

bool is_view(const Op& op);
// A Concat, a Store or a Load: it has a buffer, but no kernel.
bool is_join(const Op& op);
// A Control or a Store, which is never dead.
bool has_effect(const Op& op);
bool is_plain_cpp(const Op& op);

}  // namespace graph_tune
