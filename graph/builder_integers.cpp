// Folds arithmetic on shapes into expressions of the symbols.
#include <numeric>

#include "graph/builder.h"
#include "graph/dtype.h"
#include "graph/reference.h"

namespace graph_tune {
namespace {

constexpr int64_t kMostIntegers = 64;
// Beyond this, a number is no size, and its sums and products might wrap.
constexpr int64_t kLargestOperand = int64_t{1} << 40;

bool holds_sizes(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool;
}

Extent truncated_quotient(const Extent& a, const Extent& b) {
  const auto sign = [](const Extent& x) { return select(x < 0, -1, 1); };
  return sign(a) * sign(b) * (max(a, -a) / max(b, -b));
}

std::optional<Extent> apply(const Term& term, const Extent& a, const Extent& b, const Extent& c) {
  const bool is_bool = term.dtype == DType::kBool;
  switch (term.fn) {
    case Fn::kCast:
      return is_bool ? (max(a, -a) > 0).indicator() : a;
    case Fn::kNeg:
      return -a;
    case Fn::kAbs:
      return max(a, -a);
    case Fn::kNot:
      return (is_bool ? 1 : -1) - a;
    case Fn::kSum:
    case Fn::kAdd:
      return a + b;
    case Fn::kSub:
      return a - b;
    case Fn::kProduct:
    case Fn::kMul:
      return a * b;
    case Fn::kDiv:
      return truncated_quotient(a, b);
    case Fn::kRem:
      return b == 0 ? b : a - truncated_quotient(a, b) * b;
    case Fn::kSmallest:
    case Fn::kMin:
      return min(a, b);
    case Fn::kLargest:
    case Fn::kMax:
      return max(a, b);
    case Fn::kEqual:
      return equal(a, b).indicator();
    case Fn::kLess:
      return (a < b).indicator();
    case Fn::kLessEqual:
      return (a <= b).indicator();
    case Fn::kSelect:
      return select(a > 0, b, c);
    default:
      if (!is_bool) return std::nullopt;
      return term.fn == Fn::kAnd ? min(a, b) : term.fn == Fn::kOr ? max(a, b) : max(a - b, b - a);
  }
}

Tensor numbers_from(int64_t first, const Shape& shape) {
  Tensor numbers({DType::kInt64, shape});
  std::iota(numbers.values<int64_t>().begin(), numbers.values<int64_t>().end(), first);
  return numbers;
}

// For each point of `domain`, the number of the element of `shape` that broadcasts to it.
Shape sources_in(const Shape& shape, const Shape& domain) {
  const Tensor numbers = numbers_from(0, shape);
  const Tensor spread =
      evaluate(op::Map{identity_expr(DType::kInt64)}, {&numbers, 1}, {DType::kInt64, domain});
  return {spread.values<int64_t>().begin(), spread.values<int64_t>().end()};
}

struct Operand {
  Shape shape;
  Extents values;
};

std::optional<Extents> mapped(const op::Map& map, const std::vector<Operand>& inputs, const Shape& shape) {
  Shape domain = shape;
  for (const Operand& input : inputs)
    std::ranges::transform(domain, input.shape, domain.begin(),
                           [](int64_t a, int64_t b) { return std::max(a, b); });
  const size_t points = TensorType{.shape = domain}.elements();
  if (points > kMostIntegers) return std::nullopt;
  Shape kept = domain;
  for (const int axis : map.axes) kept[axis] = 1;
  const Shape rows = sources_in(kept, domain);

  std::vector<Extents> columns;
  for (const Term& term : map.expr.terms) {
    if (!holds_sizes(term.dtype) || term.fn == Fn::kPosition || term.fn == Fn::kCount) return std::nullopt;
    Extents column(points, term.integer);
    const Shape sources = term.fn == Fn::kInput ? sources_in(inputs[term.integer].shape, domain) : Shape();
    std::map<int64_t, Extent> totals;
    for (size_t i = 0; i < points && term.fn != Fn::kConstant; ++i) {
      const auto arg = [&](int number) {
        return number < arity(term.fn) ? columns[term.args[number]][i] : Extent();
      };
      const std::optional<Extent> value = term.fn == Fn::kInput      ? inputs[term.integer].values[sources[i]]
                                          : !is_reduction(term.fn)   ? apply(term, arg(0), arg(1), arg(2))
                                          : totals.contains(rows[i]) ? apply(term, totals[rows[i]], arg(0), 0)
                                                                     : arg(0);
      if (!value) return std::nullopt;
      column[i] = totals[rows[i]] = *value;
    }
    for (size_t i = 0; i < points; ++i) {
      if (is_reduction(term.fn)) column[i] = totals[rows[i]];
      if (column[i].typical() > kLargestOperand || column[i].typical() < -kLargestOperand)
        return std::nullopt;
    }
    columns.push_back(std::move(column));
  }
  Extents result(TensorType{.shape = shape}.elements());
  const Shape places = sources_in(shape, domain);
  for (size_t i = 0; i < points; ++i) result[places[i]] = columns.back()[i];
  return result;
}

// A primitive that only moves elements is run on their numbers.
std::optional<Extents> moved(const Op& op, const std::vector<Operand>& inputs, const Shape& shape) {
  const auto* scatter = std::get_if<op::Scatter>(&op);
  const bool has_indices = std::holds_alternative<op::Gather>(op) ||
                           (scatter != nullptr && scatter->combine == op::Scatter::Combine::kReplace);
  if (!has_indices && !is_view(op) && !std::holds_alternative<op::Concat>(op)) return std::nullopt;
  if (has_indices && !inputs[1].values.is_fixed()) return std::nullopt;
  Extents all;
  std::vector<Tensor> numbers;
  for (const Operand& input : inputs) {
    numbers.push_back(has_indices && numbers.size() == 1
                          ? evaluate(op::Integers{input.values}, {}, {DType::kInt64, input.shape})
                          : numbers_from(std::ssize(all), input.shape));
    all.insert(all.end(), input.values.begin(), input.values.end());
  }
  const Tensor sources = evaluate(op, numbers, {DType::kInt64, shape});
  Extents result;
  for (const int64_t source : sources.values<int64_t>()) result.push_back(all[source]);
  return result;
}

}  // namespace

std::optional<Extents> Builder::known_integers(NodeId x) const {
  if (const auto* integers = nodes_[x].as<op::Integers>()) return integers->values;
  if (value(x) == nullptr || !holds_sizes(dtype(x))) return std::nullopt;
  const Tensor wide = converted(*value(x), DType::kInt64);
  return Extents(wide.values<int64_t>().begin(), wide.values<int64_t>().end());
}

std::optional<NodeId> Builder::fold_integers(const Op& op, const std::vector<NodeId>& inputs,
                                             const ValueType& type) {
  const auto is_small = [](const ValueType& of) {
    return holds_sizes(of.dtype) && of.is_fixed() && !of.is_empty() && of.elements().fixed() <= kMostIntegers;
  };
  if (inputs.empty() || !may_fold(op, inputs.size(), type) || !is_small(type)) return std::nullopt;
  std::vector<Operand> operands;
  for (const NodeId input : inputs) {
    const std::optional<Extents> values = is_small(this->type(input)) ? known_integers(input) : std::nullopt;
    if (!values) return std::nullopt;
    operands.push_back({shape(input).fixed(), *values});
  }
  const auto* map = std::get_if<op::Map>(&op);
  const std::optional<Extents> values =
      map != nullptr ? mapped(*map, operands, type.shape.fixed()) : moved(op, operands, type.shape.fixed());
  return values ? std::optional(integers(*values, type.shape, type.dtype)) : std::nullopt;
}

}  // namespace graph_tune
