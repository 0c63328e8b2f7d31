// Narrowed graphs against their float32 originals, both by the reference evaluator.
#include <gtest/gtest.h>

#include <cmath>

#include "graph/passes.h"
#include "graph/precision/weights.h"
#include "graph_tune/error.h"
#include "tests/graph/sketch.h"

namespace graph_tune {
namespace {

constexpr int64_t kRows = 8;
constexpr int64_t kColumns = 40;

Graph dense_layer(int64_t depth) {
  Sketch sketch;
  sketch.output(sketch.dense(sketch.input({kRows, depth}), kColumns));
  return optimise(sketch.graph);
}

// For a graph whose one layer reads its input and gives its output.
Precision calibrated(const Graph& graph, std::string_view name, const Tensor& sample) {
  const NodeId layer = graph.outputs[0].node;
  const Encoding encoding = find_encoding(name).value();
  ChannelRanges ranges;
  ranges.add(sample, depth_axis(graph[layer]));
  return {.layers = {{graph[layer].name, encoding}},
          .scalings = {choose_scaling(graph, {&layer, 1}, ranges, encoding.form)}};
}

std::span<float> row_of(Tensor& matrix, int64_t row) {
  return matrix.values<float>().subspan(row * matrix.shape()[1], matrix.shape()[1]);
}

double error_of(std::span<const float> got, std::span<const float> wanted) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    error += std::pow(double{got[i]} - wanted[i], 2);
    size += std::pow(double{wanted[i]}, 2);
  }
  return std::sqrt(error / size);
}

TEST(RowScales, EachRowIsAsExactWhateverItsSizeAndItsNeighbours) {
  for (const auto& [name, most] : {std::pair("int8-rows", 0.02), std::pair("int16-rows", 0.001)}) {
    for (const int64_t depth : {12, 120, 384}) {
      SCOPED_TRACE(name + std::to_string(depth));
      const Graph graph = dense_layer(depth);
      const TensorType type{DType::kFloat32, {kRows, depth}};
      const Graph narrow = narrowed(graph, calibrated(graph, name, random_tensor(type, 1)));
      Tensor data = random_tensor(type, 2);
      constexpr std::array kSizes = {1.0F, 1e30F, 1e-25F, 300.0F, 0.0F};
      for (int row = 0; row < std::ssize(kSizes); ++row) {
        for (float& value : row_of(data, row)) value *= kSizes[row];
      }
      row_of(data, 5)[3] = NAN;
      row_of(data, 6).back() = -INFINITY;
      Tensor got = evaluate(narrow, {&data, 1})[0];
      Tensor wanted = evaluate(graph, {&data, 1})[0];
      for (const int row : {0, 1, 2, 3, 7}) EXPECT_LT(error_of(row_of(got, row), row_of(wanted, row)), most);
      EXPECT_EQ(std::ranges::count(row_of(got, 4), 0.0F), kColumns);
      for (const int row : {5, 6})
        EXPECT_TRUE(std::ranges::all_of(row_of(got, row), [](float value) { return std::isnan(value); }));
    }
  }
}

TEST(RowScales, AnOutlierThatNoSampleHadLeavesTheOtherChannelsTheirSteps) {
  const Graph graph = dense_layer(384);
  const TensorType type{DType::kFloat32, {kRows, 384}};
  const Graph narrow = narrowed(graph, calibrated(graph, "int8-rows", random_tensor(type, 1)));
  Tensor data = random_tensor(type, 2);
  for (int row = 0; row < kRows; ++row) row_of(data, row)[row * 40] = 40;
  // Without the rotation it would be 0.04.
  EXPECT_LT(error_of(evaluate(narrow, {&data, 1})[0].values<float>(),
                     evaluate(graph, {&data, 1})[0].values<float>()),
            0.015);
}

TEST(RowScales, TheLargestRowOverflowsNoSum) {
  constexpr int64_t kDepth = 4098;  // hardly rotated
  const auto filled = [](Shape shape) {
    Tensor tensor({DType::kFloat32, std::move(shape)});
    for (int64_t i = 0; i < tensor.type().elements(); ++i)
      tensor.values<float>()[i] = i / (tensor.type().elements() / kDepth) % 2 == 0 ? 1 : 0;
    return tensor;
  };
  Sketch sketch;
  sketch.output(sketch.matmul(sketch.input({1, kDepth}), sketch.constant(filled({kDepth, 2}))));
  const Graph graph = optimise(sketch.graph);
  const Tensor data = filled({1, kDepth});
  const Graph narrow = narrowed(graph, calibrated(graph, "int16-rows", data));
  const Node& layer = narrow[narrow.outputs[0].node];
  int64_t sum = 0;
  for (const int16_t weight : narrow[layer.inputs[1]].as<op::Constant>()->value.values<int16_t>())
    sum += std::abs(weight);
  EXPECT_LE(sum / 2 * limits_of(layer.op)->data, INT32_MAX);
  EXPECT_NEAR(evaluate(narrow, {&data, 1})[0].values<float>()[0], kDepth / 2.0, 2);
}

TEST(RowScales, DamagedScalesAreRefused) {
  const Graph graph = dense_layer(16);
  const Precision sound = calibrated(graph, "int8-rows", random_tensor({DType::kFloat32, {kRows, 16}}, 1));
  const std::vector<void (*)(Scaling&)> damages = {
      [](Scaling& scaling) { scaling.factors.pop_back(); }, [](Scaling& scaling) { scaling.factors[0] = 0; },
      [](Scaling& scaling) { scaling.low = 0; }, [](Scaling& scaling) { scaling.offsets.resize(16); },
      [](Scaling& scaling) { scaling.form = DataForm::kInt8; }};
  for (const auto damage : damages) {
    Precision precision = sound;
    damage(precision.scalings[0]);
    EXPECT_THROW(narrowed(graph, precision), InputError);
  }
}

}  // namespace
}  // namespace graph_tune
