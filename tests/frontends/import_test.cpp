// Open dimensions, refusals, and models that are wrong in their meaning rather than in their bytes.
#include <fmt/core.h>

#include "graph_tune/model.h"
#include "tests/frontends/models.h"

namespace graph_tune {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string rejection(const std::string& text, const ImportOptions& options = {}) {
  return message_of<InputError>([&] { import_text(text, 18, options); });
}

std::string refusal(const std::string& text, int opset = 18) {
  return message_of<UnsupportedError>([&] { import_text(text, opset); });
}

constexpr const char* kOpen =
    "(float[batch,tokens] a, float[batch,tokens] b) => (float[] y) { y = Add(a, b) }";

Shape output_shape(const ImportOptions& options) {
  const Graph graph = import_text(kOpen, 18, options);
  return graph[graph.outputs[0].node].type.shape;
}

TEST(OpenDimensions, ABatchIsOneWithANotice) {
  std::vector<std::string> notices;
  EXPECT_EQ(
      output_shape({.dims = {{"tokens", 5}}, .notice = [&](const auto& text) { notices.push_back(text); }}),
      (Shape{1, 5}));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("--dim batch=")));
}

TEST(OpenDimensions, AnyOtherNamesTheFlagsToPass) {
  EXPECT_THAT(rejection(kOpen), AllOf(StartsWith("net.onnx: input \"a\""), HasSubstr("--dim tokens=N"),
                                      HasSubstr("--input-shapes \"a:[1,N]\"")));
}

TEST(OpenDimensions, ALeadingLengthIsNotABatch) {
  EXPECT_THAT(rejection("(float[sequence,4] x) => (float[] y) { y = Relu(x) }"), HasSubstr("\"sequence\""));
}

TEST(OpenDimensions, OneInputsShapeFixesItsNamesakes) {
  EXPECT_EQ(output_shape({.input_shapes = {{"b", {3, 7}}}}), (Shape{3, 7}));
}

TEST(OpenDimensions, GivenTensorsFixOnlyWhatFlagsLeaveOpen) {
  EXPECT_EQ(output_shape({.dims = {{"batch", 2}}, .given_shapes = {{"a", {9, 4}}, {"other", {1}}}}),
            (Shape{2, 4}));
}

TEST(OpenDimensions, FlagsThatDoNotFitAreRejected) {
  EXPECT_THAT(rejection(kOpen, {.input_shapes = {{"c", {1}}}}), HasSubstr("the model has \"a\", \"b\""));
  EXPECT_THAT(rejection(kOpen, {.dims = {{"token", 1}}}), HasSubstr("\"batch\", \"tokens\""));
  EXPECT_THAT(rejection(kOpen, {.input_shapes = {{"a", {1}}}}), HasSubstr("has the shape [1]"));
  EXPECT_THAT(rejection(kOpen, {.input_shapes = {{"a", {1, 2}}}, .dims = {{"batch", 3}}}),
              HasSubstr("[1,2]"));
}

TEST(ShapeFlags, NamesMayHoldColonsAndSlashes) {
  EXPECT_EQ(parse_input_shapes("net/input:0:[1, 3] mask: [2],s:[]\r\n"),
            (NamedShapes{{"net/input:0", {1, 3}}, {"mask", {2}}, {"s", {}}}));
  EXPECT_EQ(parse_dim("a=b=8"), (std::pair<std::string, int64_t>("a=b", 8)));
}

TEST(ShapeFlags, MalformedTextIsRejected) {
  for (const char* text :
       {"x", "x:[1", ":[1]", "x:[-1]", "x:[1,,2]", "x:[1] x:[1]", "x:[99999999999999999999]"}) {
    EXPECT_THROW(parse_input_shapes(text), InputError) << text;
  }
  for (const char* text : {"batch", "=1", "batch=", "batch=-1", "batch=8x"}) {
    EXPECT_THROW(parse_dim(text), InputError) << text;
  }
}

TEST(Refusal, NamesEverythingAtOnce) {
  EXPECT_THAT(refusal(R"((float[4] x, int64[1] s) => (float[] y, float[] z, float[] w) <int64[2] p = {1,1}> {
                a = DFT(x)  b = Det(a)  c = Det(b)  y = Relu<slope=1>(c)
                z = Reshape(x, s)
                w = Pad<mode="mirror">(x, p) })"),
              AllOf(StartsWith("net.onnx: "), HasSubstr("operator DFT"), HasSubstr("and 1 more"),
                    HasSubstr("Relu with the attribute \"slope\""), HasSubstr("Pad with mode \"mirror\"")));
}

TEST(Refusal, SaysThatOnnxRuntimeHasOptimisedAModel) {
  EXPECT_THAT(refusal("(float[4] x) => (float[] y) { y = com.microsoft.PackedAttention(x) }"),
              HasSubstr("optimised by ONNX Runtime"));
}

TEST(Refusal, CoversTypesAndFutureOpsets) {
  EXPECT_THAT(refusal("(bfloat16[4] x) => (bfloat16[] y) { y = Relu(x) }"), HasSubstr("bfloat16 inputs"));
  EXPECT_THAT(refusal("(float[4] x) => (uint32[] y) { y = Cast<to=12>(x) }"), HasSubstr("uint32"));
  EXPECT_THAT(refusal("(float[4] x) => (float[] y) { y = Relu(x) }", 99), HasSubstr("opset 99"));
}

TEST(Refusal, ComesBeforeAnOpenDimension) {
  EXPECT_THAT(refusal("(float[1,n] x) => (float[] y) { y = Det(x) }"), HasSubstr("Det"));
}

constexpr const char* kBranches = R"(
    y = If(c) <then_branch = yes () => (float[] a) { a = Neg(x) }, else_branch = no () => (float[] b) { b = Det(x) }>)";

TEST(Branches, AConstantConditionKeepsOnlyItsBranch) {
  const Graph graph = import_text(fmt::format(
      "(float[2] x) => (float[] y) <int64 two = {{2}}> {{ n = Size(x) c = Equal(n, two) {} }}", kBranches));
  expect_outcome(on_counting_inputs(graph), {2}, {0, -1});
}

TEST(Branches, ARunTimeConditionNeedsWhatBothBranchesUse) {
  EXPECT_THAT(refusal(fmt::format("(float[2] x, bool c) => (float[] y) {{ {} }}", kBranches)),
              HasSubstr("operator Det"));
}

TEST(Import, NodesMayStandInAnyOrder) {
  expect_outcome(on_counting_inputs(import_text("(float[3] x) => (float[] y) { y = Neg(a) a = Mul(x, x) }")),
                 {3}, {0, -1, -4});
}

TEST(Import, AnInitializerListedAsAnInputIsAConstant) {
  const Graph graph =
      import_text("(float[2] x, float[2] w) => (float[] y) <float[2] w = {5,6}> { y = Add(x, w) }");
  ASSERT_EQ(graph.inputs.size(), 1);
  expect_outcome(on_counting_inputs(graph), {2}, {5, 7});
}

TEST(Import, NodesTakeTheNamesOfTheirTensors) {
  const Graph graph = import_text(
      "(float[1,1,2] x) => (float[] y) <float[1,1,1] w = {2}, float[1] b = {1}> { c = Conv(x, w, b) y = "
      "Identity(c) }");
  const Node& result = graph[graph.outputs[0].node];
  EXPECT_EQ(graph.outputs[0].name, "y");
  EXPECT_EQ(result.name, "c");
  EXPECT_EQ(graph[result.inputs[0]].name, "c#0");
}

TEST(Import, TheExampleNetworkIsDescribed) {
  const OnnxDescription model = describe_onnx(SOURCE_DIR "/data/example.onnx");
  EXPECT_EQ(model.inputs.at(0).type, "float32[1,3,96,96]");
  EXPECT_EQ(model.operator_counts.at("Concat"), 2);
  EXPECT_TRUE(model.graph.has_value());
}

TEST(BadModels, AreRejectedWithTheirCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"{ a = Add(x, y) y = Relu(a) }", "cycle"},
      {"{ y = Add(x, ghost) }", "dangling name \"ghost\""},
      {"{ a = Relu(x) }", "dangling name \"y\""},
      {"{ y = Relu(x) y = Neg(x) }", "\"y\" is defined twice"},
      {"{ y = Conv<pads=[-1,0]>(x, x) }", "must not be negative"},
      {"{ y = Conv<strides=[0]>(x, x) }", "\"strides\" is [0]"},
      {"{ y = Conv<dilations=[9223372036854775807]>(x, x) }", "too large"},
      {"{ y = Conv<group=0>(x, x) }", "groups"},
      {"{ y = Conv(x) }", "input 1 is missing"},
      {"{ y = MaxPool<kernel_shape=[9]>(x) }", "does not fit"},
      {"{ y = Relu(x, x) }", "at most 1"},
      {"{ y, z = Relu(x) }", "names 2 outputs"},
      {"{ y = Softmax<axis=3>(x) }", "axis 3 is out of range"},
      {"{ y = Softmax<axis=1.0>(x) }", "not an integer"},
      {"{ y = Transpose<perm=[0,1]>(x) }", "not a permutation"},
      {"<float[3] w = {1,2,3}> { y = Add(x, w) }", "do not broadcast"},
      {"<int64 w = {1}> { y = Add(x, w) }", "float32 and int64"},
      {"<float[4] w = {1,2}> { y = Add(x, w) }", "tensor \"w\": it has 2 values"},
      {"<float[4294967296,4294967296] w = {1}> { y = Add(x, w) }", "too large"},
      {"<int64[1] s = {5}> { y = Reshape(x, s) }", "cannot be reshaped"},
      {"<int64[2] s = {2000000000,4}> { y = Expand(x, s) }", "too large"},
      {"<int64[1] s = {2000000000}> { y = ConstantOfShape(s) }", "memory limit"},
      {"<int64[17] s = {1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,4}> { y = Reshape(x, s) }", "rank 17"},
      {"<int64[2] i = {0,1}> { y = Gather(x, i) }", "index 1 is out of range"},
      {R"({ y = Einsum<equation="ab->c">(x) })", "does not fit"},
  };
  for (const auto& [body, cause] : cases) {
    EXPECT_THAT(rejection(std::string("(float[1,1,4] x) => (float[] y) ") + body),
                AllOf(StartsWith("net.onnx: "), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace graph_tune
