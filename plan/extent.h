// An extent, stride or offset: a constant, or an expression of variables that runtime/bind.h can evaluate.
// Arithmetic on constants gives constants, so code that is written with these costs a fixed shape nothing.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/bind.h"

namespace graph_tune {

class Extent {
 public:
  struct Node;

  Extent(int64_t value = 0) : value_(value) {}
  // To a lowering, an open dimension, or from -1 down a loop's counter. To an emitter, a word of the
  // arguments.
  static Extent variable(int number);
  static Extent apply(runtime::Arithmetic operation, const Extent& a, const Extent& b) {
    if (a.is_fixed() && b.is_fixed()) return runtime::apply(operation, a.value_, b.value_);
    return combine(operation, a, b);
  }

  bool is_fixed() const { return node_ == nullptr; }
  // Throws UnsupportedError if it varies.
  int64_t fixed() const;
  // Null if it is fixed.
  const Node* node() const { return node_.get(); }

  // Equal for two expressions that the rules of sums and products make equal, such as (a * b) * c and
  // a * (c * b). It is their value at a random point, modulo a prime of 61 bits.
  uint64_t fingerprint() const;

  // False where that depends on the variables.
  friend bool operator==(const Extent& a, const Extent& b) {
    return a.is_fixed() && b.is_fixed() ? a.value_ == b.value_ : a.fingerprint() == b.fingerprint();
  }

 private:
  static Extent combine(runtime::Arithmetic operation, const Extent& a, const Extent& b);

  int64_t value_ = 0;
  std::shared_ptr<const Node> node_;
};

struct Extent::Node {
  bool is_variable = false;
  int variable = 0;
  runtime::Arithmetic operation{};
  Extent a;
  Extent b;
  uint64_t fingerprint = 0;
};

inline Extent operator+(const Extent& a, const Extent& b) {
  return Extent::apply(runtime::Arithmetic::kAdd, a, b);
}
inline Extent operator*(const Extent& a, const Extent& b) {
  return Extent::apply(runtime::Arithmetic::kMultiply, a, b);
}
inline Extent operator/(const Extent& a, const Extent& b) {
  return Extent::apply(runtime::Arithmetic::kDivide, a, b);
}
inline Extent min(const Extent& a, const Extent& b) { return Extent::apply(runtime::Arithmetic::kMin, a, b); }
inline Extent max(const Extent& a, const Extent& b) { return Extent::apply(runtime::Arithmetic::kMax, a, b); }
inline Extent operator-(const Extent& a) { return a * -1; }
inline Extent operator-(const Extent& a, const Extent& b) { return a + -b; }
inline Extent operator%(const Extent& a, const Extent& b) { return b == 1 ? Extent() : a - a / b * b; }
inline Extent ceil_div(const Extent& a, const Extent& b) { return (a + (b - 1)) / b; }

}  // namespace graph_tune
