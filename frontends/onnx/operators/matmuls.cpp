// Matrix products.
#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

NodeId insert_axis(Builder& b, NodeId x, int axis) {
  Extents shape = b.shape(x);
  shape.insert(shape.begin() + axis, 1);
  return b.reshape(x, shape);
}

Results matmul(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId left = use.tensor(0);
  const NodeId right = use.tensor(1);
  if (b.rank(left) == 0 || b.rank(right) == 0) reject("an operand is a scalar");
  const NodeId rows = b.with_rank(left, 2);
  const NodeId product = multiply_matrices(b, rows, b.rank(right) == 1 ? insert_axis(b, right, 1) : right);
  Extents shape = b.shape(product);
  if (b.rank(left) == 1) shape.erase(shape.end() - 2);
  if (b.rank(right) == 1) shape.pop_back();
  return {b.reshape(product, shape)};
}

// Before opset 7, "broadcast" only said whether C's shape might differ from the result's.
Results gemm(OperatorUse& use) {
  Builder& b = use.builder;
  const auto matrix = [&](size_t input, std::string_view transposed) {
    const NodeId x = use.tensor(input);
    if (b.rank(x) != 2) reject("input {} is {}, not a matrix", input, to_string(b.type(x)));
    return use.flag(transposed) ? b.transpose(x, {1, 0}) : x;
  };
  const NodeId left = matrix(0, "transA");
  const NodeId product = scale(b, multiply_matrices(b, left, matrix(1, "transB")), use.real("alpha", 1));
  const float beta = use.real("beta", 1);
  if (!use.has(2) || beta == 0) return {product};
  const NodeId result = combine(b, Fn::kAdd, product, scale(b, use.tensor(2), beta));
  return {b.conform(result, b.shape(product), [&] {
    return fmt::format("C has the shape {}, which does not fit a product of shape {}",
                       shape_text(b.shape(use.tensor(2))), shape_text(b.shape(product)));
  })};
}

constexpr Operator kOperators[] = {
    {"Einsum", kAnyNumber, "equation", lower_einsum, "operands are contracted from left to right"},
    {"Gemm", 3, "alpha beta broadcast transA transB", gemm, "", Foreign::kRefused, true},
    {"MatMul", 2, "", matmul, "", Foreign::kRefused, true},
};

}  // namespace

NodeId multiply_matrices(Builder& builder, NodeId a, NodeId b) {
  if (builder.dtype(a) == DType::kFloat32 && builder.dtype(b) == DType::kFloat32) return builder.matmul(a, b);
  builder.unite(builder.shape(a).back(), builder.shape(b)[builder.rank(b) - 2], [&] {
    return fmt::format("{} and {} cannot be multiplied", to_string(builder.type(a)),
                       to_string(builder.type(b)));
  });
  // Integers: [..., M, K, 1] times [..., 1, K, N], summed along K.
  Formula f(builder, {std::max(builder.rank(a), builder.rank(b)) - 1});
  const Scalar left = f.input(insert_axis(builder, a, builder.rank(a)));
  const Scalar right = f.input(insert_axis(builder, b, builder.rank(b) - 2));
  return f.reduce(f.sum(left * right), false);
}

std::span<const Operator> matmul_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
