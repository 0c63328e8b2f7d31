#include "graph/extent.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <set>

#include "support/hash.h"

namespace graph_tune {
namespace {

using runtime::Arithmetic;
__extension__ using Wide = __int128;

// A product with more terms is not multiplied out.
constexpr size_t kMostTerms = 24;
constexpr int kDeepestProof = 4;

uint64_t mix(uint64_t a, uint64_t b, uint64_t c) {
  const std::array words = {a, b, c};
  return short_digest({reinterpret_cast<const char*>(words.data()), sizeof words});
}

int64_t exact(Arithmetic operation, int64_t a, int64_t b) {
  int64_t result = 0;
  if (!runtime::apply(operation, a, b, result)) throw InputError("a size is too large: it overflows");
  return result;
}

int64_t saturated(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, -kUnbounded, kUnbounded));
}

// What is known of an expression's values. A bound of kUnbounded in magnitude stands for none.
struct Values {
  int64_t least = 0;
  int64_t most = 0;
  int64_t typical = 0;

  Values(int64_t value = 0) : Values(saturated(value), saturated(value), saturated(value)) {}
  Values(int64_t least, int64_t most, int64_t typical) : least(least), most(most), typical(typical) {}

  Values operator+(const Values& b) const {
    return {std::min(least, b.least) == -kUnbounded ? -kUnbounded : saturated(Wide{least} + b.least),
            std::max(most, b.most) == kUnbounded ? kUnbounded : saturated(Wide{most} + b.most),
            saturated(Wide{typical} + b.typical)};
  }
  Values operator*(const Values& b) const {
    const auto [low, high] =
        std::minmax({Wide{least} * b.least, Wide{least} * b.most, Wide{most} * b.least, Wide{most} * b.most});
    return {saturated(low), saturated(high), saturated(Wide{typical} * b.typical)};
  }
  Values operator/(const Values& b) const {
    const auto over = [](int64_t x, int64_t y) {
      return std::abs(x) == kUnbounded ? x : exact(Arithmetic::kDivide, x, y);
    };
    const int64_t usual = exact(Arithmetic::kDivide, typical, b.typical);
    if (b.least > 0 && b.least == b.most) return {over(least, b.least), over(most, b.least), usual};
    const int64_t largest = std::max(-least, most);
    return {least >= 0 && b.least >= 0 ? 0 : -largest, largest, usual};
  }
};

Values values_of(const Extent& x) { return {x.least(), x.most(), x.typical()}; }

// A symbol, or an operation that does not multiply out.
struct Factor {
  std::optional<Symbol> symbol;
  Extent::Parts parts;
  uint64_t hash = 0;
  Values values;
};
using Factors = std::vector<std::shared_ptr<const Factor>>;  // by their hashes

struct Monomial {
  int64_t times = 0;
  Factors factors;
};

bool has_lower_hash(const std::shared_ptr<const Factor>& a, const std::shared_ptr<const Factor>& b) {
  return a->hash < b->hash;
}

// An order that multiplying both sides keeps, as long division needs. The constant comes last.
bool leads(const Monomial& a, const Monomial& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, has_lower_hash);
}

}  // namespace

struct Extent::Sum {
  std::vector<Monomial> terms;
  uint64_t hash = 0;
  Values values;
};

// An extent with its terms at hand, the constant among them.
class Polynomial {
 public:
  explicit Polynomial(std::vector<Monomial> terms = {}) : terms(std::move(terms)) {}
  explicit Polynomial(const Extent& x) {
    if (!x.is_fixed()) terms = x.sum_->terms;
    if (x.constant_ != 0) terms.push_back({x.constant_});
  }

  Extent extent() && {
    std::ranges::sort(terms, leads);
    Extent result;
    Extent::Sum sum;
    for (auto term = terms.begin(); term != terms.end();) {
      Monomial merged = std::move(*term);
      for (++term; term != terms.end() && !leads(merged, *term); ++term)
        merged.times = exact(Arithmetic::kAdd, merged.times, term->times);
      if (merged.factors.empty()) result.constant_ = merged.times;
      if (merged.factors.empty() || merged.times == 0) continue;
      Values values = merged.times;
      sum.hash = mix(sum.hash, merged.times, merged.factors.size());
      for (const auto& factor : merged.factors) {
        values = values * factor->values;
        sum.hash = mix(sum.hash, factor->hash, 0);
      }
      sum.values = sum.values + values;
      sum.terms.push_back(std::move(merged));
    }
    if (!sum.terms.empty()) result.sum_ = std::make_shared<const Extent::Sum>(std::move(sum));
    return result;
  }

  static Extent of(Monomial term) { return Polynomial(std::vector{std::move(term)}).extent(); }
  static Extent of(Factor factor) { return of({1, {std::make_shared<const Factor>(std::move(factor))}}); }

  static Extent opaque(Arithmetic operation, Extent a, Extent b, const Values& values) {
    if (values.least == values.most && std::abs(values.least) < kUnbounded) return values.least;
    if (operation != Arithmetic::kDivide && !b.is_fixed() &&
        (a.is_fixed() || b.fingerprint() < a.fingerprint()))
      std::swap(a, b);
    const uint64_t hash = mix(static_cast<uint64_t>(operation), a.fingerprint(), b.fingerprint());
    return of({{}, {operation, std::move(a), std::move(b)}, hash, values});
  }

  // Null unless the extent is one factor and a constant.
  static const Factor* lone_factor(const Extent& x) {
    if (x.is_fixed() || x.sum_->terms.size() != 1) return nullptr;
    const Monomial& term = x.sum_->terms[0];
    return term.times == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
  }

  static Extent add(const Extent& a, const Extent& b) {
    if (a.is_fixed() || b.is_fixed()) {
      Extent result = a.is_fixed() ? b : a;
      result.constant_ = exact(Arithmetic::kAdd, a.constant_, b.constant_);
      return result;
    }
    Polynomial sum(a);
    std::ranges::move(Polynomial(b).terms, std::back_inserter(sum.terms));
    return std::move(sum).extent();
  }

  static Extent multiply(const Extent& a, const Extent& b) {
    if (a == 1 || b == 0) return b;
    if (b == 1 || a == 0) return a;
    const Polynomial left(a);
    const Polynomial right(b);
    if (!a.is_fixed() && !b.is_fixed() && left.terms.size() * right.terms.size() > kMostTerms)
      return opaque(Arithmetic::kMultiply, a, b, values_of(a) * values_of(b));
    Polynomial product;
    for (const Monomial& x : left.terms) {
      for (const Monomial& y : right.terms) {
        Monomial& term = product.terms.emplace_back(Monomial{exact(Arithmetic::kMultiply, x.times, y.times)});
        std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), has_lower_hash);
      }
    }
    return std::move(product).extent();
  }

  // Nothing unless the division leaves no remainder, whatever the symbols.
  static std::optional<Extent> divide_evenly(Extent a, const Extent& b) {
    const Monomial& divisor = b.sum_->terms[0];
    Extent quotient;
    for (size_t turn = 0; turn < kMostTerms && !a.is_fixed(); ++turn) {
      const Monomial& lead = a.sum_->terms[0];
      if (lead.times % divisor.times != 0 ||
          !std::ranges::includes(lead.factors, divisor.factors, has_lower_hash))
        break;
      Monomial term{exact(Arithmetic::kDivide, lead.times, divisor.times)};
      std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(term.factors),
                                  has_lower_hash);
      const Extent part = of(std::move(term));
      quotient += part;
      a = a - part * b;
    }
    return a == 0 ? std::optional(quotient) : std::nullopt;
  }

  // The multiples of the divisor are taken out, and a quotient of a quotient is one.
  static Extent divide(const Extent& a, int64_t divisor) {
    if (divisor <= 1) return divisor < 0 ? -a / -Extent(divisor) : a * divisor;
    Polynomial whole(Extent(a.constant_) / divisor);
    Polynomial rest;
    int64_t common = divisor;
    for (const Monomial& term : a.sum_->terms) {
      if (term.times % divisor == 0) {
        whole.terms.push_back({term.times / divisor, term.factors});
      } else {
        rest.terms.push_back(term);
        common = std::gcd(common, term.times);
      }
    }
    for (Monomial& term : rest.terms) term.times /= common;
    const Extent left = std::move(rest).extent() + Extent(a.constant_) % divisor / common;
    divisor /= common;
    const Factor* inner = lone_factor(left);
    if (inner != nullptr && !inner->symbol && inner->parts.operation == Arithmetic::kDivide &&
        inner->parts.b.is_fixed() && std::max(inner->parts.b.fixed(), divisor) <= kMaxElements) {
      return std::move(whole).extent() +
             (inner->parts.a + left.constant_ * inner->parts.b) / (inner->parts.b * divisor);
    }
    return std::move(whole).extent() + opaque(Arithmetic::kDivide, left, divisor, values_of(left) / divisor);
  }

  // Beyond its bounds, this tries both sides of a minimum or a maximum, and the worst rounding of a quotient.
  static bool is_never_negative(const Extent& x, int depth) {
    if (x.least() >= 0) return true;
    if (x.typical() < 0 || depth == 0) return false;
    for (const Monomial& term : x.sum_->terms) {
      const Factor& factor = *term.factors[0];
      const auto& [operation, a, b] = factor.parts;
      if (term.factors.size() > 1 || factor.symbol || operation == Arithmetic::kMultiply ||
          (operation == Arithmetic::kDivide && !b.is_fixed()) ||
          std::max(std::abs(term.times), std::abs(x.constant_)) > kMaxElements)
        continue;
      const Extent rest = x - of(term);
      const auto holds = [&](const Extent& side) { return is_never_negative(side, depth - 1); };
      if (operation == Arithmetic::kDivide)
        return holds(term.times * (term.times > 0 ? a - b + 1 : a) + b * rest + b - 1);
      if ((operation == Arithmetic::kMax) == (term.times > 0))
        return holds(rest + term.times * a) || holds(rest + term.times * b);
      return holds(rest + term.times * a) && holds(rest + term.times * b);
    }
    return false;
  }

  static void add_symbols(const Extent& x, std::set<const Factor*>& seen,
                          std::map<int, const Symbol*>& symbols) {
    if (x.is_fixed()) return;
    for (const Monomial& term : x.sum_->terms) {
      for (const auto& factor : term.factors) {
        if (!seen.insert(factor.get()).second) continue;
        if (factor->symbol) symbols.emplace(factor->symbol->number, &*factor->symbol);
        add_symbols(factor->parts.a, seen, symbols);
        add_symbols(factor->parts.b, seen, symbols);
      }
    }
  }

  std::vector<Monomial> terms;
};

Extent::Extent(Symbol symbol) {
  const Values values(symbol.least, symbol.most, std::clamp(symbol.typical, symbol.least, symbol.most));
  const uint64_t hash = mix(UINT64_MAX, symbol.number, 0);
  *this = Polynomial::of({std::move(symbol), {}, hash, values});
}

Extent Extent::combine(Arithmetic operation, const Extent& a, const Extent& b) {
  if (a.is_fixed() && b.is_fixed()) return exact(operation, a.constant_, b.constant_);
  if (operation == Arithmetic::kAdd) return Polynomial::add(a, b);
  if (operation == Arithmetic::kMultiply) return Polynomial::multiply(a, b);
  const Values x = values_of(a);
  const Values y = values_of(b);
  if (operation == Arithmetic::kDivide) {
    if (b.is_fixed()) return Polynomial::divide(a, b.constant_);
    const std::optional<Extent> quotient = Polynomial::divide_evenly(a, b);
    return quotient ? *quotient : Polynomial::opaque(operation, a, b, x / y);
  }
  const bool is_min = operation == Arithmetic::kMin;
  if (x.most < y.least || (y.most >= x.least && (a <= b).always())) return is_min ? a : b;
  if (y.most < x.least || (b <= a).always()) return is_min ? b : a;
  const auto pick = [&](int64_t p, int64_t q) { return exact(operation, p, q); };
  return Polynomial::opaque(operation, a, b,
                            {pick(x.least, y.least), pick(x.most, y.most), pick(x.typical, y.typical)});
}

void Extent::refuse() const { throw VaryingExtent(*this); }

VaryingExtent::VaryingExtent(Extent varying)
    : UnsupportedError(fmt::format("the extent {}, which is known only at run time", to_string(varying))),
      extent(std::move(varying)) {}

int64_t Extent::typical() const { return is_fixed() ? constant_ : (sum_->values + constant_).typical; }
int64_t Extent::least() const { return is_fixed() ? constant_ : (sum_->values + constant_).least; }
int64_t Extent::most() const { return is_fixed() ? constant_ : (sum_->values + constant_).most; }
uint64_t Extent::fingerprint() const {
  return (is_fixed() ? 0 : sum_->hash) + static_cast<uint64_t>(constant_);
}

const Symbol* Extent::symbol() const {
  const Factor* factor = constant_ == 0 ? Polynomial::lone_factor(*this) : nullptr;
  return factor != nullptr && factor->symbol ? &*factor->symbol : nullptr;
}

Extent::Parts Extent::parts() const {
  if (constant_ != 0) {
    Extent rest = *this;
    rest.constant_ = 0;
    return {Arithmetic::kAdd, std::move(rest), constant_};
  }
  Polynomial rest(*this);
  Monomial last = std::move(rest.terms.back());
  rest.terms.pop_back();
  if (!rest.terms.empty())
    return {Arithmetic::kAdd, std::move(rest).extent(), Polynomial::of(std::move(last))};
  if (last.times != 1) return {Arithmetic::kMultiply, Polynomial::of({1, last.factors}), last.times};
  if (last.factors.size() == 1) return last.factors[0]->parts;
  return {Arithmetic::kMultiply, Polynomial::of({1, {last.factors.begin(), last.factors.end() - 1}}),
          Polynomial::of({1, {last.factors.back()}})};
}

std::map<int, const Symbol*> Extent::symbols() const {
  std::set<const Factor*> seen;
  std::map<int, const Symbol*> symbols;
  Polynomial::add_symbols(*this, seen, symbols);
  return symbols;
}

bool Condition::always() const { return Polynomial::is_never_negative(margin, kDeepestProof); }

Extent Substitution::operator()(const Extent& extent) {
  if (extent.is_fixed()) return extent;
  if (const Symbol* symbol = extent.symbol()) return value_of_(*symbol);
  if (const auto found = known_.find(extent.fingerprint()); found != known_.end()) return found->second;
  const auto [operation, a, b] = extent.parts();
  return known_[extent.fingerprint()] = Extent::apply(operation, (*this)(a), (*this)(b));
}

namespace {

std::string text_of(const Extent& extent, int depth, bool is_factor) {
  if (extent.is_fixed()) return std::to_string(extent.fixed());
  if (const Symbol* symbol = extent.symbol()) return symbol->name.empty() ? "?" : symbol->name;
  if (depth == 0) return "...";
  const auto [operation, a, b] = extent.parts();
  const bool scales = operation == Arithmetic::kMultiply || operation == Arithmetic::kDivide;
  const std::string left = text_of(a, depth - 1, scales);
  const std::string right = text_of(b, depth - 1, scales);
  if (operation == Arithmetic::kMultiply) return b == -1 ? "-" + left : right + "*" + left;
  if (operation == Arithmetic::kMin || operation == Arithmetic::kMax)
    return fmt::format("{}({},{})", operation == Arithmetic::kMin ? "min" : "max", left, right);
  const std::string text = left + (scales ? "/" : right.starts_with('-') ? "" : "+") + right;
  return is_factor ? "(" + text + ")" : text;
}

}  // namespace

std::string to_string(const Extent& extent) { return text_of(extent, 5, false); }

}  // namespace graph_tune
