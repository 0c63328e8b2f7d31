#include <gmock/gmock.h>

#include "graph/block_weights.h"
#include "tests/graph/checked_optimise.h"
#include "tests/graph/sketch.h"

namespace graph_tune {
namespace {

using testing::HasSubstr;
using testing::Not;

class Passes : public testing::Test, public Sketch {
 protected:
  // Optimises the graph with one more output, and lists the primitives that compute something.
  std::string primitives(NodeId last) {
    output(last);
    result = checked_optimise(graph);
    std::string text;
    for (NodeId id = 0; id < result.size(); ++id) {
      if (!result[id].inputs.empty()) text += (text.empty() ? "" : " ") + std::string(name_of(result[id].op));
    }
    return text;
  }
  const Node& last() const { return result[result.outputs.back().node]; }
  std::string epilogue() const {
    return to_string(last().as<op::Conv>() ? last().as<op::Conv>()->epilogue
                                           : last().as<op::MatMul>()->epilogue);
  }
  NodeId batch_norm(NodeId a) { return per_channel("add", per_channel("mul", a)); }

  const NodeId x = input({2, 8, 5, 6});
  Graph result;
};

TEST_F(Passes, NestedTuplesVanishWithTheirUnreadFields) {
  const NodeId parts = add(op::Split{1, {3, 5}}, {x}, {});
  const NodeId outer = add(op::Tuple{}, {conv(x, 4), add(op::Tuple{}, {x, parts}, {})}, {});
  const NodeId inner = add(op::Project{1}, {add(op::Project{1}, {outer}, {})}, {});
  EXPECT_EQ(primitives(add(op::Project{1}, {inner}, {2, 5, 5, 6})), "slice");
}

TEST_F(Passes, ConstantsFoldButABroadcastStaysSmall) {
  const NodeId folded = unary("exp", slice(transpose(weights({8, 1, 1, 1}), {1, 0, 2, 3}), 2, 0, 5, 0));
  EXPECT_EQ(primitives(folded), "slice");
  EXPECT_EQ(result[last().inputs[0]].type.elements(), 8);
}

TEST_F(Passes, EmptyTensorsLeaveNoComputation) {
  const NodeId nothing = relu(slice(x, 3, 0, 0));
  output(nothing);
  output(map("in0 sum(0)", {nothing}, {3}));
  output(dense(nothing, 3));
  EXPECT_EQ(primitives(concat({nothing, x}, 3)), "");
}

TEST_F(Passes, EqualComputationsMergeButEqualWeightsDoNot) {
  const Tensor matrix = random_tensor({DType::kFloat32, {1, 1, 6, 6}}, 1);
  output(matmul(relu(x), constant(matrix)));
  EXPECT_EQ(primitives(matmul(relu(x), constant(matrix))), "map matmul matmul");
}

TEST_F(Passes, AFusedNodeTakesTheNameOfItsLastValue) {
  const NodeId activated = relu(conv(x, 4));
  EXPECT_EQ(primitives(activated), "conv");
  EXPECT_EQ(last().name, graph[activated].name);
}

TEST_F(Passes, MissingAndEqualNamesBecomeUnique) {
  NodeId value = x;
  for (const char* name : {"", "", "a", "a/conv", "a", "v0"}) {
    value = graph.add({op::Conv{{{}, {}}}, {value, weights({8, 8, 1, 1})}, graph[x].type, name});
  }
  EXPECT_EQ(primitives(value), "conv conv conv conv conv conv");
  EXPECT_EQ(result[result.inputs[0].node].name, "v0");
}

TEST_F(Passes, ConsecutiveViewsMerge) {
  output(reshape(reshape(x, {480}), {16, 30}));
  output(transpose(transpose(x, {1, 0, 2, 3}), {0, 1, 3, 2}));
  EXPECT_EQ(primitives(slice(slice(x, 1, 7, 4, -2), 1, 3, 2, -1)), "reshape transpose slice");
}

TEST_F(Passes, TransposesCancelAcrossMapsConcatsAndSlices) {
  const NodeId a = transpose(conv(x, 3), {0, 2, 3, 1});
  const NodeId b = transpose(x, {0, 2, 3, 1});
  const NodeId mixed = slice(per_channel("mul", concat({a, b}, 3), 3), 3, 1, 9);
  EXPECT_EQ(primitives(conv(transpose(mixed, {0, 3, 1, 2}), 2)), "conv concat map slice conv");
}

TEST_F(Passes, OnlyEvenlySpacedIndicesMakeASlice) {
  output(add(op::Gather{1}, {x, indices({}, {-1})}, {2, 5, 6}));
  output(add(op::Gather{1}, {x, indices({3}, {6, 4, 2})}, {2, 3, 5, 6}));
  EXPECT_EQ(primitives(add(op::Gather{1}, {x, indices({3}, {0, 1, 3})}, {2, 3, 5, 6})),
            "slice reshape slice gather");
}

TEST_F(Passes, ZeroPaddingJoinsTheWindow) {
  EXPECT_EQ(primitives(conv(zero_pad(zero_pad(x, 2, 0, 1), 3, 2, 1), 4, 3, 1, 0)), "conv");
}

TEST_F(Passes, ZeroPaddingOfAChannelsLastInputJoinsTheWindow) {
  const NodeId padded = zero_pad(zero_pad(x, 1, 0, 1), 2, 2, 1);
  EXPECT_EQ(primitives(conv(transpose(padded, {0, 3, 1, 2}), 4, 3, 1, 0)), "transpose conv");
}

TEST_F(Passes, ASplitJoinedAgainIsTheWholeTensor) {
  EXPECT_EQ(primitives(concat({slice(x, 1, 0, 3), slice(x, 1, 3, 1), slice(x, 1, 4, 4)})), "");
}

TEST_F(Passes, GrowingConcatsNest) {
  std::vector<NodeId> fields = {x};
  for (int i = 0; i < 5; ++i) fields.push_back(conv(relu(batch_norm(concat(fields))), 2));
  EXPECT_THAT(primitives(concat(fields)), testing::StartsWith("map conv concat map conv concat"));
  for (NodeId id = 0; id < result.size(); ++id) {
    EXPECT_TRUE(!result[id].as<op::Concat>() || result[id].inputs.size() == 2);
  }
}

TEST_F(Passes, ASliceWithinOneFieldReadsThatField) {
  EXPECT_EQ(primitives(slice(concat({conv(x, 3), x}), 1, 4, 2)), "slice");
}

TEST_F(Passes, BatchNormFoldsIntoWeightsAndOneBias) {
  EXPECT_EQ(primitives(relu(batch_norm(per_channel("sub", conv(x, 4, 3))))), "conv");
  EXPECT_EQ(epilogue(), "in0 in1 add(0,1) 0f max(2,3)");
}

TEST_F(Passes, ActivationDiamondsJoinTheEpilogue) {
  const NodeId a = batch_norm(conv(x, 4));
  const NodeId b = conv(binary("mul", a, unary("sigmoid", a)), 4);
  const NodeId gelu =
      with("mul", binary("mul", b, with("add", unary("erf", with("div", b, 1.41F)), 1)), 0.5F);
  EXPECT_EQ(primitives(gelu), "conv conv");
  EXPECT_THAT(epilogue(), Not(HasSubstr("div")));
}

TEST_F(Passes, AResidualJoinsTheLaterProducer) {
  const NodeId first = batch_norm(conv(x, 4, 3));
  EXPECT_EQ(primitives(relu(binary("add", first, batch_norm(conv(x, 4))))), "conv conv");
  EXPECT_EQ(last().as<op::Conv>()->window[0].size, 1);
  EXPECT_EQ(epilogue(), "in0 in1 add(0,1) in2 add(3,2) 0f max(4,5)");
}

TEST_F(Passes, AValueWithAnotherReaderIsNotFused) {
  const NodeId sum = conv(x, 4);
  output(sum);
  EXPECT_EQ(primitives(relu(sum)), "conv map");
}

TEST_F(Passes, ASmallOperandIsNotEvaluatedAtTheBigShape) {
  EXPECT_EQ(primitives(binary("mul", x, unary("exp", input({2, 8, 1, 1})))), "map map");
}

TEST_F(Passes, SpelledOutLayerNormAndSoftmaxAreOneMapEach) {
  output(layer_norm(x, 3));
  EXPECT_EQ(primitives(softmax(x, 1)), "map map");
}

TEST_F(Passes, AReductionDoesNotRecomputeASharedInput) {
  const NodeId shared = unary("tanh", x);
  output(mean(shared, 2));
  EXPECT_EQ(primitives(conv(shared, 2)), "map map conv");
}

TEST_F(Passes, AttentionsScaleAndMaskJoinTheMatMul) {
  const NodeId keys = transpose(with("mul", input({2, 8, 5, 6}), 0.3F), {0, 1, 3, 2});
  const NodeId scores = binary("add", matmul(with("div", x, 3), keys), input({2, 1, 1, 5}));
  EXPECT_EQ(primitives(softmax(scores, 3)), "transpose matmul map");
  EXPECT_EQ(last().inputs.size(), 1);
}

// As with a decoder's keys: PyTorch's attention compares its weights, to find NaN.
TEST_F(Passes, BlockWeightsAreLearnedSoAComparisonBehindThemLetsAFactorMove) {
  const Blocks blocks{.bits = 4, .size = 32};
  const NodeId packed = constant(Tensor(block_weights_type(blocks, 32, 8, 2)));
  const NodeId fresh = add(op::MatMul{.blocks = blocks}, {input({2, 32}), packed}, {2, 8});
  const NodeId keys = with("mul", concat({input({4, 8}), fresh}, 0), 0.3F);
  const NodeId scores = matmul(input({3, 6}), keys);
  const NodeId tested = add(op::Map{parse_expr("in0 neg(0) lt(0,1)")}, {scores}, shape(scores), DType::kBool);
  EXPECT_THAT(primitives(tested), HasSubstr("concat matmul"));
}

TEST_F(Passes, AMapCrossesViewsToReachItsMatMul) {
  const NodeId rows = dense(reshape(transpose(x, {0, 2, 3, 1}), {60, 8}), 8);
  const NodeId back = transpose(reshape(rows, {2, 5, 6, 8}), {0, 3, 1, 2});
  EXPECT_THAT(primitives(binary("add", batch_norm(back), x)), Not(HasSubstr("map")));
}

TEST_F(Passes, LongExpressionsAreCutAtTheCap) {
  NodeId value = conv(x, 8);
  for (int i = 0; i < 60; ++i) value = per_channel("add", unary("tanh", value));
  EXPECT_LT(primitives(value).size(), 50);
  for (NodeId id = 0; id < result.size(); ++id) EXPECT_LE(result[id].inputs.size(), 9);
}

TEST_F(Passes, ChannelShufflesFoldIntoWeights) {
  NodeId value = shuffle(concat({conv(x, 7), conv(x, 7)}), 2);
  for (int i = 0; i < 4; ++i) {
    value = shuffle(concat({slice(value, 1, 0, 7), relu(conv(slice(value, 1, 7, 7), 7))}), 2);
  }
  output(conv(value, 3));
  EXPECT_THAT(primitives(conv(batch_norm(conv(value, 14, 3, 14)), 3)), Not(HasSubstr("transpose")));
}

TEST_F(Passes, AnyOtherReaderOfAShuffleGetsIt) {
  const NodeId shuffled = shuffle(x, 4);
  output(conv(shuffled, 3));
  EXPECT_EQ(primitives(shuffled), "reshape transpose reshape conv");
}

TEST_F(Passes, AnAverageRunsBeforeALinearPointwiseConv) {
  output(average_pairs(relu(conv(x, 4))));
  EXPECT_EQ(primitives(average_pairs(batch_norm(conv(x, 4)))), "conv pool pool conv");
}

TEST_F(Passes, AnUpsampledFieldMeetsItsWeightsWhileSmall) {
  const NodeId joined = concat({x, upsample(input({2, 6, 3, 3}), 5, 6)});
  EXPECT_EQ(primitives(relu(batch_norm(conv(joined, 4)))), "conv resample conv");
  EXPECT_EQ(epilogue(), "in0 in1 add(0,1) in2 add(2,3) 0f max(4,5)");
}

TEST_F(Passes, ALargeUpsamplingGrowsItsRowsLast) {
  op::Resample blend{{{.axis = 2, .taps = 2}, {.axis = 3, .taps = 2}}};
  for (op::AxisTaps& axis : blend.axes) {
    for (int i = 0; i < 20; ++i) {
      const float part = static_cast<float>(i % 5) / 5;
      axis.sources.insert(axis.sources.end(), {i / 5, i / 5 + 1});
      axis.weights.insert(axis.weights.end(), {1 - part, part});
    }
  }
  EXPECT_EQ(primitives(add(blend, {x}, {2, 8, 20, 20})), "resample resample");
  EXPECT_EQ(result[last().inputs[0]].type.shape, (Shape{2, 8, 5, 20}));
}

TEST_F(Passes, ASmallUpsamplingStaysWhole) { EXPECT_EQ(primitives(upsample(x, 15, 18, 3)), "resample"); }

TEST_F(Passes, ADeepNetworkNeedsNoDeepStack) {
  NodeId value = input({1, 2, 1, 1});
  for (int i = 0; i < 10000; ++i) value = binary("add", value, conv(value, 2));
  output(value);
  EXPECT_EQ(optimise(graph).size(), 2 + 2 * 10000);
}

}  // namespace
}  // namespace graph_tune
