// Extents, strides and offsets that may vary: expressions of symbols, which runtime/script.h can evaluate.
// They are kept as polynomials, so that what the rules of sums and products make equal is equal. Arithmetic
// on constants gives constants, so code that is written with these costs a fixed shape nothing.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph_tune/error.h"
#include "graph_tune/tensor.h"
#include "runtime/script.h"

namespace graph_tune {

using runtime::kMaxElements;  // of one tensor
inline constexpr int64_t kUnbounded = int64_t{1} << 62;

// An integer that is known only at run time. In a graph it is an open dimension, or a control node sets it. A
// lowering numbers the counters of its loops from -1 down. To an emitter it is a word of the arguments.
struct Symbol {
  static constexpr int kRunNumber = 0;  // of the request, in a graph

  int number = 0;
  std::string name;
  int64_t least = -kUnbounded;
  int64_t most = kUnbounded;
  int64_t typical = 0;  // what schedules are chosen for
  // Of an open dimension: why the model can take no less, or no more.
  std::string why_least;
  std::string why_most;
};

class Extent {
 public:
  struct Parts;

  Extent(int64_t value = 0) : constant_(value) {}
  explicit Extent(Symbol symbol);
  static Extent variable(int number) { return Extent(Symbol{number}); }
  // Throws InputError on an overflow.
  static Extent apply(runtime::Arithmetic operation, const Extent& a, const Extent& b) {
    int64_t result = 0;
    return a.is_fixed() && b.is_fixed() && runtime::apply(operation, a.constant_, b.constant_, result)
               ? result
               : combine(operation, a, b);
  }

  bool is_fixed() const { return sum_ == nullptr; }
  // Throws VaryingExtent.
  int64_t fixed() const {
    if (!is_fixed()) refuse();
    return constant_;
  }
  // Its value where each symbol has its typical one, and bounds on all its values.
  int64_t typical() const;
  int64_t least() const;
  int64_t most() const;

  // Null unless it is one symbol.
  const Symbol* symbol() const;
  // Of any other that varies: the operation that is done last.
  Parts parts() const;
  // By number. They live as long as the extent does.
  std::map<int, const Symbol*> symbols() const;

  uint64_t fingerprint() const;
  // False where that depends on the symbols.
  friend bool operator==(const Extent& a, const Extent& b) {
    return a.constant_ == b.constant_ && (a.sum_ == b.sum_ || a.fingerprint() == b.fingerprint());
  }

 private:
  friend class Polynomial;
  struct Sum;

  static Extent combine(runtime::Arithmetic operation, const Extent& a, const Extent& b);
  [[noreturn]] void refuse() const;

  int64_t constant_ = 0;
  std::shared_ptr<const Sum> sum_;  // of the other terms
};

struct Extent::Parts {
  runtime::Arithmetic operation;
  Extent a;
  Extent b;
};

// Something needs a constant where an extent varies. The importer may then try again with its symbols fixed.
struct VaryingExtent : UnsupportedError {
  explicit VaryingExtent(Extent varying);
  Extent extent;
};

inline Extent operator+(const Extent& a, const Extent& b) {
  return Extent::apply(runtime::Arithmetic::kAdd, a, b);
}
inline Extent operator*(const Extent& a, const Extent& b) {
  return Extent::apply(runtime::Arithmetic::kMultiply, a, b);
}
// Rounds down. A division by zero gives anything.
inline Extent operator/(const Extent& a, const Extent& b) {
  return Extent::apply(runtime::Arithmetic::kDivide, a, b);
}
inline Extent min(const Extent& a, const Extent& b) { return Extent::apply(runtime::Arithmetic::kMin, a, b); }
inline Extent max(const Extent& a, const Extent& b) { return Extent::apply(runtime::Arithmetic::kMax, a, b); }
inline Extent operator-(const Extent& a) { return a * -1; }
inline Extent operator-(const Extent& a, const Extent& b) { return a + -b; }
inline Extent operator%(const Extent& a, const Extent& b) { return a - a / b * b; }
inline Extent& operator+=(Extent& a, const Extent& b) { return a = a + b; }
inline Extent& operator*=(Extent& a, const Extent& b) { return a = a * b; }
inline Extent ceil_div(const Extent& a, const Extent& b) { return (a + (b - 1)) / b; }
inline Extent round_up(const Extent& a, const Extent& b) { return ceil_div(a, b) * b; }
inline Extent clamp(const Extent& x, const Extent& least, const Extent& most) {
  return min(max(x, least), most);
}

// Holds where its margin is not negative.
struct Condition {
  Extent margin;

  // False where that cannot be proved.
  bool always() const;
  bool never() const { return Condition{-1 - margin}.always(); }
  // 1 where it holds, else 0.
  Extent indicator() const { return always() ? 1 : never() ? 0 : clamp(margin + 1, 0, 1); }
};

inline Condition operator<=(const Extent& a, const Extent& b) { return {b - a}; }
inline Condition operator>=(const Extent& a, const Extent& b) { return b <= a; }
inline Condition operator<(const Extent& a, const Extent& b) { return a + 1 <= b; }
inline Condition operator>(const Extent& a, const Extent& b) { return b < a; }
inline Condition operator!(const Condition& a) { return {-1 - a.margin}; }
inline Condition operator&(const Condition& a, const Condition& b) {
  return a.always() || b.never() ? b : b.always() || a.never() ? a : Condition{min(a.margin, b.margin)};
}
inline Condition operator|(const Condition& a, const Condition& b) { return !((!a) & (!b)); }
inline Condition equal(const Extent& a, const Extent& b) { return (a <= b) & (b <= a); }
inline Extent select(const Condition& condition, const Extent& yes, const Extent& no) {
  const Extent taken = condition.indicator();
  return taken == 0 ? no : taken == 1 ? yes : no + taken * (yes - no);
}

// Replaces symbols by what `value_of` gives, and simplifies. It remembers its results.
class Substitution {
 public:
  explicit Substitution(std::function<Extent(const Symbol&)> value_of) : value_of_(std::move(value_of)) {}
  Extent operator()(const Extent& extent);

 private:
  std::function<Extent(const Symbol&)> value_of_;
  std::map<uint64_t, Extent> known_;
};

// As in "past+2*length". What is nested deeply is left out.
std::string to_string(const Extent& extent);

}  // namespace graph_tune
