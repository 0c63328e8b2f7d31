// Functions of one tensor, element by element.
#include <algorithm>
#include <limits>
#include <numbers>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Scalar (*kBody)(const OperatorUse&, Scalar)>
Results each(OperatorUse& use) {
  Formula f(use.builder);
  return {f.map(kBody(use, f.input(use.tensor(0))))};
}

template <Scalar (*kBody)(const OperatorUse&, Scalar)>
Results each_float(OperatorUse& use) {
  use.real_tensor(0);
  return each<kBody>(use);
}

template <Fn kFn>
Scalar plain(const OperatorUse&, Scalar x) {
  return apply(kFn, x);
}

// Integers are whole already.
template <Fn kFn>
Scalar rounded(const OperatorUse&, Scalar x) {
  return is_real(x.dtype()) ? apply(kFn, x) : x;
}

Scalar relu(const OperatorUse&, Scalar x) { return max(0, x); }
Scalar reciprocal(const OperatorUse&, Scalar x) { return 1 / x; }
Scalar is_nan(const OperatorUse&, Scalar x) { return !equal(x, x); }
Scalar softsign(const OperatorUse&, Scalar x) { return x / (abs(x) + 1); }
Scalar hard_swish(const OperatorUse&, Scalar x) { return x * min(1, max(0, x * (1.0 / 6) + 0.5)); }

Scalar sign(const OperatorUse&, Scalar x) {
  const Scalar at_most_one = select(0 < x, 1, x);
  return traits_of(x.dtype()).kind == DTypeTraits::kUnsigned ? at_most_one : select(x < 0, -1, at_most_one);
}

Scalar tangent(const OperatorUse&, Scalar x) {
  const Scalar sine = apply(Fn::kSin, x);
  return sine / apply(Fn::kCos, x);
}

// A least-squares fit of atan(t) / t in t^2 on [0, 1]; a larger magnitude goes through its reciprocal.
Scalar arc_tangent(const OperatorUse&, Scalar x) {
  constexpr double kHighestFirst[] = {0.00289471414, -0.0162628432, 0.0430388686,
                                      -0.0753735653, 0.10658923,    -0.142092225,
                                      0.199935421,   -0.333331424,  1};
  const Scalar size = abs(x);
  const Scalar is_large = 1 < size;
  const Scalar t = select(is_large, 1 / size, size);
  const Scalar square = t * t;
  Scalar sum = square * kHighestFirst[0] + kHighestFirst[1];
  for (const double coefficient : std::span(kHighestFirst).subspan(2)) sum = sum * square + coefficient;
  const Scalar small = sum * t;
  const Scalar angle = select(is_large, std::numbers::pi / 2 - small, small);
  const Scalar is_negative = x < 0;
  return select(is_negative, -angle, angle);
}

Scalar arc_sine(const OperatorUse& use, Scalar x) {
  const Scalar below = 1 - x;
  return arc_tangent(use, x / sqrt(below * (1 + x)));
}

Scalar arc_cosine(const OperatorUse& use, Scalar x) {
  const Scalar below = 1 - x;
  return arc_tangent(use, sqrt(below / (1 + x))) * 2;
}

Scalar hyperbolic_cosine(const OperatorUse&, Scalar x) {
  const Scalar half = exp(abs(x) - std::numbers::ln2);
  return half + 0.25 / half;
}

// A difference of exponentials would lose the digits of a small result.
Scalar hyperbolic_sine(const OperatorUse& use, Scalar x) {
  const Scalar ratio = tanh(x);
  return ratio * hyperbolic_cosine(use, x);
}

Scalar is_inf(const OperatorUse& use, Scalar x) {
  const bool negative = use.flag("detect_negative", true);
  const bool positive = use.flag("detect_positive", true);
  if (negative && positive) return equal(abs(x), kInfinity);
  if (negative || positive) return equal(x, positive ? kInfinity : -kInfinity);
  return x < x;
}

// A NaN fails the comparison and so passes through.
Scalar below_zero(Scalar x, Scalar replacement) { return select(x < 0, replacement, x); }

Scalar leaky_relu(const OperatorUse& use, Scalar x) { return below_zero(x, x * use.real("alpha", 0.01F)); }
Scalar elu(const OperatorUse& use, Scalar x) {
  return below_zero(x, apply(Fn::kExpm1, x) * use.real("alpha", 1));
}

Scalar celu(const OperatorUse& use, Scalar x) {
  const float alpha = use.real("alpha", 1);
  return below_zero(x, apply(Fn::kExpm1, x / alpha) * alpha);
}

Scalar selu(const OperatorUse& use, Scalar x) {
  return below_zero(x, apply(Fn::kExpm1, x) * use.real("alpha", 1.67326319F)) *
         use.real("gamma", 1.05070102F);
}

Scalar thresholded_relu(const OperatorUse& use, Scalar x) { return select(use.real("alpha", 1) < x, x, 0); }

Scalar hard_sigmoid(const OperatorUse& use, Scalar x) {
  return min(1, max(0, x * use.real("alpha", 0.2F) + use.real("beta", 0.5F)));
}

// In this form no large input overflows.
Scalar softplus(const OperatorUse&, Scalar x) {
  const Scalar tail = apply(Fn::kLog1p, exp(-abs(x)));
  return max(0, x) + tail;
}

// With s = sigmoid(x), tanh(softplus(x)) is s (2 - s) / (1 + (1 - s)^2).
Scalar mish(const OperatorUse&, Scalar x) {
  const Scalar rest = apply(Fn::kSigmoid, -x);
  const Scalar below = rest * rest + 1;
  const Scalar factor = (rest + 1) / below;
  return apply(Fn::kGate, x, x) * factor;
}

Scalar swish(const OperatorUse& use, Scalar x) {
  const float alpha = use.real("alpha", 1);
  return apply(Fn::kGate, x, alpha == 1 ? x : x * alpha);
}

// (1 + tanh(u)) / 2 is sigmoid(2 u).
Scalar gelu(const OperatorUse& use, Scalar x) {
  if (use.choice("approximate", {"none", "tanh"}) == "none") return apply(Fn::kGelu, x);
  const double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return apply(Fn::kGate, x, x * (x * x * (0.044715 * slope) + slope));
}

// log(x + sqrt(x^2 + sign)), given `excess`, by which that argument is above 1. Where x^2 would overflow, the
// root is x.
Scalar area(Scalar x, Scalar excess) {
  const Scalar is_large = 1e9 < x;
  const Scalar far = log(x) + std::numbers::ln2;
  return select(is_large, far, apply(Fn::kLog1p, excess));
}

Scalar area_sine(const OperatorUse&, Scalar x) {
  const Scalar size = abs(x);
  const Scalar square = size * size;
  const Scalar result = area(size, size + square / (sqrt(square + 1) + 1));
  const Scalar is_negative = x < 0;
  return select(is_negative, -result, result);
}

Scalar area_cosine(const OperatorUse&, Scalar x) {
  const Scalar above = x - 1;
  const Scalar root = sqrt(above);
  return area(x, above + root * sqrt(x + 1));
}

Scalar area_tangent(const OperatorUse&, Scalar x) {
  const Scalar up = apply(Fn::kLog1p, x);
  return (up - apply(Fn::kLog1p, -x)) * 0.5;
}

// These two are left only as activations of recurrent operators.
Scalar affine(const OperatorUse& use, Scalar x) { return x * use.real("alpha", 1) + use.real("beta", 0); }
Scalar scaled_tanh(const OperatorUse& use, Scalar x) {
  return tanh(x * use.real("beta", 1)) * use.real("alpha", 1);
}

struct RecurrentActivation {
  std::string_view name;
  Scalar (*body)(const OperatorUse&, Scalar);
  int parameters = 0;
};

constexpr RecurrentActivation kRecurrentActivations[] = {
    {"affine", affine, 2},
    {"elu", elu, 1},
    {"hardsigmoid", hard_sigmoid, 2},
    {"leakyrelu", leaky_relu, 1},
    {"relu", relu},
    {"scaledtanh", scaled_tanh, 2},
    {"sigmoid", plain<Fn::kSigmoid>},
    {"softplus", softplus},
    {"softsign", softsign},
    {"tanh", plain<Fn::kTanh>},
    {"thresholdedrelu", thresholded_relu, 1},
};

Results clip(OperatorUse& use) {
  Formula f(use.builder);
  Scalar x = f.input(use.tensor(0));
  if (use.find("min") != nullptr) x = max(use.real("min"), x);
  if (use.has(1)) x = max(f.parameter(use.tensor(1)), x);
  if (use.find("max") != nullptr) x = min(use.real("max"), x);
  if (use.has(2)) x = min(f.parameter(use.tensor(2)), x);
  return {f.map(x)};
}

Results swiglu(OperatorUse& use) {
  Formula f(use.builder);
  const Scalar gate = swish(use, f.input(use.real_tensor(0)));
  return {f.map(gate * f.input(use.tensor(1)))};
}

Results prelu(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId data = use.tensor(0);
  NodeId slope = use.tensor(1);
  if (use.opset < 7 && b.rank(slope) == 1 && b.rank(data) > 2) {  // one slope for each channel
    Extents shape(b.rank(data) - 1, 1);
    shape[0] = b.shape(slope)[0];
    slope = b.reshape(slope, shape);
  }
  Formula f(b);
  const Scalar x = f.input(data);
  return {f.map(below_zero(x, x * f.input(slope)))};
}

constexpr Operator kOperators[] = {
    {"Abs", 1, "", each<plain<Fn::kAbs>>},
    {"Acos", 1, "", each_float<arc_cosine>},
    {"Acosh", 1, "", each_float<area_cosine>},
    {"Asin", 1, "", each_float<arc_sine>},
    {"Asinh", 1, "", each_float<area_sine>},
    {"Atan", 1, "", each_float<arc_tangent>},
    {"Atanh", 1, "", each_float<area_tangent>},
    {"BitwiseNot", 1, "", each<plain<Fn::kNot>>},
    {"Ceil", 1, "", each<rounded<Fn::kCeil>>},
    {"Celu", 1, "alpha", each_float<celu>},
    {"Clip", 3, "max min", clip},
    {"Cos", 1, "", each<plain<Fn::kCos>>},
    {"Cosh", 1, "", each_float<hyperbolic_cosine>},
    {"Elu", 1, "alpha", each_float<elu>},
    {"Erf", 1, "", each<plain<Fn::kErf>>},
    {"Exp", 1, "", each<plain<Fn::kExp>>},
    {"Floor", 1, "", each<rounded<Fn::kFloor>>},
    {"Gelu", 1, "approximate", each_float<gelu>},
    {"HardSigmoid", 1, "alpha beta", each_float<hard_sigmoid>},
    {"HardSwish", 1, "", each_float<hard_swish>},
    {"IsInf", 1, "detect_negative detect_positive", each_float<is_inf>},
    {"IsNaN", 1, "", each_float<is_nan>},
    {"LeakyRelu", 1, "alpha", each_float<leaky_relu>},
    {"Log", 1, "", each<plain<Fn::kLog>>},
    {"Mish", 1, "", each_float<mish>},
    {"Neg", 1, "", each<plain<Fn::kNeg>>},
    {"Not", 1, "", each<plain<Fn::kNot>>},
    {"PRelu", 2, "", prelu},
    {"Reciprocal", 1, "", each_float<reciprocal>},
    {"Relu", 1, "", each<relu>},
    {"Round", 1, "", each<rounded<Fn::kRound>>},
    {"Selu", 1, "alpha gamma", each_float<selu>},
    {"Sigmoid", 1, "", each<plain<Fn::kSigmoid>>},
    {"Sign", 1, "", each<sign>},
    {"Sin", 1, "", each<plain<Fn::kSin>>},
    {"Sinh", 1, "", each_float<hyperbolic_sine>},
    {"Softplus", 1, "", each_float<softplus>},
    {"Softsign", 1, "", each_float<softsign>},
    {"Sqrt", 1, "", each<plain<Fn::kSqrt>>},
    {"SwiGLU", 2, "alpha", swiglu},
    {"Swish", 1, "alpha", each_float<swish>},
    {"Tan", 1, "", each_float<tangent>},
    {"Tanh", 1, "", each<plain<Fn::kTanh>>},
    {"ThresholdedRelu", 1, "alpha", each_float<thresholded_relu>},
};

}  // namespace

std::vector<Activation> listed_activations(const OperatorUse& use, const std::vector<std::string>& usual) {
  // Only the activations that have a parameter take one from its list.
  std::pair<const char*, std::vector<float>> lists[] = {
      {"alpha", use.reals("activation_alpha", std::vector<float>())},
      {"beta", use.reals("activation_beta", std::vector<float>())}};
  std::vector<Activation> activations;
  for (std::string name : use.texts("activations", usual)) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    const auto* found = std::ranges::find(kRecurrentActivations, name, &RecurrentActivation::name);
    if (found == std::end(kRecurrentActivations)) refuse("the activation \"{}\"", name);
    OperatorUse own{.builder = use.builder};
    for (auto& [parameter, values] : std::span(lists).first(found->parameters)) {
      if (values.empty()) continue;
      own.attributes.push_back({.name = parameter, .value = values.front()});
      values.erase(values.begin());
    }
    activations.emplace_back([own, body = found->body](Scalar x) { return body(own, x); });
  }
  if (activations.size() < usual.size())
    reject("it has {} activations, but needs {}", activations.size(), usual.size());
  return activations;
}

std::span<const Operator> activation_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
