#include "graph/open_dimensions.h"

namespace graph_tune {
namespace {

// The greatest n from `low` to `high` for which `holds`, which does for `low`, and never does again once it
// fails.
int64_t last_that(int64_t low, int64_t high, const std::function<bool(int64_t)>& holds) {
  while (low < high) {
    const int64_t middle = high - (high - low) / 2;
    std::tie(low, high) = holds(middle) ? std::pair(middle, high) : std::pair(low, middle - 1);
  }
  return low;
}

// Takes the values off both ends of a range for which a margin of that one symbol is negative.
Symbol narrowed(Symbol symbol, const Extent& margin, const std::string& message) {
  const auto fails_from = [&](int64_t least, int64_t most) {
    try {
      Extent within = least == most ? least : Extent({symbol.number, "", least, most});
      return Condition{Substitution([&](const Symbol&) { return within; })(margin)}.never();
    } catch (const InputError&) {
      return false;
    }
  };
  const auto [least, most] = std::pair(symbol.least, symbol.most);
  if (fails_from(least, least)) {
    symbol.least = last_that(least, most, [&](int64_t n) { return fails_from(least, n); }) + 1;
    symbol.why_least = message;
  }
  if (fails_from(most, most)) {
    symbol.most =
        most - last_that(0, most - least, [&](int64_t n) { return fails_from(most - n, most); }) - 1;
    symbol.why_most = message;
  }
  return symbol;
}

}  // namespace

Extent OpenDimensions::add(Symbol symbol, const Shape& values) {
  const int number = symbol.number = count() + 1;
  for (size_t i = 0; i < samples_.size(); ++i) samples_[i][number] = values[i];
  return solution_[number] = Extent(std::move(symbol));
}

Shape OpenDimensions::sampled(const Extent& extent) const {
  Shape values;
  for (const SymbolValues& sample : samples_) values.push_back(substitution_of(sample)(extent).fixed());
  return values;
}

bool OpenDimensions::is_open(const Extent& extent) const {
  return std::ranges::all_of(extent.symbols(),
                             [&](const auto& entry) { return solution_.contains(entry.first); });
}

Substitution OpenDimensions::solution() const {
  return Substitution([this](const Symbol& symbol) {
    const auto found = solution_.find(symbol.number);
    return found != solution_.end() ? found->second : Extent(symbol);
  });
}

void OpenDimensions::replace(const Symbol& symbol, const Extent& by) {
  Substitution replacing(
      [&](const Symbol& other) { return other.number == symbol.number ? by : Extent(other); });
  for (auto& [number, extent] : solution_) extent = replacing(extent);
  ++revision_;
}

// The graph so far counts on the symbol's range, so what takes its place must keep to that.
void OpenDimensions::eliminate(const Symbol& symbol, const Extent& by) {
  replace(symbol, by);
  const auto keep = [&](const Condition& condition, const std::string& message) {
    bound(condition, message);
    eliminated_bounds_.push_back({op::Control::Kind::kRequire, condition, message});
  };
  if (symbol.least > 0) keep(by >= symbol.least, symbol.why_least);
  if (symbol.most < kMaxElements) keep(by <= symbol.most, symbol.why_most);
}

void OpenDimensions::equate(const Extent& a, const Extent& b, bool is_required) {
  if (!(is_required || specialises_) || !is_open(a) || !is_open(b)) return;
  Substitution solved = solution();
  Extent gone = solved(a);
  Extent kept = solved(b);
  if (gone.symbol() == nullptr || (kept.symbol() != nullptr && kept.symbol()->number > gone.symbol()->number))
    std::swap(gone, kept);
  const Symbol* symbol = gone.symbol();
  if (symbol != nullptr && !kept.symbols().contains(symbol->number) && sampled(gone) == sampled(kept))
    eliminate(*symbol, kept);
}

bool OpenDimensions::bound(const Condition& condition, const std::string& message) {
  if (!is_open(condition.margin)) return true;
  const Extent margin = solution()(condition.margin);
  const auto symbols = margin.symbols();
  // Each is applied once. Otherwise two such as "even" and "odd" would take turns through the whole range.
  if (symbols.size() != 1 || !applied_bounds_.insert(margin.fingerprint()).second) return true;
  const Symbol& symbol = *symbols.begin()->second;
  Symbol within = narrowed(symbol, margin, message);
  if (within.least > within.most) return false;
  within.typical = std::clamp(within.typical, within.least, within.most);
  // The limit on elements bounds every dimension, which alone is not worth rewriting a graph for.
  const bool is_shorter = within.most < (revision_ > 0 ? symbol.most : kLongAxis);
  if (within.least > symbol.least || is_shorter) replace(symbol, Extent(within));
  return true;
}

void OpenDimensions::fix(const Extent& extent) {
  if (!is_open(extent)) return;
  const Extent varying = solution()(extent);
  for (const auto& [number, symbol] : varying.symbols()) {
    const Shape values = sampled(Extent(*symbol));
    if (values == Shape(values.size(), values[0])) eliminate(*symbol, values[0]);
  }
}

std::optional<bool> OpenDimensions::decide(const Condition& condition) {
  if (!is_open(condition.margin)) return std::nullopt;
  const bool holds = sampled(condition.margin)[typical_] >= 0;
  assumptions_.push_back(holds ? condition : !condition);
  return holds;
}

std::vector<op::Control> OpenDimensions::leftover_bounds() const {
  Substitution solved = solution();
  std::vector<op::Control> bounds = eliminated_bounds_;
  for (op::Control& control : bounds) control.condition.margin = solved(control.condition.margin);
  std::erase_if(bounds, [](const op::Control& control) { return control.condition.always(); });
  return bounds;
}

std::vector<Condition> OpenDimensions::assumptions() const {
  // A range may have been narrowed under an assumption, and then must not prove it.
  Substitution widened(
      [](const Symbol& symbol) { return Extent({symbol.number, symbol.name, 0, kMaxElements}); });
  Substitution solved([&](const Symbol& symbol) { return widened(solution_.at(symbol.number)); });
  std::vector<Condition> distinct;
  for (const Condition& assumption : assumptions_) {
    const Condition condition{solved(assumption.margin)};
    if (!condition.always() && std::ranges::count(distinct, condition.margin, &Condition::margin) == 0)
      distinct.push_back(condition);
  }
  return distinct;
}

}  // namespace graph_tune
