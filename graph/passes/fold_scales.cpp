#include <algorithm>
#include <cmath>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/rewriter.h"
#include "graph/reference.h"
#include "graph/reference/walk.h"

namespace graph_tune::passes {
namespace {

// The term `last` of an epilogue is sum * scale + shift, channel by channel.
struct Affine {
  int last = 0;
  int steps = 0;
  bool scales = false;
  bool shifts = false;
  std::vector<double> scale;
  std::vector<double> shift;

  // Applies an addition, subtraction, multiplication or division with `values`.
  void apply(Fn fn, std::span<const float> values, bool values_first) {
    const bool multiplies = fn == Fn::kMul || fn == Fn::kDiv;
    const bool negates = fn == Fn::kSub && values_first;
    for (size_t c = 0; c < values.size(); ++c) {
      const double value = values[c];
      const double factor = fn == Fn::kMul ? value : fn == Fn::kDiv ? 1 / value : negates ? -1 : 1;
      scale[c] *= factor;
      if (shifts) shift[c] *= factor;
      if (!multiplies) shift[c] += fn == Fn::kSub && !negates ? -value : value;
    }
    scales = scales || multiplies || negates;
    shifts = shifts || !multiplies;
    ++steps;
  }
};

class Folder {
 public:
  Folder(Rewriter& graph, const Node& node)
      : graph_(graph),
        node_(node),
        terms_(epilogue_of(node)->terms),
        axis_(node.as<op::Conv>() ? 1 : node.type.rank() - 1),
        per_channel_{DType::kFloat32, Shape(node.type.rank(), 1)} {
    per_channel_.shape[axis_] = node.type.shape[axis_].fixed();
  }

  std::optional<NodeId> fold() {
    const Affine affine = leading_affine();
    const auto is_finite = [](double x) { return std::isfinite(static_cast<float>(x)); };
    if (affine.steps == 0 || (affine.steps == 1 && opens_with_bias(graph_.built(), node_)) ||
        !std::ranges::all_of(affine.scale, is_finite) || !std::ranges::all_of(affine.shift, is_finite)) {
      return std::nullopt;
    }
    // Narrow weights stay as they are, and their scale is an operand.
    const bool scales_weights = affine.scales && has_float_weights(graph_.built(), node_);
    const bool scales_sum = affine.scales && !scales_weights;
    if (scales_sum && affine.steps <= (affine.shifts ? 2 : 1)) return std::nullopt;
    const std::optional<Tensor> weights = scales_weights ? scaled_weights(affine.scale) : Tensor();
    if (!weights) return std::nullopt;
    Composer composer;
    int biased = composer.sum(node_);
    const auto apply = [&](Fn fn, const std::vector<double>& values) {
      Tensor operand(per_channel_);
      std::ranges::copy(values, operand.values<float>().begin());
      biased = composer.apply(fn, biased, composer.operand(graph_.add_constant(operand)));
    };
    if (scales_sum) apply(Fn::kMul, affine.scale);
    if (affine.shifts) apply(Fn::kAdd, affine.shift);
    // The affine part becomes input 0 of what is left; the terms before it die.
    Node folded = node_;
    Expr rest{terms_};
    rest.terms[affine.last] = {.fn = Fn::kInput};
    folded = with_epilogue(folded, {rest, {node_.inputs.begin() + 1, node_.inputs.end()}});
    if (scales_weights) folded.inputs[1] = graph_.add_constant(*weights);
    return graph_.add(with_epilogue(folded, composer.finish(composer.expand_epilogue(folded, biased))));
  }

 private:
  // Null unless the epilogue's input is a constant that varies along the channels at most.
  const Tensor* channel_constant(int64_t input) const {
    const Tensor* value = input == 0 ? nullptr : graph_.constant(node_.inputs[input + 1]);
    return value != nullptr && value->dtype() == DType::kFloat32 &&
                   value->type().elements() == value->shape()[axis_]
               ? value
               : nullptr;
  }

  // The value of a term that is made of channel constants alone.
  Tensor channel_values(int term) const {
    Composer composer;
    std::vector<int> arguments(node_.inputs.size() - 1);
    for (int i = 0; i < std::ssize(arguments); ++i) arguments[i] = composer.operand(i);
    const Formula formula =
        composer.finish(composer.expand({{terms_.begin(), terms_.begin() + term + 1}}, arguments));
    std::vector<Tensor> values(formula.inputs.size());
    std::ranges::transform(formula.inputs, values.begin(),
                           [&](int input) { return *channel_constant(input); });
    return evaluate(op::Map{formula.expr}, values, per_channel_);
  }

  Affine leading_affine() const {
    std::vector<bool> input_varies(node_.inputs.size() - 1);
    for (int i = 0; i < std::ssize(input_varies); ++i) input_varies[i] = channel_constant(i) == nullptr;
    const std::vector<bool> varies = varying_terms({terms_}, input_varies, {});
    const std::vector<int> uses = count_uses(Expr{terms_});

    Affine affine;
    if (terms_[0] != Term{.fn = Fn::kInput} || std::ranges::count(terms_, terms_[0]) > 1) return affine;
    affine.scale.assign(per_channel_.elements(), 1);
    affine.shift.assign(per_channel_.elements(), 0);
    for (int t = 1; t < std::ssize(terms_) && uses[affine.last] == 1; ++t) {
      const Term& term = terms_[t];
      if (std::ranges::count(term.args, affine.last) == 0) continue;
      const bool values_first = term.args[1] == affine.last;
      const int other = term.args[values_first ? 0 : 1];
      if (!is_arithmetic(term.fn) || term.exact || varies[other] || (term.fn == Fn::kDiv && values_first))
        break;
      const Tensor values = channel_values(other);
      affine.apply(term.fn, values.values<float>(), values_first);
      affine.last = t;
    }
    return affine;
  }

  // Nothing if a weight would overflow.
  std::optional<Tensor> scaled_weights(const std::vector<double>& scale) const {
    const Tensor& weights = *graph_.constant(node_.inputs[1]);
    const reference::AroundAxis around(weights.shape(), node_.as<op::Conv>() ? 0 : axis_);
    Tensor scaled(weights.type());
    const float* from = weights.values<float>().data();
    float* to = scaled.values<float>().data();
    bool overflows = false;
    for (int64_t outer = 0; outer < around.outer; ++outer) {
      for (const double factor : scale) {
        for (int64_t i = 0; i < around.inner; ++i, ++from, ++to) {
          *to = static_cast<float>(*from * factor);
          overflows |= std::isinf(*to) && !std::isinf(*from);
        }
      }
    }
    return overflows ? std::nullopt : std::optional(scaled);
  }

  Rewriter& graph_;
  const Node& node_;
  const std::vector<Term>& terms_;
  int axis_;  // of the result's channels
  TensorType per_channel_;
};

}  // namespace

bool fold_scales(Graph& source) {
  return rewrite(source, [](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    if (epilogue_of(node) == nullptr || graph.constant(node.inputs[1]) == nullptr) return std::nullopt;
    return Folder(graph, node).fold();
  });
}

}  // namespace graph_tune::passes
