// The reference of a Map: each term in turn, over a chunk of whole rows along the reduced axes.
#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>

#include "graph/reference/primitives.h"
#include "graph/reference/walk.h"

namespace graph_tune::reference {
namespace {

constexpr int64_t kChunk = 2048;

constexpr int64_t kChunksAtOnce = 64;

// The values of one term. Every real type is held as double, and every other as int64.
struct Column {
  std::vector<double> reals;
  std::vector<int64_t> integers;

  template <class T>
  auto* holding() {
    if constexpr (std::is_floating_point_v<T>) {
      return reals.data();
    } else {
      return integers.data();
    }
  }
};

int64_t wrapped(int64_t value, DType dtype) {
  if (dtype == DType::kBool) return value != 0;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number
  with_type(dtype, [&]<class T>(T) { value = static_cast<int64_t>(static_cast<T>(value)); });
  return value;
}

int64_t saturated(double value, DType dtype) {
  if (dtype == DType::kBool) return value != 0;
  if (std::isnan(value)) return 0;
  const auto [low, high] = range_of(dtype);
  if (value <= static_cast<double>(low)) return low;
  return value >= static_cast<double>(high) ? high : static_cast<int64_t>(value);
}

// Unsigned arithmetic wraps where signed arithmetic would be undefined.
int64_t integer_function(const Term& term, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (term.fn) {
    case Fn::kCast:
      return a;
    case Fn::kNeg:
      return static_cast<int64_t>(-x);
    case Fn::kAbs:
      return a < 0 ? static_cast<int64_t>(-x) : a;
    case Fn::kNot:
      return term.dtype == DType::kBool ? a == 0 : ~a;
    case Fn::kSum:
    case Fn::kAdd:
      return static_cast<int64_t>(x + y);
    case Fn::kSub:
      return static_cast<int64_t>(x - y);
    case Fn::kProduct:
    case Fn::kMul:
      return static_cast<int64_t>(x * y);
    case Fn::kDiv:
      return b == 0 || b == -1 ? static_cast<int64_t>(x * y) : a / b;
    case Fn::kRem:
      return b == 0 || b == -1 ? 0 : a % b;
    case Fn::kSmallest:
    case Fn::kMin:
      return std::min(a, b);
    case Fn::kLargest:
    case Fn::kMax:
      return std::max(a, b);
    case Fn::kAnd:
      return a & b;
    case Fn::kOr:
      return a | b;
    case Fn::kXor:
      return a ^ b;
    case Fn::kEqual:
      return a == b;
    case Fn::kLess:
      return a < b;
    case Fn::kLessEqual:
      return a <= b;
    default:
      throw std::logic_error("a function of floats was applied to integers");
  }
}

// A function of one or two reals. Those of one ignore `b`.
void real_function(const Term& term, const double* a, const double* b, int64_t count, Column& column) {
  const auto reals = [&, out = column.reals.data()](auto f) {
    for (int64_t i = 0; i < count; ++i) out[i] = f(a[i], b[i]);
  };
  const auto integers = [&, out = column.integers.data()](auto f) {
    for (int64_t i = 0; i < count; ++i) out[i] = f(a[i], b[i]);
  };
  switch (term.fn) {
    case Fn::kCast:
      if (is_real(term.dtype)) return reals([](double x, double) { return x; });
      return integers([&](double x, double) { return saturated(x, term.dtype); });
    case Fn::kNeg:
      return reals([](double x, double) { return -x; });
    case Fn::kAbs:
      return reals([](double x, double) { return std::abs(x); });
    case Fn::kFloor:
      return reals([](double x, double) { return std::floor(x); });
    case Fn::kCeil:
      return reals([](double x, double) { return std::ceil(x); });
    case Fn::kRound:
      return reals([](double x, double) { return std::nearbyint(x); });
    case Fn::kSqrt:
      return reals([](double x, double) { return std::sqrt(x); });
    case Fn::kExp:
      return reals([](double x, double) { return std::exp(x); });
    case Fn::kLog:
      return reals([](double x, double) { return std::log(x); });
    case Fn::kSin:
      return reals([](double x, double) { return std::sin(x); });
    case Fn::kCos:
      return reals([](double x, double) { return std::cos(x); });
    case Fn::kTanh:
      return reals([](double x, double) { return std::tanh(x); });
    case Fn::kErf:
      return reals([](double x, double) { return std::erf(x); });
    case Fn::kSigmoid:
      return reals([](double x, double) { return 1 / (1 + std::exp(-x)); });
    case Fn::kLog1p:
      return reals([](double x, double) { return std::log1p(x); });
    case Fn::kExpm1:
      return reals([](double x, double) { return std::expm1(x); });
    case Fn::kGelu:
      return reals(
          [](double x, double) { return std::max(x, -1e3) * std::erfc(-x / std::numbers::sqrt2) / 2; });
    case Fn::kGate:
      return reals([](double x, double y) { return x / (1 + std::exp(-y)); });
    case Fn::kAdd:
      return reals([](double x, double y) { return x + y; });
    case Fn::kSub:
      return reals([](double x, double y) { return x - y; });
    case Fn::kMul:
      return reals([](double x, double y) { return x * y; });
    case Fn::kDiv:
      return reals([](double x, double y) { return x / y; });
    case Fn::kRem:
      return reals([](double x, double y) { return std::fmod(x, y); });
    case Fn::kPow:
      return reals([](double x, double y) { return std::pow(x, y); });
    case Fn::kMin:
      return reals([](double x, double y) { return x < y ? x : y; });
    case Fn::kMax:
      return reals([](double x, double y) { return x > y ? x : y; });
    case Fn::kEqual:
      return integers([](double x, double y) { return x == y; });
    case Fn::kLess:
      return integers([](double x, double y) { return x < y; });
    case Fn::kLessEqual:
      return integers([](double x, double y) { return x <= y; });
    default:
      throw std::logic_error("a function of bools was applied to reals");
  }
}

void requantise(const Term& term, const Column& x, const double* scale, const double* zero, int64_t count,
                Column& column) {
  for (int64_t i = 0; i < count; ++i) {
    if (term.fn == Fn::kDequantize) {
      column.reals[i] = (static_cast<float>(x.integers[i]) - zero[i]) * scale[i];
    } else {
      const double steps = std::nearbyint(static_cast<float>(x.reals[i] / scale[i]));
      column.integers[i] = saturated(std::isnan(steps) ? -INFINITY : steps + zero[i], term.dtype);
    }
  }
}

double reduce(const Term& term, const double* row, int64_t count) {
  if (term.fn == Fn::kSum || term.fn == Fn::kProduct) {
    double total = term.fn == Fn::kSum ? 0 : 1;
    for (int64_t i = 0; i < count; ++i) total = term.fn == Fn::kSum ? total + row[i] : total * row[i];
    return total;
  }
  const double sign = term.fn == Fn::kLargest ? 1 : -1;
  double best = -sign * std::numeric_limits<double>::infinity();
  for (int64_t i = 0; i < count; ++i) {
    if (sign * row[i] > sign * best || std::isnan(row[i])) best = row[i];
  }
  return best;
}

int64_t reduce(const Term& term, const int64_t* row, int64_t count) {
  int64_t total = term.fn == Fn::kProduct;
  if (term.fn == Fn::kLargest) total = range_of(term.dtype).first;
  if (term.fn == Fn::kSmallest) total = range_of(term.dtype).second;
  for (int64_t i = 0; i < count; ++i) total = integer_function(term, total, row[i]);
  return wrapped(total, term.dtype);
}

class MapEvaluator {
 public:
  MapEvaluator(const op::Map& map, Inputs inputs, Tensor& result)
      : expr_(map.expr), terms_(map.expr.terms), inputs_(inputs), result_(result), domain_(result.shape()) {
    for (const Tensor& input : inputs) {
      for (size_t axis = 0; axis < domain_.size(); ++axis) {
        if (input.shape()[axis] != 1) domain_[axis] = input.shape()[axis];
      }
    }
    for (int axis = 0; axis < std::ssize(domain_); ++axis) {
      if (std::ranges::count(map.axes, axis) == 0) order_.push_back(axis);
    }
    for (const int axis : map.axes) {
      order_.push_back(axis);
      reduced_ *= domain_[axis];
      // An empty range still has one point, at which the identity is written.
      domain_[axis] = std::max<int64_t>(domain_[axis], 1);
      row_ *= domain_[axis];
    }
  }

  void run(const Loop& loop) const {
    const int64_t points = TensorType{.shape = domain_}.elements();
    const int64_t chunk = std::min(points, std::max<int64_t>(kChunk / row_, 1) * row_);
    const int64_t step = chunk * std::max<int64_t>(kChunk * kChunksAtOnce / chunk, 1);
    std::vector<Walk> walks;
    for (const Term& term : terms_) walks.push_back(walk(strides_of(term)));
    const Walk result_walk = walk(broadcast_strides(result_.shape()));
    loop((points + step - 1) / step, [&](int64_t piece) {
      Columns columns = make_columns(chunk);
      for (int64_t first = piece * step; first < std::min(points, (piece + 1) * step); first += chunk) {
        const int64_t count = std::min(chunk, points - first);
        for (size_t t = 0; t < terms_.size(); ++t) {
          if (arity(terms_[t].fn) == 0) {
            load(terms_[t], walks[t], first, count, columns[t]);
          } else {
            compute(terms_[t], count, columns, columns[t]);
          }
        }
        with_type(result_.dtype(), [&]<class T>(T) {
          T* to = result_.values<T>().data();
          if (result_.dtype() == DType::kFloat16) {
            return result_walk.over(first, count, [&](int64_t i, int64_t at) {
              to[at] = to_float16(static_cast<float>(columns.back().reals[i]));
            });
          }
          const auto* from = columns.back().holding<T>();
          result_walk.over(first, count, [=](int64_t i, int64_t at) { to[at] = static_cast<T>(from[i]); });
        });
      }
    });
  }

 private:
  using Columns = std::vector<Column>;  // by term

  Columns make_columns(int64_t length) const {
    Columns columns;
    for (const Term& term : terms_) {
      Column& column = columns.emplace_back();
      if (is_real(term.dtype)) {
        column.reals.assign(length, term.real);
      } else {
        column.integers.assign(length, term.integer);
      }
    }
    return columns;
  }

  std::vector<int64_t> strides_of(const Term& term) const {
    if (term.fn == Fn::kInput) return broadcast_strides(inputs_[term.integer].shape());
    std::vector<int64_t> strides(domain_.size());
    if (term.fn == Fn::kPosition) strides[term.integer] = 1;
    return strides;
  }

  Walk walk(const std::vector<int64_t>& strides) const {
    Shape shape;
    std::vector<int64_t> ordered;
    for (const int axis : order_) {
      shape.push_back(domain_[axis]);
      ordered.push_back(strides[axis]);
    }
    return {shape, ordered};
  }

  void load(const Term& term, const Walk& walk, int64_t first, int64_t count, Column& column) const {
    if (term.fn == Fn::kCount) {
      std::ranges::fill(column.reals, term.dtype == DType::kFloat32 ? double{static_cast<float>(reduced_)}
                                                                    : static_cast<double>(reduced_));
      std::ranges::fill(column.integers, reduced_);
    } else if (term.fn == Fn::kPosition) {
      walk.over(first, count, [&](int64_t i, int64_t at) { column.integers[i] = at; });
    } else if (term.fn == Fn::kInput && inputs_[term.integer].type().elements() > 0) {
      const Tensor& input = inputs_[term.integer];
      if (input.dtype() != term.dtype) throw std::logic_error("a term and its input differ in type");
      with_type(term.dtype, [&]<class T>(T) {
        const T* from = input.values<T>().data();
        if (term.dtype == DType::kFloat16) {
          return walk.over(first, count, [&](int64_t i, int64_t at) {
            column.reals[i] = from_float16(static_cast<uint16_t>(from[at]));
          });
        }
        auto* to = column.holding<T>();
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number
        walk.over(first, count, [=](int64_t i, int64_t at) { to[i] = from[at]; });
      });
    }
  }

  // Selections and reductions, which read and give values of one type.
  template <class T>
  void compute_within_type(const Term& term, int64_t count, Columns& columns, Column& column) const {
    T* out = column.holding<T>();
    Column& a = columns[term.args[0]];
    if (term.fn == Fn::kSelect) {
      const T* yes = columns[term.args[1]].holding<T>();
      const T* no = columns[term.args[2]].holding<T>();
      for (int64_t i = 0; i < count; ++i) out[i] = a.integers[i] != 0 ? yes[i] : no[i];
    } else {
      for (int64_t i = 0; i < count; i += row_) {
        std::fill_n(out + i, row_, reduce(term, a.holding<T>() + i, reduced_));
      }
    }
  }

  void compute(const Term& term, int64_t count, Columns& columns, Column& column) const {
    const Column& a = columns[term.args[0]];
    const Column& b = columns[term.args[arity(term.fn) - 1]];
    if (term.fn == Fn::kSelect || is_reduction(term.fn)) {
      is_real(term.dtype) ? compute_within_type<double>(term, count, columns, column)
                          : compute_within_type<int64_t>(term, count, columns, column);
    } else if (term.fn == Fn::kQuantize || term.fn == Fn::kDequantize) {
      requantise(term, a, columns[term.args[1]].reals.data(), b.reals.data(), count, column);
    } else if (is_mean(expr_, term)) {
      compute_within_type<double>(terms_[term.args[0]], count, columns, column);
      const double divisor = divisor_of_mean(expr_, term, reduced_);
      for (int64_t i = 0; i < count; ++i) column.reals[i] /= divisor;
    } else if (is_real(terms_[term.args[0]].dtype)) {
      real_function(term, a.reals.data(), b.reals.data(), count, column);
    } else if (is_real(term.dtype)) {
      with_type(term.dtype == DType::kFloat16 ? DType::kFloat32 : term.dtype, [&]<class T>(T) {
        for (int64_t i = 0; i < count; ++i) column.reals[i] = static_cast<T>(a.integers[i]);
      });
    } else {
      for (int64_t i = 0; i < count; ++i) {
        column.integers[i] = wrapped(integer_function(term, a.integers[i], b.integers[i]), term.dtype);
      }
    }
    for (int64_t i = 0; term.dtype == DType::kFloat32 && i < count; ++i)
      column.reals[i] = static_cast<float>(column.reals[i]);
    for (int64_t i = 0; term.dtype == DType::kFloat16 && i < count; ++i)
      column.reals[i] = from_float16(to_float16(static_cast<float>(column.reals[i])));
  }

  const Expr& expr_;
  const std::vector<Term>& terms_;
  Inputs inputs_;
  Tensor& result_;
  Shape domain_;
  std::vector<int> order_;  // of the domain's axes: the reduced ones come last
  int64_t row_ = 1;         // points that share one value of a reduction
  int64_t reduced_ = 1;     // how many of them it takes in
};

}  // namespace

void map(const op::Map& map, Inputs inputs, Tensor& result, const Loop& loop) {
  MapEvaluator(map, inputs, result).run(loop);
}

}  // namespace graph_tune::reference
