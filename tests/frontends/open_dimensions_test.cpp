// Solving for the open dimensions while a model is lowered.
#include <fmt/format.h>

#include <random>

#include "frontends/onnx/lowering.h"
#include "frontends/onnx/open_inputs.h"
#include "graph/reference.h"
#include "tests/frontends/models.h"

namespace graph_tune {
namespace {

using NamedShapes = std::map<std::string, Shape>;
using onnx_import::Lowered;

// With every axis open.
Lowered lower_for(const std::string& text, const NamedShapes& sample, bool specialises = true) {
  ImportOptions options{
      .open = {sample, {sample}}, .specialises = specialises, .guesses_typical_extents = true};
  for (auto& [name, shape] : options.open.shapes) std::ranges::fill(shape, OpenShapes::kOpen);
  const onnx_import::ModelDef model = onnx_import::parse_model(model_bytes(text));
  const auto [shapes, dimensions] = open_inputs(model.graph.inputs, options);
  return lower_model(model, shapes, kMaxFoldedBytes, dimensions);
}

std::string inputs_of(const Lowered& lowered) {
  std::string text;
  for (const Extents& shape : input_shapes_of(lowered.graph.value())) text += shape_text(shape);
  return text;
}

TEST(Lowerings, OneFindsEqualDimensionsAndBounds) {
  const Lowered lowered = lower_for(
      R"((float[n] a, float[m] b, float[k] c) => (float[] y, float[] z) <int64 third = {2}> {
        z = Gather(b, third) sum = Add(a, b) both = Concat<axis=0>(sum, a) y = Mul(both, c) })",
      {{"a", {4}}, {"b", {4}}, {"c", {8}}});
  EXPECT_EQ(lowered.lowerings, 1);
  EXPECT_EQ(inputs_of(lowered), "[n][n][2*n]");
  EXPECT_EQ(input_shapes_of(*lowered.graph)[0][0].least(), 3);
}

TEST(Lowerings, OneIsEnoughWhereABranchOrALoopRelatesThem) {
  for (const std::string body :
       {"y = If(flag) <then_branch = t () => (float[] p) { p = Neg(b) }, "
        "else_branch = e () => (float[] q) { q = Add(a, b) }>",
        "y = Loop(three, flag, b) <body = l (int64 i, bool on, float[] v) => (bool more, float[] w) "
        "{ more = Identity(on) w = Add(v, a) }>"}) {
    const Lowered lowered =
        lower_for("(float[n] a, float[m] b, bool flag) => (float[] y) <int64 three = {3}> {" + body + "}",
                  {{"a", {4}}, {"b", {4}}, {"flag", {}}});
    EXPECT_EQ(lowered.lowerings, 1) << body;
    const Graph& graph = lowered.graph.value();
    EXPECT_EQ(shape_text(graph[graph.outputs[0].node].type.shape), "[n]") << body;
  }
}

TEST(Lowerings, ACountOfPartsTakesASecond) {
  const Lowered lowered = lower_for(
      "(float[n,m] x) => (float[] y) { parts = SplitToSequence(x) y = ConcatFromSequence<axis=1>(parts) }",
      {{"x", {3, 5}}});
  EXPECT_EQ(lowered.lowerings, 2);
  EXPECT_EQ(inputs_of(lowered), "[3,m]");
}

TEST(Lowerings, AConstantTakesASecondOnlyIfItWasUsedBefore) {
  for (const auto& [nodes, count] : {std::pair("y = MatMul(x, w)", 1), {"r = Relu(x) y = MatMul(r, w)", 2}}) {
    const Lowered lowered =
        lower_for(fmt::format("(float[n,m] x) => (float[] y) <float[2,1] w = {{1, 2}}> {{ {} }}", nodes),
                  {{"x", {3, 2}}});
    EXPECT_EQ(lowered.lowerings, count);
    EXPECT_EQ(inputs_of(lowered), "[n,2]");
  }
}

TEST(Lowerings, TheGraphDoesNotDependOnTheFirstRequest) {
  const auto nodes_for = [](int64_t batch, int64_t length) {
    const Lowered lowered = lower_for(
        "(float[batch,n] a, float[?,?] b) => (float[] y) { s = Add(a, b) t = Transpose(s) y = MatMul(t, s) }",
        {{"a", {batch, length}}, {"b", {batch, length}}});
    std::vector<std::pair<std::string, Shape>> nodes;
    for (NodeId id = 0; id < lowered.graph.value().size(); ++id)
      nodes.emplace_back(to_string((*lowered.graph)[id].type), (*lowered.graph)[id].type.shape.typical());
    return nodes;
  };
  EXPECT_EQ(nodes_for(1, 1), nodes_for(3, 4000));
  EXPECT_EQ(nodes_for(2, 0), nodes_for(3, 4000));
}

// Three vectors, and operators that relate, bound or fix their lengths. Every result is an output.
std::string random_model(std::mt19937& random) {
  constexpr int kNodes = 5;
  const std::vector<std::string> operators = {"v{0} = Add(v{1}, v{2})",
                                              "v{0} = Add(v{1}, v{2})",
                                              "v{0} = Concat<axis=0>(v{1}, v{2})",
                                              "v{0} = Slice(v{1}, k0, k{3})",
                                              "v{0} = Slice(v{1}, k{3}, k99)",
                                              "g{0} = Gather(v{1}, k{3}) v{0} = Sub(v{2}, g{0})",
                                              "m{0} = MatMul(v{1}, v{2}) v{0} = Sub(v{1}, m{0})",
                                              "s{0} = Squeeze(v{1}) v{0} = Sub(s{0}, v{2})"};
  std::string nodes;
  std::vector<std::string> outputs;
  for (int number = 3; number < 3 + kNodes; ++number) {
    const std::array picks = {random() % operators.size(), random() % number, random() % number,
                              1 + random() % 3};
    nodes += fmt::format(fmt::runtime(operators[picks[0]] + " "), number, picks[1], picks[2], picks[3]);
    outputs.push_back(fmt::format("v{}", number));
  }
  return fmt::format(
      "(float[?] v0, float[?] v1, float[?] v2) => (float[] y) <int64[1] k0 = {{0}}, int64[1] k1 = {{1}}, "
      "int64[1] k2 = {{2}}, int64[1] k3 = {{3}}, int64[1] k99 = {{99}}> {{ {} y = Concat<axis=0>({}) }}",
      nodes, fmt::join(outputs, ", "));
}

NamedShapes named(const std::vector<Shape>& shapes) {
  return {{"v0", shapes[0]}, {"v1", shapes[1]}, {"v2", shapes[2]}};
}

// Nothing if the shapes are refused.
std::optional<std::vector<double>> answer(const std::function<Graph()>& graph_for_shapes) try {
  return on_counting_inputs(graph_for_shapes()).values;
} catch (const InputError&) {
  return std::nullopt;
}

TEST(Lowerings, AnOpenGraphAnswersAndRefusesLikeTheFixedOnes) {
  std::vector<std::vector<Shape>> requests;
  for (int64_t i = 0; i < 64; ++i) requests.push_back({{1 + i % 4}, {1 + i / 4 % 4}, {1 + i / 16}});
  std::mt19937 random(1);
  int compared = 0;
  for (int trial = 0; trial < 150; ++trial) {
    const std::string text = random_model(random);
    const OnnxSource source = OnnxSource::parse(model_bytes(text), "net.onnx");
    const auto fixed = [&](const std::vector<Shape>& shapes) {
      return answer([&] { return source.import({.input_shapes = named(shapes)}); });
    };
    std::ranges::shuffle(requests, random);
    const auto first =
        std::ranges::find_if(requests, [&](const auto& shapes) { return fixed(shapes).has_value(); });
    if (first == requests.end()) continue;
    const Lowered lowered = lower_for(text, named(*first), trial % 2 == 0);
    for (const std::vector<Shape>& shapes : requests) {
      const std::optional<SymbolValues> values =
          dimensions_of(input_shapes_of(lowered.graph.value()), shapes);
      const auto holds = [&](const Condition& condition) {
        return substitution_of(*values)(condition.margin).fixed() >= 0;
      };
      if (!values || !std::ranges::all_of(lowered.assumptions, holds)) {
        ASSERT_NE(shapes, *first) << text;
        continue;
      }
      ASSERT_EQ(answer([&] { return fixed_at(*lowered.graph, *values); }), fixed(shapes))
          << text << " at " << testing::PrintToString(shapes) << " after " << testing::PrintToString(*first);
      ++compared;
    }
  }
  EXPECT_GT(compared, 1000);
}

}  // namespace
}  // namespace graph_tune
