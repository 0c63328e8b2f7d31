#include "plan/extent.h"

#include <array>

#include "graph_tune/error.h"
#include "support/hash.h"

namespace graph_tune {

namespace {

using runtime::Arithmetic;
__extension__ using Wide = unsigned __int128;

constexpr uint64_t kPrime = (uint64_t{1} << 61) - 1;

uint64_t random_residue(std::array<uint64_t, 3> seed) {
  return short_digest({reinterpret_cast<const char*>(seed.data()), sizeof seed}) % kPrime;
}

uint64_t fingerprint_of(Arithmetic operation, uint64_t a, uint64_t b) {
  if (operation == Arithmetic::kAdd) return (a + b) % kPrime;
  if (operation == Arithmetic::kMultiply) return static_cast<uint64_t>(Wide{a} * b % kPrime);
  return random_residue({static_cast<uint64_t>(operation), a, b});
}

}  // namespace

Extent Extent::variable(int number) {
  Extent extent;
  extent.node_ =
      std::make_shared<Node>(Node{.is_variable = true,
                                  .variable = number,
                                  .fingerprint = random_residue({0, static_cast<uint64_t>(number)})});
  return extent;
}

int64_t Extent::fixed() const {
  if (!is_fixed()) throw UnsupportedError("this step needs a fixed extent where one varies");
  return value_;
}

uint64_t Extent::fingerprint() const {
  constexpr auto kModulus = static_cast<int64_t>(kPrime);
  return is_fixed() ? (value_ % kModulus + kModulus) % kModulus : node_->fingerprint;
}

Extent Extent::combine(Arithmetic operation, const Extent& a, const Extent& b) {
  const bool adds = operation == Arithmetic::kAdd;
  const bool scales = operation == Arithmetic::kMultiply || operation == Arithmetic::kDivide;
  if ((adds && b == 0) || (scales && b == 1)) return a;
  if ((adds && a == 0) || (operation == Arithmetic::kMultiply && a == 1)) return b;
  const uint64_t fingerprint = fingerprint_of(operation, a.fingerprint(), b.fingerprint());
  if (fingerprint == 0 || (scales && a == 0)) return 0;
  Extent extent;
  extent.node_ =
      std::make_shared<Node>(Node{.operation = operation, .a = a, .b = b, .fingerprint = fingerprint});
  return extent;
}

}  // namespace graph_tune
