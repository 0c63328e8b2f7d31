// Quantised operators. All become Quantize and Dequantize around an operator of floats, which the passes then
// narrow again, or a product of integers where the model asks for its sums.

#include <algorithm>
#include <cmath>

#include "frontends/onnx/operators.h"
#include "graph/integers.h"

namespace graph_tune::onnx_import {
namespace {

constexpr NodeId kAbsent = Value::kAbsent;

bool is_narrow(DType dtype) { return size_of(dtype) <= 2 && !is_real(dtype) && dtype != DType::kBool; }

// A scale and an optional zero point, and how they lie along a tensor.
struct Scaling {
  NodeId scale = kAbsent;
  NodeId zero = kAbsent;
  int64_t axis = 1;
  int64_t block = 0;
  bool of_matrices = false;  // the axis is -2 or -1, and they may also come with the rank of the tensor
  DType precision = DType::kFloat32;  // of the division by the scale, or of the product with it
};

Scaling scaling_at(const OperatorUse& use, size_t scale, size_t zero, int64_t axis = 1) {
  const NodeId node = use.float_tensor(scale);
  if (const Tensor* values = use.builder.value(node)) {
    for (const float value : values->values<float>()) {
      if (!std::isfinite(value)) reject("a scale is {}, but must be finite", value);
    }
  }
  return {node, use.optional_tensor(zero), axis};
}

// Makes a scale or a zero point broadcast to `shape`.
NodeId spread_over(Builder& b, NodeId values, const Extents& shape, const Scaling& scaling,
                   std::string_view role) {
  if (b.type(values).elements() == 1) return b.reshape(values, {});
  const int axis = checked_axis(scaling.axis, static_cast<int>(shape.size()));
  if (scaling.of_matrices && b.rank(values) > 1) {
    const size_t summed = shape.size() - (scaling.axis == -1 ? 2 : 1);
    const Extents whole = b.broadcast(b.shape(values), shape);
    if (whole != shape) whole.product().fixed();
    if (whole != shape || b.shape(b.with_rank(values, static_cast<int>(shape.size())))[summed] != 1)
      reject("a {} of the shape {} does not fit {}", role, shape_text(b.shape(values)), shape_text(shape));
    return values;
  }
  Extents wanted = scaling.block > 0 ? shape : Extents{shape[axis]};
  if (scaling.block > 0) wanted[axis] = (shape[axis] + scaling.block - 1) / scaling.block;
  values = b.conform(values, wanted, [&] {
    return fmt::format("the {} has the shape {}, but axis {} of {} needs {}", role,
                       shape_text(b.shape(values)), axis, shape_text(shape), shape_text(wanted));
  });
  if (scaling.block > 0)
    return b.gather(values, combine(b, Fn::kDiv, positions(b, shape[axis]), b.integers({scaling.block}, {})),
                    axis);
  Extents along(shape.size(), 1);
  along[axis] = shape[axis];
  return b.reshape(values, along);
}

// x / scale in float16 or float64, as a float32 that rounds to the same integer.
NodeId divided(Builder& b, NodeId x, const Scaling& scaling) {
  const NodeId scale = spread_over(b, scaling.scale, b.shape(x), scaling, "scale");
  Formula f(b);
  const bool is_half = scaling.precision == DType::kFloat16;
  const auto rounded = [&](Scalar value) {
    return cast(cast(value, scaling.precision), is_half ? DType::kFloat32 : scaling.precision);
  };
  const Scalar dividend = rounded(f.input(x));
  const Scalar quotient = dividend / rounded(f.input(scale));
  return f.map(is_half ? rounded(quotient) : cast(apply(Fn::kRound, quotient), DType::kFloat32));
}

// Quantises `x` to `dtype`, or dequantises it.
NodeId rescale(Builder& b, NodeId x, Scaling scaling, DType dtype) {
  const bool quantises = dtype != DType::kFloat32;
  if (quantises && scaling.precision != DType::kFloat32) {
    x = divided(b, x, scaling);
    scaling.scale = kAbsent;
  }
  const DType integers = quantises ? dtype : b.dtype(x);
  if (!is_narrow(integers) && (quantises || integers != DType::kInt32))
    refuse("{} as the quantised type", to_string(integers));
  if (scaling.zero != kAbsent && b.dtype(scaling.zero) != integers)
    reject("the zero point is {}, but the quantised type is {}", to_string(b.dtype(scaling.zero)),
           to_string(integers));
  std::vector<NodeId> inputs = {quantises ? convert(b, x, DType::kFloat32) : x};
  Expr expr = identity_expr(b.dtype(inputs[0]));
  const auto term_for = [&](NodeId values, std::string_view role, float neutral) {
    if (values == kAbsent) return expr.real(neutral);
    const NodeId spread = spread_over(b, convert(b, values, DType::kFloat32), b.shape(x), scaling, role);
    if (const Tensor* known = b.value(spread); known != nullptr && known->type().elements() > 0) {
      const std::span<const float> all = known->values<float>();
      if (std::ranges::count(all, all[0]) == std::ssize(all))
        return all[0] == neutral ? expr.real(neutral) : expr.parameter(all[0]);
    }
    inputs.push_back(b.align(b.with_rank(spread, b.rank(x)), b.shape(x)));
    return expr.input(static_cast<int>(inputs.size()) - 1);
  };
  const int scale = term_for(scaling.scale, "scale", 1);
  const int zero = term_for(scaling.zero, "zero point", 0);
  const int result = quantises ? expr.quantize(0, scale, zero, dtype) : expr.dequantize(0, scale, zero);
  if (!quantises) expr.cast(expr.cast(result, scaling.precision), dtype);
  const bool may_be_weights =
      !quantises && b.rank(x) > 1 && b.type(x).elements() != 1 && !b.type(x).is_empty();
  return may_be_weights ? b.defer(op::Map{expr}, inputs, {dtype, b.shape(x)})
                        : b.add(op::Map{expr}, inputs, {dtype, b.shape(x)});
}

NodeId dequantise(Builder& b, NodeId x, const Scaling& scaling) {
  return rescale(b, x, scaling, DType::kFloat32);
}

// Of an input that its scale and zero point follow.
NodeId dequantised(const OperatorUse& use, size_t input, int64_t axis = 1) {
  return dequantise(use.builder, use.tensor(input), scaling_at(use, input + 1, input + 2, axis));
}

// By the scale at `input` and the zero point after it; without that, to the type of input `like`.
Results quantised(const OperatorUse& use, NodeId x, size_t input, size_t like = 0) {
  return {rescale(use.builder, x, scaling_at(use, input, input + 1),
                  use.builder.dtype(use.tensor(use.has(input + 1) ? input + 1 : like)))};
}

// The real type that the attribute names, or else the scale's.
DType type_or_scales(const OperatorUse& use, std::string_view attribute) {
  if (use.integer(attribute, 0) == 0)
    return use.inputs[1].foreign == ElementType::kFloat16 ? DType::kFloat16 : DType::kFloat32;
  const DType dtype = use.result_type(attribute);
  if (!is_real(dtype)) reject("\"{}\" is {}, not a type of floats", attribute, to_string(dtype));
  return dtype;
}

// ONNX prescribes the precision from opset 23 on. Before that, float16 is computed as float32, as elsewhere.
Scaling own_scaling(const OperatorUse& use, std::string_view precision) {
  Scaling scaling = scaling_at(use, 1, 2, use.integer("axis", 1));
  scaling.block = use.integer("block_size", 0);
  if (scaling.block < 0 || scaling.block > kMaxElements) reject("\"block_size\" is {}", scaling.block);
  if (use.opset >= 23 || use.integer(precision, 0) != 0) scaling.precision = type_or_scales(use, precision);
  return scaling;
}

// "saturate" only bears on 8-bit floats.
Results quantize_linear(OperatorUse& use) {
  DType dtype = use.has(2) ? use.builder.dtype(use.tensor(2)) : DType::kUint8;
  if (use.integer("output_dtype", 0) != 0) dtype = use.result_type("output_dtype");
  if (!is_narrow(dtype)) refuse("{} results", to_string(dtype));
  return {rescale(use.builder, use.tensor(0), own_scaling(use, "precision"), dtype)};
}

Results dequantize_linear(OperatorUse& use) {
  const Scaling scaling = own_scaling(use, "output_dtype");
  if (scaling.precision == DType::kFloat64) refuse("float64 results");
  use.sets_result_type = use.integer("output_dtype", 0) != 0;
  if (scaling.precision == DType::kFloat16) use.foreign_result = ElementType::kFloat16;
  return {dequantise(use.builder, use.tensor(0), scaling)};
}

// How far each row reaches above 0 and below it, from one pass over `x`. Threads can share the rows.
std::pair<NodeId, NodeId> reaches_of_rows(Builder& b, NodeId x) {
  const int rank = std::max(b.rank(x), 1) + 1;
  Shape sides(rank, 1);
  sides[0] = 2;
  Tensor signs({DType::kFloat32, sides});
  std::ranges::copy(std::array{1.0F, -1.0F}, signs.values<float>().begin());
  Formula f(b, {rank - 1});
  const Scalar value = f.input(b.with_rank(x, rank));
  const NodeId both = f.reduce(f.largest(value * f.input(b.constant(signs))));
  Extents shape = b.shape(both);
  shape[0] = 1;
  op::Slice side = op::whole_slice(rank);
  const NodeId above = b.slice(both, side, shape);
  side.starts[0] = 1;
  return {above, b.slice(both, side, shape)};
}

Results quantise_dynamically(Builder& b, NodeId x) {
  const auto [above, below] = reaches_of_rows(b, x);
  const std::vector<int> rows = axis_range(0, b.rank(above));
  // A row with NaN counts as 0, and so does a tensor without rows.
  const auto reach = [](Formula& f, NodeId side) { return max(f.largest(max(f.input(side), 0)), 0); };
  Formula range(b, rows);
  const Scalar high = reach(range, above);
  const Scalar width = high + reach(range, below);
  const NodeId scale = range.reduce(select(equal(width, 0), 1, width / UINT8_MAX), false);
  Formula negative(b, rows);
  const NodeId zero = rescale(b, negative.reduce(reach(negative, below), false), {scale}, DType::kUint8);
  return {rescale(b, x, {scale, zero}, DType::kUint8), scale, zero};
}

Results dynamic_quantize_linear(OperatorUse& use) {
  return quantise_dynamically(use.builder, use.float_tensor(0));
}

NodeId bytes_at(const OperatorUse& use, size_t input) {
  const DType dtype = use.builder.dtype(use.tensor(input));
  if (dtype != DType::kUint8 && dtype != DType::kInt8)
    reject("input {} is {}, not uint8 or int8", input, to_string(dtype));
  return use.tensor(input);
}

bool is_zero(const Builder& b, NodeId zero) {
  return zero == kAbsent ||
         (b.value(zero) != nullptr &&
          std::ranges::all_of(b.value(zero)->values<uint8_t>(), [](uint8_t byte) { return byte == 0; }));
}

NodeId zero_point_for(Builder& b, NodeId x, NodeId zero, int64_t axis) {
  if (b.dtype(zero) != b.dtype(x))
    reject("the zero point is {}, but its operand is {}", to_string(b.dtype(zero)), to_string(b.dtype(x)));
  return spread_over(b, zero, b.shape(x), {.axis = axis, .of_matrices = axis < 0}, "zero point");
}

// Less its zero point, in a type that a product takes as weights, and the limit of its magnitude.
std::pair<NodeId, int> centred(Builder& b, NodeId x, NodeId zero, int64_t axis) {
  if (zero != kAbsent) zero = zero_point_for(b, x, zero, axis);
  if (b.dtype(x) != DType::kInt8 || !is_zero(b, zero)) {
    x = convert(b, x, DType::kInt16);
    if (zero != kAbsent) x = combine(b, Fn::kSub, x, convert(b, zero, DType::kInt16));
  }
  const Tensor* value = b.value(x);
  return value != nullptr ? std::pair(b.constant(narrowest(*value)), limit_of(*value))
                          : std::pair(x, limit_of(DType::kUint8));
}

// The data stays in bytes: its zero point times each column's sum is taken from the sums.
NodeId multiply_integers(Builder& b, NodeId left, NodeId right, NodeId left_zero, NodeId right_zero) {
  if (b.rank(left) == 0 || b.rank(right) == 0) reject("an operand is a scalar");
  const bool has_rows = b.rank(left) > 1;
  const bool has_columns = b.rank(right) > 1;
  left = b.with_rank(left, 2);
  const auto [weights, limit] =
      centred(b, has_columns ? right : b.reshape(right, {b.shape(right)[0], 1}), right_zero, -1);
  NodeId sums = b.matmul(left, weights, {identity_expr(DType::kInt32), {limit_of(b.dtype(left)), limit}});
  if (left_zero != kAbsent) left_zero = zero_point_for(b, left, left_zero, -2);
  if (!is_zero(b, left_zero)) {
    Formula columns(b, {b.rank(weights) - 2});
    const NodeId column_sums = columns.reduce(columns.sum(cast(columns.input(weights), DType::kInt32)));
    sums =
        combine(b, Fn::kSub, sums, combine(b, Fn::kMul, convert(b, left_zero, DType::kInt32), column_sums));
  }
  Extents shape = b.shape(sums);
  if (!has_rows) shape.erase(shape.end() - 2);
  if (!has_columns) shape.pop_back();
  return b.reshape(sums, shape);
}

Results matmul_integer(OperatorUse& use) {
  return {multiply_integers(use.builder, bytes_at(use, 0), bytes_at(use, 1), use.optional_tensor(2),
                            use.optional_tensor(3))};
}

Results conv_integer(OperatorUse& use) {
  Builder& b = use.builder;
  NodeId data = bytes_at(use, 0);
  if (use.has(2) && b.type(use.tensor(2)).elements() != 1)
    reject("the data's zero point is {}, not a scalar", to_string(b.type(use.tensor(2))));
  if (use.has(2) && (b.dtype(use.tensor(2)) != b.dtype(data) || !is_zero(b, use.tensor(2))))
    data = centred(b, data, b.reshape(use.tensor(2), {}), 1).first;
  const auto [weights, limit] = centred(b, bytes_at(use, 1), use.optional_tensor(3), 0);
  return {convolve_integers(use, data, weights, {limit_of(DType::kUint8), limit})};
}

NodeId scaled_sums(const OperatorUse& use, NodeId sums, NodeId left_scale, NodeId right_scale, size_t bias) {
  Builder& b = use.builder;
  const NodeId result =
      combine(b, Fn::kMul, convert(b, sums, DType::kFloat32), combine(b, Fn::kMul, left_scale, right_scale));
  return use.has(bias) ? combine(b, Fn::kAdd, result, use.float_tensor(bias)) : result;
}

Results matmul_integer_to_float(OperatorUse& use) {
  const NodeId sums = multiply_integers(use.builder, bytes_at(use, 0), bytes_at(use, 1),
                                        use.optional_tensor(4), use.optional_tensor(5));
  return {scaled_sums(use, sums, scaling_at(use, 2, 4).scale, scaling_at(use, 3, 5).scale, 6)};
}

Results dynamic_quantize_matmul(OperatorUse& use) {
  const Results left = quantise_dynamically(use.builder, use.float_tensor(0));
  const NodeId sums =
      multiply_integers(use.builder, left[0], bytes_at(use, 1), left[2], use.optional_tensor(3));
  return {scaled_sums(use, sums, left[1], scaling_at(use, 2, 3).scale, 4)};
}

// Sums of int32 in the scale of the product of inputs 0 and 3.
NodeId bias_of(const OperatorUse& use, size_t input) {
  if (!use.has(input)) return kAbsent;
  Builder& b = use.builder;
  if (b.dtype(use.tensor(input)) != DType::kInt32)
    reject("the bias is {}, not int32", to_string(b.dtype(use.tensor(input))));
  return combine(b, Fn::kMul, convert(b, use.tensor(input), DType::kFloat32),
                 combine(b, Fn::kMul, use.tensor(1), use.tensor(4)));
}

// Runs `lower` on the channels-first form of `x`.
NodeId channels_first(const OperatorUse& use, NodeId x, const std::function<NodeId(NodeId)>& lower) {
  Builder& b = use.builder;
  if (!use.flag("channels_last") || b.rank(x) < 3) return lower(x);
  std::vector<int> there = axis_range(0, b.rank(x));
  std::vector<int> back = there;
  std::rotate(there.begin() + 1, there.end() - 1, there.end());
  std::rotate(back.begin() + 1, back.begin() + 2, back.end());
  return b.transpose(lower(b.transpose(x, there)), back);
}

Results qlinear_conv(OperatorUse& use) {
  const auto convolve = [&](NodeId x) {
    const NodeId weights = dequantised(use, 3, 0);
    return use.as("Conv", {x, weights, bias_of(use, 8)})[0];
  };
  return quantised(use, channels_first(use, dequantised(use, 0), convolve), 6);
}

Results qlinear_matmul(OperatorUse& use) {
  const auto operand = [&](size_t input, int64_t axis) {
    Scaling scaling = scaling_at(use, input + 1, input + 2, axis);
    scaling.of_matrices = true;
    return dequantise(use.builder, use.tensor(input), scaling);
  };
  return quantised(use, use.as("MatMul", {operand(0, -2), operand(3, -1)})[0], 6);
}

Results qgemm(OperatorUse& use) {
  const NodeId left = dequantised(use, 0);
  const NodeId right = dequantised(use, 3, use.flag("transB") ? 0 : 1);
  const NodeId bias = use.has(6) ? scale(use.builder, bias_of(use, 6), use.real("alpha", 1)) : kAbsent;
  const NodeId result = use.as("Gemm", {left, right, bias})[0];
  return use.has(7) ? quantised(use, result, 7) : Results{result};
}

template <Fn kFn>
Results qlinear_binary(OperatorUse& use) {
  const NodeId first = dequantised(use, 0);
  return quantised(use, combine(use.builder, kFn, first, dequantised(use, 3)), 6);
}

Results around(const OperatorUse& use, std::string_view name, int64_t opset = kNewestOpset) {
  return quantised(
      use, channels_first(use, dequantised(use, 0), [&](NodeId x) { return use.as(name, {x}, opset)[0]; }),
      3);
}

Results qlinear_average_pool(OperatorUse& use) {
  use.attributes.push_back({std::string(kCountsOverhang), "", int64_t{1}});
  return around(use, "AveragePool");
}

// Its axis is the last by default, whatever its opset.
Results qlinear_softmax(OperatorUse& use) {
  use.attributes.push_back({"axis", "", use.integer("axis", -1)});
  return around(use, "Softmax", use.integer("opset", 13));
}

Results qlinear_concat(OperatorUse& use) {
  std::vector<NodeId> fields;
  for (size_t input = 2; input < use.inputs.size(); input += 3) fields.push_back(dequantised(use, input));
  return quantised(use, use.as("Concat", fields)[0], 0, 2);
}

Results qlinear_where(OperatorUse& use) {
  return quantised(use, use.as("Where", {use.tensor(0), dequantised(use, 1), dequantised(use, 4)})[0], 7, 1);
}

Results qattention(OperatorUse& use) {
  Builder& b = use.builder;
  return use.as("com.microsoft.Attention", {dequantise(b, use.tensor(0), scaling_at(use, 3, 6)),
                                            dequantise(b, use.tensor(1), scaling_at(use, 4, 7)),
                                            use.tensor(2), use.optional_tensor(5), use.optional_tensor(8)});
}

Results qembed_layer_normalization(OperatorUse& use) {
  std::vector<NodeId> operands = {use.tensor(0), use.optional_tensor(1)};
  for (size_t input = 2; input < 7; ++input)
    operands.push_back(
        use.has(input) ? dequantise(use.builder, use.tensor(input), scaling_at(use, input + 6, input + 11))
                       : kAbsent);
  operands.push_back(use.optional_tensor(7));
  return use.as("com.microsoft.EmbedLayerNormalization", operands);
}

// Its weights lie as [directions, inputs, gates], with a scale for each direction or for each gate of one.
Results dynamic_quantize_lstm(OperatorUse& use) {
  Builder& b = use.builder;
  const auto weights = [&](size_t input, size_t scale) {
    if (b.rank(use.tensor(input)) != 3)
      reject("input {} is {}, but needs 3 axes", input, to_string(b.type(use.tensor(input))));
    const auto along = [&](NodeId values) {
      const Extents& shape = b.shape(values);
      if (shape.empty() || shape.size() > 2) reject("a scale or zero point is {}", to_string(b.type(values)));
      return b.reshape(convert(b, values, DType::kFloat32),
                       {shape[0], 1, shape.size() > 1 ? shape[1] : Extent(1)});
    };
    const NodeId centred =
        combine(b, Fn::kSub, convert(b, use.tensor(input), DType::kFloat32), along(use.tensor(scale + 1)));
    return b.transpose(combine(b, Fn::kMul, centred, along(scaling_at(use, scale, scale + 1).scale)),
                       {0, 2, 1});
  };
  std::vector<NodeId> operands = {use.tensor(0), weights(1, 8), weights(2, 10)};
  for (size_t input = 3; input < 8; ++input) operands.push_back(use.optional_tensor(input));
  return use.as("LSTM", operands);
}

constexpr std::string_view kNarrow = "8 and 16 bits; per tensor, axis or block";
constexpr Operator kOperators[] = {
    {"ConvInteger", 4, "auto_pad dilations group kernel_shape pads strides", conv_integer},
    {"DequantizeLinear", 3, "axis block_size output_dtype", dequantize_linear,
     "integers of 4, 8 or 16 bits, or int32", Foreign::kNibbles},
    {"DynamicQuantizeLinear", 1, "", dynamic_quantize_linear},
    {"MatMulInteger", 4, "", matmul_integer},
    {"QLinearConv", 9, "auto_pad dilations group kernel_shape pads strides", qlinear_conv},
    {"QLinearMatMul", 8, "", qlinear_matmul},
    {"QuantizeLinear", 3, "axis block_size output_dtype precision saturate", quantize_linear, kNarrow},
    {"com.microsoft.DequantizeLinear", 3, "axis", dequantize_linear},
    {"com.microsoft.DynamicQuantizeLSTM", 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget",
     dynamic_quantize_lstm, "its states are not rounded"},
    {"com.microsoft.DynamicQuantizeMatMul", 5, "", dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 7, "", matmul_integer_to_float},
    {"com.microsoft.QAttention", 9, "mask_filter_value num_heads scale unidirectional", qattention},
    {"com.microsoft.QEmbedLayerNormalization", 18, "epsilon", qembed_layer_normalization},
    {"com.microsoft.QGemm", 9, "alpha transA transB", qgemm},
    {"com.microsoft.QLinearAdd", 8, "", qlinear_binary<Fn::kAdd>},
    {"com.microsoft.QLinearAveragePool", 5,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", qlinear_average_pool},
    {"com.microsoft.QLinearConcat", kAnyNumber, "axis", qlinear_concat},
    {"com.microsoft.QLinearConv", 9, "auto_pad channels_last dilations group kernel_shape pads strides",
     qlinear_conv},
    {"com.microsoft.QLinearGlobalAveragePool", 5, "channels_last",
     [](OperatorUse& use) { return around(use, "GlobalAveragePool"); }},
    {"com.microsoft.QLinearLeakyRelu", 5, "alpha", [](OperatorUse& use) { return around(use, "LeakyRelu"); }},
    {"com.microsoft.QLinearMul", 8, "", qlinear_binary<Fn::kMul>},
    {"com.microsoft.QLinearReduceMean", 5, "axes keepdims",
     [](OperatorUse& use) { return around(use, "ReduceMean", 13); }},
    {"com.microsoft.QLinearSigmoid", 5, "", [](OperatorUse& use) { return around(use, "Sigmoid"); }},
    {"com.microsoft.QLinearSoftmax", 5, "axis opset", qlinear_softmax},
    {"com.microsoft.QLinearWhere", 9, "", qlinear_where},
    {"com.microsoft.QuantizeLinear", 3, "axis", quantize_linear},
};

}  // namespace

std::span<const Operator> quantised_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
