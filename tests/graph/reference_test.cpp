// The reference against values worked out by hand, and against the loops that define a convolution.
#include "graph/reference.h"

#include <gmock/gmock.h>

#include <cmath>

#include "graph/op_words.h"
#include "graph_tune/error.h"

namespace graph_tune {
namespace {

using testing::ElementsAre;

template <class T = float>
Tensor tensor(Shape shape, std::vector<T> values, DType dtype = DType::kFloat32) {
  Tensor result({dtype, std::move(shape)});
  std::ranges::copy(values, result.values<T>().begin());
  return result;
}

Tensor integers(Shape shape, std::vector<int64_t> values) {
  return tensor(std::move(shape), std::move(values), DType::kInt64);
}

template <class T = float>
std::vector<T> run(const Op& op, const std::vector<Tensor>& inputs, Shape shape,
                   DType dtype = DType::kFloat32) {
  Tensor result = evaluate(op, inputs, {dtype, std::move(shape)});
  return {result.values<T>().begin(), result.values<T>().end()};
}

// One image and two spatial axes.
Tensor naive_conv(const op::Conv& conv, const Tensor& data, const Tensor& weights, const Shape& shape) {
  Tensor result({DType::kFloat32, shape});
  const Shape& in = data.shape();
  const Shape& walked = conv.transposed ? in : shape;
  const Shape& reached = conv.transposed ? shape : in;
  const WindowAxis& h = conv.window[0];
  const WindowAxis& w = conv.window[1];
  const int64_t channels = weights.shape()[1];
  const int64_t taps = h.size * w.size;
  for (int64_t i = 0; i < weights.type().elements(); ++i) {
    const int64_t filter = i / taps / channels;
    const int64_t channel = filter / (shape[1] / conv.groups) * channels + i / taps % channels;
    for (int64_t pixel = 0; pixel < walked[2] * walked[3]; ++pixel) {
      const int64_t y = pixel / walked[3] * h.stride + i % taps / w.size * h.dilation - h.pad;
      const int64_t x = pixel % walked[3] * w.stride + i % w.size * w.dilation - w.pad;
      if (y < 0 || y >= reached[2] || x < 0 || x >= reached[3]) continue;
      const int64_t other = y * reached[3] + x;
      result.values<float>()[filter * shape[2] * shape[3] + (conv.transposed ? other : pixel)] +=
          weights.values<float>()[i] *
          data.values<float>()[channel * in[2] * in[3] + (conv.transposed ? pixel : other)];
    }
  }
  return result;
}

TEST(Reference, ConvolutionsMatchTheirDefinition) {
  for (const bool transposed : {false, true}) {
    for (const int64_t groups : {1, 2, 6}) {
      const op::Conv conv{{{3, 2, 1, 1}, {2, 1, 3, 2}}, groups, transposed};
      const Tensor inputs[] = {random_tensor({DType::kFloat32, {1, 6, 29, 21}}, 1),
                               random_tensor({DType::kFloat32, {6, 6 / groups, 3, 2}}, 2)};
      const Tensor expected = naive_conv(conv, inputs[0], inputs[1], {1, 6, 15, 22});
      EXPECT_LT(relative_error(evaluate(conv, inputs, expected.type()), expected), 1e-5);
    }
  }
}

TEST(Reference, MatMulBroadcastsBatchesAndAppliesItsEpilogue) {
  const op::MatMul matmul{parse_expr("in0 in1 add(0,1)")};
  EXPECT_THAT(
      run(matmul, {tensor({1, 1, 2}, {1, 2}), tensor({2, 2, 1}, {3, 4, 5, 6}), tensor({2, 1, 1}, {100, 200})},
          {2, 1, 1}),
      ElementsAre(111, 217));
}

TEST(Reference, PoolsLeavePaddingOutUnlessItIsCounted) {
  const Tensor data = tensor({1, 1, 3}, {-2, -4, -9});
  const Window window = {{3, 2, 1, 1}};
  EXPECT_THAT(run(op::Pool{op::Pool::Kind::kMax, window}, {data}, {1, 1, 2}), ElementsAre(-2, -4));
  EXPECT_THAT(run(op::Pool{op::Pool::Kind::kAverage, window}, {data}, {1, 1, 2}), ElementsAre(-3, -6.5));
  EXPECT_THAT(run(op::Pool{op::Pool::Kind::kAverage, window, {0}}, {data}, {1, 1, 2}), ElementsAre(-2, -6.5));
}

TEST(Reference, MaxPoolKeepsANanWhereverItStands) {
  EXPECT_THAT(run(op::Pool{op::Pool::Kind::kMax, {{2}}}, {tensor({1, 1, 3}, {1, NAN, 2})}, {1, 1, 2}),
              testing::Each(testing::IsNan()));
}

TEST(Reference, MapsReduceAlongAnyAxisAndBroadcastBack) {
  const Tensor data = tensor({2, 3}, {1, 2, 3, 4, 6, 8});
  EXPECT_THAT(run(op::Map{parse_expr("in0 sum(0)"), {0}}, {data}, {1, 3}), ElementsAre(5, 8, 11));
  EXPECT_THAT(run(op::Map{parse_expr("in0 smallest(0) sub(0,1)"), {1}}, {data}, {2, 3}),
              ElementsAre(0, 1, 2, 0, 2, 4));
  EXPECT_THAT(run(op::Map{parse_expr("in0 product(0)"), {1}}, {tensor({2, 0}, {})}, {2, 1}),
              ElementsAre(1, 1));
}

TEST(Reference, IntegerCornersAreDefined) {
  EXPECT_THAT(run<int32_t>(op::Map{parse_expr("in0 cast(0):int32")},
                           {tensor({4}, {-1.9F, NAN, 1e20F, -1e20F})}, {4}, DType::kInt32),
              ElementsAre(-1, 0, INT32_MAX, INT32_MIN));
  EXPECT_THAT(
      run<int64_t>(op::Map{parse_expr("in0:int64 in1:int64 div(0,1)")},
                   {integers({3}, {-7, 5, INT64_MIN}), integers({3}, {2, 0, -1})}, {3}, DType::kInt64),
      ElementsAre(-3, 0, INT64_MIN));
}

TEST(Reference, MovesElements) {
  const Tensor data = tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(run(op::Transpose{{1, 0}}, {data}, {3, 2}), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(run(op::Slice{{1, 2}, {0, -2}}, {data}, {2, 2}), ElementsAre(6, 4, 6, 4));
  EXPECT_THAT(run(op::Concat{1}, {tensor({2, 1}, {7, 8}), data}, {2, 4}),
              ElementsAre(7, 1, 2, 3, 8, 4, 5, 6));
  EXPECT_THAT(run(op::Gather{1}, {data, integers({2}, {-1, 0})}, {2, 2}), ElementsAre(3, 1, 6, 4));
  EXPECT_THROW(run(op::Gather{1}, {data, integers({1}, {3})}, {2, 1}), InputError);
  EXPECT_THAT(run(op::Resample{{{0, 2, {0, 1}, {0.5, 0.5}}, {1, 1, {2, 2}}}}, {data}, {1, 2}),
              ElementsAre(4.5, 4.5));
}

TEST(Reference, RanksScattersAndAccumulates) {
  const Tensor data = tensor({4}, {2, 5, 5, 1});
  EXPECT_THAT(run<int64_t>(op::TopK{0, true}, {data}, {3}, DType::kInt64), ElementsAre(1, 2, 0));
  EXPECT_THAT(run(op::Scatter{op::Scatter::Combine::kAdd},
                  {data, integers({2, 1}, {3, -1}), tensor({2}, {10, 20})}, {4}),
              ElementsAre(2, 5, 5, 31));
  EXPECT_THAT(run(op::Scatter{op::Scatter::Combine::kMin},
                  {tensor({2}, {std::nanf(""), 3}), integers({2, 1}, {0, 1}), tensor({2}, {1, 1})}, {2}),
              ElementsAre(::testing::IsNan(), 1));
  EXPECT_THAT(run(op::CumSum{0, true, true}, {data}, {4}), ElementsAre(11, 6, 1, 0));
}

TEST(Reference, ANanOnOneSideIsAnInfiniteError) {
  EXPECT_EQ(relative_error(tensor({3}, {NAN, 1, 4}), tensor({3}, {NAN, 2, 4})), 0.25);
  EXPECT_EQ(relative_error(tensor({1}, {NAN}), tensor({1}, {1})), INFINITY);
}

TEST(Expr, TextLosesNothing) {
  const std::string text =
      "in0 -inff 1e-07f pos2 -3:int64 lt(3,4) select(5,1,2) in1:uint8 cast(7) cast(0):bool";
  EXPECT_EQ(to_string(parse_expr(text)), text);
  for (const char* bad : {"", "in0 add(0,1)", "in0 nope(0)", "in0:half"})
    EXPECT_THROW(parse_expr(bad), InputError);
}

TEST(OpWords, LoseNothing) {
  const op::Conv conv{{{3, 2, 1, -1}}, 4, true, parse_expr("in0 0.1f max(0,1)")};
  const op::Conv back = std::get<op::Conv>(op_from_words(to_words(conv)));
  EXPECT_TRUE(back.window == conv.window && back.groups == 4 && back.transposed &&
              back.epilogue == conv.epilogue);
}

}  // namespace
}  // namespace graph_tune
