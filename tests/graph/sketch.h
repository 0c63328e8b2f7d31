// Writes small graphs of primitives for the tests of the passes, with no help from the code under test.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "graph/reference.h"

namespace graph_tune {

struct Sketch {
  Graph graph;

  Shape shape(NodeId id) const { return graph[id].type.shape; }

  NodeId add(Op op, std::vector<NodeId> inputs, Shape shape, DType dtype = DType::kFloat32) {
    return graph.add({std::move(op), std::move(inputs), TensorType{dtype, std::move(shape)},
                      "v" + std::to_string(graph.size())});
  }
  NodeId input(Shape shape) {
    const NodeId id = add(op::Input{}, {}, std::move(shape));
    graph.inputs.push_back({graph[id].name, id});
    return id;
  }
  void output(NodeId id) { graph.outputs.push_back({"out" + std::to_string(graph.outputs.size()), id}); }

  NodeId constant(const Tensor& value) { return add(op::Constant{value}, {}, value.shape(), value.dtype()); }
  NodeId weights(Shape shape, float scale = 0.3F) {
    return constant(random_tensor({DType::kFloat32, std::move(shape)}, graph.size(), scale));
  }
  NodeId scalar(float value, size_t rank) {
    Tensor tensor({DType::kFloat32, Shape(rank, 1)});
    tensor.values<float>()[0] = value;
    return constant(tensor);
  }
  NodeId indices(Shape shape, const std::vector<int64_t>& values) {
    Tensor tensor({DType::kInt64, std::move(shape)});
    std::ranges::copy(values, tensor.values<int64_t>().begin());
    return constant(tensor);
  }

  // With `axes`, the result has extent 1 along them.
  NodeId map(std::string_view expr, std::vector<NodeId> inputs, const std::vector<int>& axes = {}) {
    Shape result = shape(inputs[0]);
    for (const NodeId input : inputs) {
      std::ranges::transform(result, shape(input), result.begin(),
                             [](int64_t a, int64_t b) { return a == 1 ? b : a; });
    }
    for (const int axis : axes) result[axis] = 1;
    return add(op::Map{parse_expr(expr), axes}, std::move(inputs), result);
  }
  NodeId unary(const std::string& fn, NodeId a) { return map("in0 " + fn + "(0)", {a}); }
  NodeId binary(const std::string& fn, NodeId a, NodeId b) { return map("in0 in1 " + fn + "(0,1)", {a, b}); }
  NodeId with(const std::string& fn, NodeId a, float b) { return binary(fn, a, scalar(b, shape(a).size())); }
  NodeId relu(NodeId a) { return with("max", a, 0); }
  NodeId mean(NodeId a, int axis) {
    return map("in0 sum(0) " + std::to_string(shape(a)[axis]) + "f div(1,2)", {a}, {axis});
  }
  NodeId per_channel(const std::string& fn, NodeId a, size_t axis = 1) {
    Shape operand(shape(a).size(), 1);
    operand[axis] = shape(a)[axis];
    return binary(fn, a, weights(operand, 1));
  }

  NodeId layer_norm(NodeId x, int axis) {
    const NodeId centred = binary("sub", x, mean(x, axis));
    const NodeId deviation = unary("sqrt", with("add", mean(with("pow", centred, 2), axis), 0.1F));
    return per_channel("add", per_channel("mul", binary("div", centred, deviation), axis), axis);
  }
  NodeId softmax(NodeId x, int axis) {
    const NodeId exp = unary("exp", binary("sub", x, map("in0 largest(0)", {x}, {axis})));
    return binary("div", exp, map("in0 sum(0)", {exp}, {axis}));
  }

  // A square window over two spatial axes. With the default padding it keeps the size.
  NodeId conv(NodeId x, int64_t filters, int64_t size = 1, int64_t groups = 1, int64_t pad = -1) {
    const Shape in = shape(x);
    const WindowAxis axis{.size = size, .pad = pad < 0 ? size / 2 : pad};
    const int64_t growth = 2 * axis.pad - size + 1;
    return add(op::Conv{{axis, axis}, groups}, {x, weights({filters, in[1] / groups, size, size})},
               {in[0], filters, in[2] + growth, in[3] + growth});
  }
  NodeId matmul(NodeId a, NodeId b) {
    Shape result = shape(a);
    result.back() = shape(b).back();
    return add(op::MatMul{}, {a, b}, result);
  }
  NodeId dense(NodeId x, int64_t columns) {
    Shape matrix(shape(x).size() - 2, 1);
    matrix.insert(matrix.end(), {shape(x).back(), columns});
    return matmul(x, weights(matrix));
  }

  NodeId reshape(NodeId x, Shape shape) { return add(op::Reshape{}, {x}, std::move(shape)); }
  NodeId transpose(NodeId x, const std::vector<int>& permutation) {
    Shape result;
    for (const int axis : permutation) result.push_back(shape(x)[axis]);
    return add(op::Transpose{permutation}, {x}, result);
  }
  NodeId slice(NodeId x, int axis, int64_t start, int64_t count, int64_t step = 1) {
    Shape result = shape(x);
    op::Slice slice{Shape(result.size(), 0), Shape(result.size(), 1)};
    slice.starts[axis] = start;
    slice.steps[axis] = step;
    result[axis] = count;
    return add(slice, {x}, result);
  }
  NodeId concat(std::vector<NodeId> fields, int axis = 1) {
    Shape result = shape(fields[0]);
    for (size_t i = 1; i < fields.size(); ++i) result[axis] += shape(fields[i])[axis];
    return add(op::Concat{axis}, std::move(fields), result);
  }
  NodeId zero_pad(NodeId x, int axis, int64_t before, int64_t after) {
    const auto zeros = [&](int64_t count) {
      Shape result = shape(x);
      result[axis] = count;
      return add(op::Slice{Shape(result.size(), 0), Shape(result.size(), 0)}, {scalar(0, result.size())},
                 result);
    };
    return concat({zeros(before), x, zeros(after)}, axis);
  }
  NodeId average_pairs(NodeId x) {
    const Shape s = shape(x);
    return add(op::Pool{op::Pool::Kind::kAverage, {{2, 2}, {2, 2}}}, {x},
               {s[0], s[1], (s[2] + 1) / 2, (s[3] + 1) / 2});
  }
  NodeId upsample(NodeId x, int64_t height, int64_t width, int factor = 2) {
    op::Resample resample{{{.axis = 2}, {.axis = 3}}};
    for (int i = 0; i < height; ++i) resample.axes[0].sources.push_back(i / factor);
    for (int i = 0; i < width; ++i) resample.axes[1].sources.push_back(i / factor);
    return add(resample, {x}, {shape(x)[0], shape(x)[1], height, width});
  }
  NodeId shuffle(NodeId x, int64_t groups) {
    const Shape s = shape(x);
    return reshape(transpose(reshape(x, {s[0], groups, s[1] / groups, s[2], s[3]}), {0, 2, 1, 3, 4}), s);
  }
};

}  // namespace graph_tune
