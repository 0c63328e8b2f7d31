// Extents against plain integers: random formulas are worked out in both, and must agree wherever the
// symbols are within their bounds.
#include "graph/extent.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <cstdlib>

#include "graph/symbols.h"

namespace graph_tune {
namespace {

// RapidCheck takes its seed from there, and a developer may set another.
[[maybe_unused]] const int kSeeded = setenv("RC_PARAMS", "seed=1 max_success=3000", 0);

constexpr int kSymbols = 3;
constexpr int64_t kLargest = int64_t{1} << 30;  // so that no product of two overflows

int64_t between(int64_t least, int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

int64_t floor_div(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

// One formula, as an extent and as an integer.
struct Twin {
  Extent extent;
  int64_t value = 0;
};

// Nothing where the result is too large or has no meaning.
std::optional<Twin> combined(int64_t operation, const Twin& a, const Twin& b, const Twin& c) {
  const auto& [x, p] = a;
  const auto& [y, q] = b;
  switch (operation) {
    case 0:
      return Twin{x + y, p + q};
    case 1:
      return Twin{x - y, p - q};
    case 2:
      return Twin{x * y, p * q};
    case 3:
      return q == 0 ? std::nullopt : std::optional(Twin{x / y, floor_div(p, q)});
    case 4:
      return q == 0 ? std::nullopt : std::optional(Twin{x % y, p - floor_div(p, q) * q});
    case 5:
      return q <= 0 ? std::nullopt : std::optional(Twin{round_up(x, y), -floor_div(-p, q) * q});
    case 6:
      return Twin{min(x, y), std::min(p, q)};
    case 7:
      return Twin{max(x, y), std::max(p, q)};
    case 8:
      return Twin{select(x < y, c.extent, x), p < q ? c.value : p};
    case 9:
      return Twin{(equal(x, y) | (c.extent > y)).indicator(), p == q || c.value > q ? 1 : 0};
    default:
      return Twin{((x <= y) & !(c.extent >= x)).indicator(), p <= q && c.value < p ? 1 : 0};
  }
}

// Symbols and constants, and formulas of which each is made of earlier ones.
class Formulas {
 public:
  Formulas() {
    for (int number = 1; number <= kSymbols; ++number) add_symbol(number);
    for (int i = 0; i < 3; ++i) {
      const int64_t constant = between(-4, 9);
      all.push_back({constant, constant});
    }
    for (int64_t left = between(1, 12); left > 0; --left) add_formula();
  }

  std::vector<Twin> all;
  SymbolValues values;

 private:
  void add_symbol(int number) {
    const int64_t low = *rc::gen::element<int64_t>(0, 0, 1, 2, -5, -40);
    const int64_t high = low + *rc::gen::element<int64_t>(0, 1, 3, 20, 80);
    // Bounds are most often wrong at their ends.
    values[number] = *rc::gen::element(low, high, between(low, high));
    const Symbol symbol{.number = number,
                        .name = std::string(1, static_cast<char>('a' + number - 1)),
                        .least = *rc::gen::element(low, low, low, -kUnbounded),
                        .most = *rc::gen::element(high, kMaxElements, kUnbounded),
                        .typical = between(low, high)};
    RC_LOG() << symbol.name << " = " << values[number] << " in " << symbol.least << ".." << symbol.most
             << '\n';
    all.push_back({Extent(symbol), values[number]});
  }

  void add_formula() {
    const auto any = [&] { return all[between(0, std::ssize(all) - 1)]; };
    const int64_t operation = between(0, 10);
    const std::array operands = {between(0, 1) == 0 ? all.back() : any(), any(), any()};
    const std::optional<Twin> twin = combined(operation, operands[0], operands[1], operands[2]);
    if (!twin || std::max(std::abs(twin->value), std::abs(twin->extent.typical())) > kLargest) return;
    RC_LOG() << "operation " << operation << ": " << to_string(twin->extent) << " = " << twin->value << '\n';
    all.push_back(*twin);
  }
};

RC_GTEST_PROP(Extent, HasTheValueOfItsFormulaHoweverItWasSimplified, ()) {
  const Formulas formulas;
  Substitution value_of = substitution_of(formulas.values);
  for (const auto& [extent, value] : formulas.all) RC_ASSERT(value_of(extent).fixed() == value);
}

RC_GTEST_PROP(Extent, KeepsItsValueWhenItsSymbolsAreReplacedOneByOne, ()) {
  const Formulas formulas;
  Extent extent = formulas.all.back().extent;
  for (const auto& known : formulas.values) {
    extent = Substitution([&](const Symbol& symbol) {
      return symbol.number == known.first ? Extent(known.second) : Extent(symbol);
    })(extent);
    RC_ASSERT_FALSE(extent.symbols().contains(known.first));
  }
  RC_ASSERT(extent.fixed() == formulas.all.back().value);
}

RC_GTEST_PROP(Extent, StaysWithinItsBounds, ()) {
  const Formulas formulas;
  for (const auto& [extent, value] : formulas.all) {
    RC_ASSERT(extent.least() <= value);
    RC_ASSERT(value <= extent.most());
  }
}

RC_GTEST_PROP(Extent, ProvesOnlyWhatIsTrue, ()) {
  const Formulas formulas;
  const Twin& a = formulas.all.back();
  for (const Twin& b : formulas.all) {
    if (a.extent == b.extent) RC_ASSERT(a.value == b.value);
    if ((a.extent <= b.extent).always()) RC_ASSERT(a.value <= b.value);
    if ((a.extent <= b.extent).never()) RC_ASSERT(a.value > b.value);
    if (equal(a.extent, b.extent).never()) RC_ASSERT(a.value != b.value);
  }
}

}  // namespace
}  // namespace graph_tune
