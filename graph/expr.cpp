#include "graph/expr.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

using enum FnTraits::Kind;

// By their numbers.
// clang-format off
constexpr FnTraits kTraits[] = {
    {Fn::kInput, "in"}, {Fn::kConstant, "constant"}, {Fn::kPosition, "pos"},
    {Fn::kCast, "cast", 1}, {Fn::kNeg, "neg", 1}, {Fn::kAbs, "abs", 1}, {Fn::kNot, "not", 1, kBitwise},
    {Fn::kFloor, "floor", 1, kRounding}, {Fn::kCeil, "ceil", 1, kRounding}, {Fn::kRound, "round", 1, kRounding},
    {Fn::kSqrt, "sqrt", 1, kReal}, {Fn::kExp, "exp", 1, kElementary}, {Fn::kLog, "log", 1, kElementary},
    {Fn::kSin, "sin", 1, kLibraryCall}, {Fn::kCos, "cos", 1, kLibraryCall}, {Fn::kTanh, "tanh", 1, kElementary},
    {Fn::kErf, "erf", 1, kElementary}, {Fn::kSigmoid, "sigmoid", 1, kElementary},
    {Fn::kSum, "sum", 1, kReduction}, {Fn::kProduct, "product", 1, kReduction},
    {Fn::kLargest, "largest", 1, kReduction}, {Fn::kSmallest, "smallest", 1, kReduction},
    {Fn::kAdd, "add", 2}, {Fn::kSub, "sub", 2}, {Fn::kMul, "mul", 2}, {Fn::kDiv, "div", 2}, {Fn::kRem, "rem", 2},
    {Fn::kPow, "pow", 2, kLibraryCall}, {Fn::kMin, "min", 2}, {Fn::kMax, "max", 2},
    {Fn::kAnd, "and", 2, kBitwise}, {Fn::kOr, "or", 2, kBitwise}, {Fn::kXor, "xor", 2, kBitwise},
    {Fn::kEqual, "eq", 2, kComparison}, {Fn::kLess, "lt", 2, kComparison}, {Fn::kLessEqual, "le", 2, kComparison},
    {Fn::kSelect, "select", 3},
    {Fn::kLog1p, "log1p", 1, kElementary}, {Fn::kExpm1, "expm1", 1, kElementary},
    {Fn::kGelu, "gelu", 1, kElementary}, {Fn::kGate, "gate", 2, kElementary},
    {Fn::kQuantize, "quantize", 3}, {Fn::kDequantize, "dequantize", 3}, {Fn::kCount, "count"},
};
// clang-format on
static_assert(std::ranges::all_of(kTraits, [](const FnTraits& traits) {
  return &traits - kTraits == static_cast<int>(traits.fn);
}));

int append(Expr& expr, const Term& term) {
  expr.terms.push_back(term);
  return static_cast<int>(expr.terms.size()) - 1;
}

bool names_its_type(Fn fn) { return fn == Fn::kCast || fn == Fn::kQuantize || fn == Fn::kDequantize; }

std::string term_text(const Term& term) {
  const std::string_view name = traits_of(term.fn).name;
  const std::string suffix = term.dtype == DType::kFloat32 ? "" : ":" + to_string(term.dtype);
  if (term.fn == Fn::kConstant) {
    if (suffix.empty())
      return fmt::format("{}{}", static_cast<float>(term.real), is_parameter(term) ? 'p' : 'f');
    return is_real(term.dtype) ? fmt::format("{}f{}", term.real, suffix)
                               : fmt::format("{}{}", term.integer, suffix);
  }
  if (term.fn == Fn::kCount) return std::string(name) + suffix;
  if (term.fn == Fn::kPosition) return fmt::format("{}{}", name, term.integer);
  if (term.fn == Fn::kInput) return fmt::format("{}{}{}", name, term.integer, suffix);
  return fmt::format("{}{}({}){}", term.exact ? "!" : "", name,
                     fmt::join(term.args.begin(), term.args.begin() + arity(term.fn), ","),
                     names_its_type(term.fn) ? suffix : "");
}

[[noreturn]] void refuse(std::string_view part) {
  throw InputError(fmt::format("\"{}\" makes no sense in an expression", part));
}

// Removes and returns the text before the first `separator`, or all of it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

template <class T>
T parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) refuse(text);
  return value;
}

DType parse_dtype(std::string_view text) {
  if (text.empty()) return DType::kFloat32;
  if (const auto dtype = dtype_named(text)) return *dtype;

  refuse(text);
}

int parse_call(Expr& expr, std::string_view call, DType dtype) {
  std::string_view list = call.substr(0, call.size() - 1);
  const bool exact = list.starts_with('!');
  const auto* found =
      std::ranges::find(kTraits, take_until(list, '(').substr(exact ? 1 : 0), &FnTraits::name);
  if (found == std::end(kTraits)) refuse(call);
  const Fn fn = found->fn;
  std::array<int, 3> args = {-1, -1, -1};
  for (int i = 0; i < arity(fn); ++i) {
    args[i] = parse_number<int>(take_until(list, ','));
    if (args[i] < 0 || args[i] >= std::ssize(expr.terms)) refuse(call);
  }
  if (arity(fn) == 0 || !list.empty()) refuse(call);
  const int term =
      names_its_type(fn) ? append(expr, {fn, dtype, args}) : expr.apply(fn, args[0], args[1], args[2]);
  expr.terms[term].exact = exact;
  return term;
}

int parse_term(Expr& expr, std::string_view text) {
  const std::string_view body = take_until(text, ':');
  const DType dtype = parse_dtype(text);
  if (body.ends_with(')')) return parse_call(expr, body, dtype);
  if (body == "count") return expr.count(dtype);
  if (body.ends_with('f')) return expr.real(parse_number<double>(body.substr(0, body.size() - 1)), dtype);
  if (body.ends_with('p')) return expr.parameter(parse_number<double>(body.substr(0, body.size() - 1)));
  if (body.starts_with("in")) return expr.input(parse_number<int>(body.substr(2)), dtype);
  if (body.starts_with("pos")) return expr.position(parse_number<int>(body.substr(3)));
  return expr.integer(parse_number<int64_t>(body), dtype);
}

}  // namespace

const FnTraits& traits_of(Fn fn) { return kTraits[static_cast<int>(fn)]; }

int Expr::input(int number, DType dtype) {
  return append(*this, {.fn = Fn::kInput, .dtype = dtype, .integer = number});
}

int Expr::real(double value, DType dtype) {
  if (dtype == DType::kFloat32) value = static_cast<float>(value);
  return append(*this, {.fn = Fn::kConstant, .dtype = dtype, .real = value});
}

int Expr::parameter(double value) {
  return append(*this, {.fn = Fn::kConstant, .integer = 1, .real = static_cast<float>(value)});
}

int Expr::quantize(int value, int scale, int zero, DType dtype) {
  return append(*this, {Fn::kQuantize, dtype, {value, scale, zero}});
}

int Expr::dequantize(int value, int scale, int zero) {
  return append(*this, {Fn::kDequantize, DType::kFloat32, {value, scale, zero}});
}

int Expr::integer(int64_t value, DType dtype) {
  if (is_real(dtype)) return real(static_cast<double>(value), dtype);
  return append(*this, {.fn = Fn::kConstant, .dtype = dtype, .integer = value});
}

int Expr::position(int axis) {
  return append(*this, {.fn = Fn::kPosition, .dtype = DType::kInt64, .integer = axis});
}

int Expr::count(DType dtype) { return append(*this, {Fn::kCount, dtype}); }

int Expr::cast(int value, DType dtype) {
  if (terms[value].dtype == dtype && value + 1 == std::ssize(terms)) return value;
  return append(*this, {Fn::kCast, dtype, {value, -1, -1}});
}

int Expr::apply(Fn fn, int a, int b, int c) {
  return append(*this,
                {fn, is_comparison(fn) ? DType::kBool : terms[fn == Fn::kSelect ? b : a].dtype, {a, b, c}});
}

bool is_quantised(const Expr& expr) {
  return std::ranges::any_of(
      expr.terms, [](const Term& term) { return term.fn == Fn::kQuantize || term.fn == Fn::kDequantize; });
}

DType input_type(const Expr& expr, int number) {
  const auto found = std::ranges::find_if(
      expr.terms, [&](const Term& term) { return term.fn == Fn::kInput && term.integer == number; });
  return found != expr.terms.end() ? found->dtype : DType::kFloat32;
}

Expr identity_expr(DType dtype) {
  Expr expr;
  expr.input(0, dtype);
  return expr;
}

bool is_mean(const Expr& expr, const Term& term) {
  return term.fn == Fn::kDiv && term.dtype == DType::kFloat32 && expr.terms[term.args[0]].fn == Fn::kSum &&
         (expr.terms[term.args[1]].fn == Fn::kConstant || expr.terms[term.args[1]].fn == Fn::kCount);
}

double divisor_of_mean(const Expr& expr, const Term& mean, int64_t count) {
  const double constant = expr.terms[mean.args[1]].real;
  return expr.terms[mean.args[1]].fn == Fn::kCount || constant == static_cast<float>(count)
             ? static_cast<double>(count)
             : constant;
}

std::vector<int> count_uses(const Expr& expr) {
  std::vector<int> uses(expr.terms.size());
  for (const Term& term : expr.terms) {
    for (int i = 0; i < arity(term.fn); ++i) ++uses[term.args[i]];
  }
  return uses;
}

std::vector<bool> varying_terms(const Expr& expr, const std::vector<bool>& input_varies,
                                const std::vector<int>& reduced_axes) {
  std::vector<bool> varies;
  for (const Term& term : expr.terms) {
    bool value = false;
    if (term.fn == Fn::kInput) {
      value = input_varies[term.integer];
    } else if (term.fn == Fn::kPosition) {
      value = std::ranges::count(reduced_axes, term.integer) > 0;
    } else if (!is_reduction(term.fn)) {
      for (int i = 0; i < arity(term.fn); ++i) value = value || varies[term.args[i]];
    }
    varies.push_back(value);
  }
  return varies;
}

std::string to_string(const Expr& expr) {
  std::string text;
  for (const Term& term : expr.terms) text += (text.empty() ? "" : " ") + term_text(term);
  return text;
}

Expr parse_expr(std::string_view text) {
  Expr expr;
  do {
    parse_term(expr, take_until(text, ' '));
  } while (!text.empty());
  return expr;
}

}  // namespace graph_tune
