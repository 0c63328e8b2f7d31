#include "graph/op_words.h"

#include <bit>
#include <utility>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

template <class T, class U>
concept Is = std::same_as<std::remove_const_t<T>, U>;

// A flag shares a word with a small value, so the words of a primitive without it are as they always were.
constexpr int64_t kFlag = 1 << 8;

// Hands the fields of `x` to `io`, which reads or writes them. Stored keys hash the words, so what a
// primitive gives must not change.
template <class Io, class T>
void fields(Io& io, T& x) {
  const auto all = [&io](auto&... values) { (io(values), ...); };
  if constexpr (Is<T, Term>) {
    io.flagged(x.fn, x.exact);
    all(x.dtype, x.args[0], x.args[1], x.args[2], x.integer);
    io.real(x.real, x.dtype, is_parameter(x));
  }
  if constexpr (Is<T, Expr>) all(x.terms);
  if constexpr (Is<T, WindowAxis>) all(x.size, x.stride, x.dilation, x.pad);
  if constexpr (Is<T, op::Conv>) {
    all(x.window, x.groups);
    io.flagged(x.transposed, x.exact);
    all(x.epilogue);
    io.last(x.limits);
  }
  if constexpr (Is<T, op::MatMul>) {
    all(x.epilogue);
    io.last(x.limits, x.blocks);
  }
  if constexpr (Is<T, Blocks>) {
    all(x.bits, x.size, x.has_zero_points);
    io.flagged(x.rounds_data, x.has_halves);
  }
  if constexpr (Is<T, op::Attention>) {
    all(x.scores, x.empty, x.packing);
    io.flagged(x.rounds, x.has_past);
  }
  if constexpr (Is<T, Limits>) {
    all(x.data, x.weights, x.tile_h);
    io.flagged(x.tile_w, x.exact);
  }
  if constexpr (Is<T, op::Pool>) all(x.kind, x.window, x.counted_end_pads);
  if constexpr (Is<T, op::Map>) all(x.expr, x.axes);
  if constexpr (Is<T, op::Transpose>) all(x.permutation);
  if constexpr (Is<T, op::Slice>) all(x.starts, x.steps);
  if constexpr (Is<T, op::Concat>) io.flagged(x.axis, x.streams_first_field);
  if constexpr (Is<T, op::Gather>) all(x.axis);
  if constexpr (Is<T, op::Split>) all(x.axis, x.sizes);
  if constexpr (Is<T, op::Project>) all(x.field);
  if constexpr (Is<T, op::AxisTaps>) all(x.axis, x.taps, x.sources, x.weights);
  if constexpr (Is<T, op::Resample>) all(x.axes);
  if constexpr (Is<T, op::TopK>) all(x.axis, x.largest);
  if constexpr (Is<T, op::Scatter>) all(x.combine);
  if constexpr (Is<T, op::Integers>) all(x.values);
  if constexpr (Is<T, op::CumSum>) all(x.axis, x.exclusive, x.reverse);
}

struct Writer {
  bool hides_parameters = false;
  std::vector<int64_t> words;

  void operator()(float value) { words.push_back(std::bit_cast<uint32_t>(value)); }
  void operator()(const Extent& extent) { words.push_back(static_cast<int64_t>(extent.fingerprint())); }
  void operator()(const Extents& extents) { (*this)(static_cast<const std::vector<Extent>&>(extents)); }
  // Left out where they are empty.
  void last(const Limits& limits, const Blocks& blocks = {}) {
    if (limits != Limits() || blocks != Blocks()) (*this)(limits);
    if (blocks != Blocks()) (*this)(blocks);
  }
  void real(double value, DType dtype, bool is_parameter) {
    if (is_parameter && hides_parameters) return;
    if (dtype != DType::kFloat64) return (*this)(static_cast<float>(value));
    words.push_back(std::bit_cast<int64_t>(value));
  }
  void flagged(auto value, bool flag) { words.push_back(static_cast<int64_t>(value) + (flag ? kFlag : 0)); }

  template <class T>
  void operator()(const std::vector<T>& values) {
    words.push_back(std::ssize(values));
    for (const T& value : values) (*this)(value);
  }

  template <class T>
  void operator()(const T& value) {
    if constexpr (std::is_class_v<T>) {
      fields(*this, value);
    } else {
      words.push_back(static_cast<int64_t>(value));
    }
  }
};

[[noreturn]] void refuse() { throw InputError("a primitive's attributes are damaged"); }

struct Reader {
  std::span<const int64_t> words;

  int64_t next() {
    if (words.empty()) refuse();
    return std::exchange(words, words.subspan(1)).front();
  }

  void operator()(float& value) { value = std::bit_cast<float>(static_cast<uint32_t>(next())); }
  void operator()(Extent& extent) { extent = next(); }
  void operator()(Extents& extents) { (*this)(static_cast<std::vector<Extent>&>(extents)); }
  void last(auto&... optional) { ((words.empty() ? void() : (*this)(optional)), ...); }
  void real(double& value, DType dtype, bool /*is_parameter*/) {
    value = dtype == DType::kFloat64 ? std::bit_cast<double>(next())
                                     : std::bit_cast<float>(static_cast<uint32_t>(next()));
  }
  template <class T>
  void flagged(T& value, bool& flag) {
    const int64_t word = next();
    value = static_cast<T>(word % kFlag);
    flag = word >= kFlag;
  }

  template <class T>
  void operator()(std::vector<T>& values) {
    const int64_t count = next();
    if (count < 0 || count > std::ssize(words)) refuse();
    values.resize(count);
    for (T& value : values) (*this)(value);
  }

  template <class T>
  void operator()(T& value) {
    if constexpr (std::is_class_v<T>) {
      fields(*this, value);
    } else {
      value = static_cast<T>(next());
    }
  }
};

}  // namespace

std::vector<int64_t> to_words(const Op& op, bool hides_parameters) {
  Writer writer{hides_parameters};
  writer.words.reserve(64);
  writer(code_of(op));
  std::visit(writer, op);
  return std::move(writer.words);
}

Op op_from_words(std::span<const int64_t> words) {
  Reader reader{words};
  std::optional<Op> op = op_of_code(reader.next());
  if (op) std::visit(reader, *op);
  if (!op || !reader.words.empty()) refuse();
  return *std::move(op);
}

}  // namespace graph_tune
