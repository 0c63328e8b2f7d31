// Softmax and the normalisations.
#include <algorithm>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

float epsilon(const OperatorUse& use) { return use.real("epsilon", 1e-5F); }

void check_stash_type(const OperatorUse& use) {
  const int64_t type = use.integer("stash_type", 1);
  if (type != static_cast<int64_t>(ElementType::kFloat32)) refuse("stash_type {}", type);
}

// Before opset 13, a softmax ran over all the axes from "axis" on.
std::vector<int> softmax_axes(const OperatorUse& use) {
  const int rank = use.builder.rank(use.real_tensor(0));
  const int axis = checked_axis(use.integer("axis", use.opset < 13 && rank > 1 ? 1 : -1), rank);
  return axis_range(axis, use.opset < 13 ? rank : axis + 1);
}

Results softmax(OperatorUse& use) { return {softmax_along(use.builder, use.tensor(0), softmax_axes(use))}; }

Results log_softmax(OperatorUse& use) {
  Formula f(use.builder, softmax_axes(use));
  const Scalar x = f.input(use.tensor(0));
  const Scalar shifted = x - f.largest(x);
  return {f.map(shifted - log(f.sum(exp(shifted))))};
}

Scalar inverse_rms(Formula& f, Scalar x, float epsilon) { return 1 / sqrt(f.mean(x * x) + epsilon); }

// A scale or bias, which may not enlarge the tensor that it applies to.
NodeId fitting(const OperatorUse& use, NodeId parameter, NodeId x) {
  Builder& b = use.builder;
  const auto misfit = [&] {
    return fmt::format("a parameter of shape {} does not fit {}", shape_text(b.shape(parameter)),
                       to_string(b.type(x)));
  };
  const Extents whole = b.broadcast(b.shape(x), b.shape(parameter));
  if (std::ssize(whole) != b.rank(x)) reject("{}", misfit());
  for (int axis = 0; axis < b.rank(x); ++axis) b.unite(whole[axis], b.shape(x)[axis], misfit);
  return parameter;
}

// Input `input`, with its axes lined up from the channels of `x` on.
NodeId per_channel(const OperatorUse& use, size_t input, NodeId x) {
  Builder& b = use.builder;
  const NodeId parameter = use.float_tensor(input, 1);
  Extents shape = b.shape(parameter);
  b.unite(shape[0], b.shape(x)[1], [&] {
    return fmt::format("input {} has {} values for {} channels", input, shape[0], b.shape(x)[1]);
  });
  shape.resize(std::max<size_t>(shape.size(), b.rank(x) - 1), 1);
  return fitting(use, b.reshape(parameter, shape), x);
}

NodeId standardise(const OperatorUse& use, NodeId data, const std::vector<int>& axes, NodeId scale,
                   std::optional<NodeId> bias) {
  Formula f(use.builder, axes);
  const Scalar x = f.input(data);
  const Scalar centred = x - f.mean(x);
  const Scalar standard = centred * inverse_rms(f, centred, epsilon(use));
  const Scalar scaled = standard * f.input(fitting(use, scale, data));
  return f.map(bias ? scaled + f.input(fitting(use, *bias, data)) : scaled);
}

std::vector<int> trailing_axes(const OperatorUse& use) {
  check_stash_type(use);
  const int rank = use.builder.rank(use.float_tensor(0));
  return axis_range(checked_axis(use.integer("axis", -1), rank), rank);
}

Results layer_normalization(OperatorUse& use) {
  const std::vector<int> axes = trailing_axes(use);
  const NodeId data = use.tensor(0);
  const auto bias = use.has(2) ? std::optional(use.float_tensor(2)) : std::nullopt;
  const NodeId result = standardise(use, data, axes, use.float_tensor(1), bias);
  if (!use.wants(1) && !use.wants(2)) return {result};

  Formula mean(use.builder, axes);
  Formula spread(use.builder, axes);
  const Scalar x = spread.input(data);
  return {result, mean.reduce(mean.mean(mean.input(data))),
          spread.reduce(inverse_rms(spread, x - spread.mean(x), epsilon(use)))};
}

Results rms_normalization(OperatorUse& use) {
  Formula f(use.builder, trailing_axes(use));
  const Scalar x = f.input(use.tensor(0));
  const Scalar standard = x * inverse_rms(f, x, epsilon(use));
  return {f.map(standard * f.input(fitting(use, use.float_tensor(1), use.tensor(0))))};
}

// The statistics are taken for each channel, or with one group for each row, and then combined. So the image
// keeps its axes and its layout, and the threads can share it. `scale` and `bias` are [groups, 1 or channels
// of one].
NodeId standardise_groups(const OperatorUse& use, NodeId data, int64_t groups, NodeId scale, NodeId bias) {
  Builder& b = use.builder;
  const Extents shape = b.shape(data);
  const int kept = groups == 1 ? 2 : 1;
  std::vector<int> axes = axis_range(1, b.rank(data));
  std::erase(axes, kept);
  Formula first(b, axes);
  const NodeId means = first.reduce(first.mean(first.input(data)));
  Formula second(b, axes);
  const NodeId variances = second.reduce(second.mean(power(second.input(data) - second.input(means), 2)));

  const auto per_channel = [&](NodeId grouped, const Extent& batch) {
    Extents own(shape.size(), 1);
    own[0] = batch;
    if (b.type(grouped).elements() == batch) return b.reshape(grouped, own);
    Formula f(b);
    f.span({groups, shape[1] / groups});
    own[1] = shape[1];
    return b.reshape(f.map(f.input(grouped)), own);
  };
  const Extents parts = {shape[0], groups, shape[kept] / groups};
  Formula centre(b, {2});
  const NodeId mean = centre.reduce(centre.mean(centre.input(b.reshape(means, parts))));
  Formula spread(b, {2});
  const Scalar within = spread.input(b.reshape(variances, parts));
  const Scalar between = power(spread.input(b.reshape(means, parts)) - spread.input(mean), 2);
  const NodeId factor = spread.reduce(1 / sqrt(spread.mean(within + between) + epsilon(use)));

  Formula f(b);
  const Scalar x = f.input(data);
  const Scalar centred = x - f.input(per_channel(mean, shape[0]));
  const Scalar standard = centred * f.input(per_channel(factor, shape[0]));
  const Scalar scaled = standard * f.input(per_channel(scale, 1));
  return f.map(scaled + f.input(per_channel(bias, 1)));
}

// PyTorch exports a group norm as an instance norm of the image reshaped to [batch, groups, rest].
std::optional<NodeId> image_behind(const Builder& b, NodeId x) {
  if (b[x].as<op::Reshape>() == nullptr || b.rank(x) != 3) return std::nullopt;
  const NodeId image = b[x].inputs[0];
  const Extent& groups = b.shape(x)[1];
  const bool fits = b.rank(image) >= 4 && b.shape(image)[0] == b.shape(x)[0] && groups.is_fixed() &&
                    groups != 0 && b.shape(image)[1] % groups == 0;
  return fits ? std::optional(image) : std::nullopt;
}

Results instance_normalization(OperatorUse& use) {
  const NodeId x = use.float_tensor(0, 3);
  const NodeId scale = per_channel(use, 1, x);
  const NodeId bias = per_channel(use, 2, x);
  Builder& b = use.builder;
  const std::optional<NodeId> image = image_behind(b, x);
  if (!image) return {standardise(use, x, axis_range(2, b.rank(x)), scale, bias)};
  const NodeId result = standardise_groups(use, *image, b.shape(x)[1].fixed(), scale, bias);
  return {b.reshape(result, b.shape(x))};
}

Results group_normalization(OperatorUse& use) {
  check_stash_type(use);
  Builder& b = use.builder;
  const NodeId x = use.float_tensor(0, 2);
  const Extents shape = b.shape(x);
  const int64_t groups = use.integer("num_groups");
  require(b, groups < 1 ? Condition{-1} : equal(shape[1] % groups, 0), "{} channels do not make {} groups",
          shape[1], groups);

  // Before opset 21 there was one scale and one bias for each group.
  const Extents parameters = {groups, use.opset < 21 ? Extent(1) : shape[1] / groups};
  const NodeId scale = b.reshape(use.float_tensor(1), parameters);
  const NodeId bias = b.reshape(use.float_tensor(2), parameters);
  const NodeId image = b.rank(x) > 2 ? x : b.reshape(x, {shape[0], shape[1], 1});
  return {b.reshape(standardise_groups(use, image, groups, scale, bias), shape)};
}

// With the batch's own statistics. The further outputs are the running ones, moved towards those.
Results normalise_by_batch(const OperatorUse& use, NodeId x) {
  Builder& b = use.builder;
  std::vector<int> axes = axis_range(0, b.rank(x));
  axes.erase(axes.begin() + 1);
  const NodeId scale = per_channel(use, 1, x);
  Results results = {
      b.reshape(standardise(use, x, axes, scale, per_channel(use, 2, x)), b.shape(use.tensor(0)))};
  const float momentum = use.real("momentum", 0.9F);
  for (const int input : {3, 4}) {
    Formula f(b, axes);
    const Scalar value = f.input(x);
    const Scalar mean = f.mean(value);
    const NodeId now = f.reduce(input == 3 ? mean : f.mean(power(value - mean, 2)), false);
    Formula g(b);
    const Scalar kept = g.input(use.float_tensor(input)) * momentum;
    results.push_back(g.map(kept + g.input(now) * (1 - momentum)));
  }
  return results;
}

Results mean_variance_normalization(OperatorUse& use) {
  const NodeId data = use.float_tensor(0);
  Formula f(use.builder, checked_axes(use.integers("axes", Shape{0, 2, 3}), use.builder.rank(data)));
  const Scalar x = f.input(data);
  const Scalar centred = x - f.mean(x);
  return {f.map(centred / (sqrt(f.mean(centred * centred)) + 1e-9))};
}

// "spatial" shows in the parameters' shapes.
Results batch_normalization(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId data = use.float_tensor(0, 1);
  const NodeId x = b.rank(data) == 1 ? b.reshape(data, {b.shape(data)[0], 1}) : data;
  if (use.flag("training_mode")) return normalise_by_batch(use, x);
  if (!use.flag("is_test", true) || use.wants(1) || use.wants(2)) refuse("training mode before opset 14");

  Formula f(b);
  const Scalar deviation = sqrt(f.input(per_channel(use, 4, x)) + epsilon(use));
  const NodeId factor = f.map(f.input(per_channel(use, 1, x)) / deviation);
  const NodeId scaled_mean = combine(b, Fn::kMul, per_channel(use, 3, x), factor);
  const NodeId offset = combine(b, Fn::kSub, per_channel(use, 2, x), scaled_mean);
  return {b.reshape(combine(b, Fn::kAdd, combine(b, Fn::kMul, x, factor), offset), b.shape(data))};
}

// The mean square over neighbouring channels is an average pool, with the channels as its rows.
Results lrn(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.float_tensor(0, 2);
  const Extents& shape = b.shape(x);
  const int64_t size = use.integer("size");
  if (size < 1 || size > kMaxElements) reject("\"size\" is {}, which is out of range", size);
  const NodeId squares =
      b.reshape(combine(b, Fn::kMul, x, x), {shape[0], 1, shape[1], shape.product(2, b.rank(x))});
  const op::Pool pool{op::Pool::Kind::kAverage, {{.size = size, .pad = (size - 1) / 2}, {}}, {size / 2, 0}};
  const NodeId mean = b.reshape(b.add(pool, {squares}, b.type(squares)), shape);
  Formula f(b);
  const Scalar value = f.input(x);
  const Scalar base = f.input(mean) * use.real("alpha", 1e-4F) + use.real("bias", 1);
  return {f.map(value / power(base, use.real("beta", 0.75F)))};
}

Results lp_normalization(OperatorUse& use) {
  const NodeId data = use.float_tensor(0);
  const int64_t p = use.integer("p", 2);
  if (p != 1 && p != 2) reject("\"p\" is {}, not 1 or 2", p);
  Formula f(use.builder, {checked_axis(use.integer("axis", -1), use.builder.rank(data))});
  const Scalar x = f.input(data);
  const Scalar norm = p == 1 ? f.sum(abs(x)) : sqrt(f.sum(x * x));
  return {f.map(x / select(equal(norm, 0), 1, norm))};
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", 5, "epsilon is_test momentum spatial training_mode", batch_normalization,
     "in training mode only from opset 14 on"},
    {"GroupNormalization", 3, "epsilon num_groups stash_type", group_normalization, "float32 `stash_type`"},
    {"InstanceNormalization", 3, "epsilon", instance_normalization},
    {"LRN", 1, "alpha beta bias size", lrn},
    {"LayerNormalization", 3, "axis epsilon stash_type", layer_normalization, "float32 `stash_type`"},
    {"LogSoftmax", 1, "axis", log_softmax},
    {"LpNormalization", 1, "axis p", lp_normalization},
    {"MeanVarianceNormalization", 1, "axes", mean_variance_normalization},
    {"RMSNormalization", 2, "axis epsilon stash_type", rms_normalization, "float32 `stash_type`"},
    {"Softmax", 1, "axis", softmax},
};

}  // namespace

NodeId softmax_along(Builder& builder, NodeId x, std::vector<int> axes) {
  Formula f(builder, std::move(axes));
  const Scalar score = f.input(x);
  const Scalar e = exp(score - f.largest(score));
  return f.map(e / f.sum(e));
}

std::span<const Operator> normalisation_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
