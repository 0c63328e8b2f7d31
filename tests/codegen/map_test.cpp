// Maps, layout transforms, lookups and the elementary functions.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "codegen/targets.h"
#include "graph/dtype.h"
#include "graph/reference.h"
#include "kernel_tuner/space.h"
#include "runtime/kernel.h"
#include "tests/codegen/kernel_check.h"

namespace graph_tune::testing {
namespace {

Shape any_shape(Dice& dice) {
  Shape shape(dice.between(1, 4));
  for (int64_t& extent : shape) extent = dice.pick<int>({1, 2, 5, 8, 19, 37});
  return shape;
}

Layout any_layout(Dice& dice, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  return rank > 2 && dice.one_in(2) ? dice.image_layout(rank) : dice.any_order(rank);
}

Workload map_workload(std::vector<Operand> operands, op::Map map, Shape shape, Layout layout) {
  Stage stage{{}, {}, {map.expr.terms.back().dtype, std::move(shape)}};
  stage.op = std::move(map);
  for (size_t i = 0; i < operands.size(); ++i) stage.inputs.push_back(static_cast<int>(i));
  return {std::move(operands), {stage}, std::move(layout)};
}

TEST(Transform, MovesEveryTypeBetweenAnyLayouts) {
  for (int seed = 0; seed < cases(80) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Shape shape = any_shape(dice);
    const auto dtype = dice.one_in(2) ? DType::kFloat32 : static_cast<DType>(dice.between(1, 4));
    EXPECT_TRUE(check_some_schedule(
        transform_workload({dtype, shape}, any_layout(dice, shape), any_layout(dice, shape)), dice));
  }
}

TEST(Transform, MovesLongRunsOfEveryType) {
  for (int seed = 0; seed < cases(30) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Shape shape = {dice.between(1, 3), dice.between(1, 3), dice.between(4096, 12000)};
    const DType dtype = dice.pick<DType>({DType::kFloat32, DType::kInt64, DType::kUint8, DType::kBool});
    const Layout from = dice.one_in(2) ? plain_layout(3) : Layout{{1, 0, 2}};
    EXPECT_TRUE(check_some_schedule(transform_workload({dtype, shape}, from, plain_layout(3)), dice));
  }
}

TEST(Map, BroadcastsOperandsOfAnyLayout) {
  for (int seed = 0; seed < cases(50) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Shape shape = any_shape(dice);
    Shape small = shape;
    for (int64_t& extent : small) extent = dice.one_in(2) ? 1 : extent;
    Expr e;
    const int x = e.input(0);
    const int y = e.input(1);
    const int position =
        e.cast(e.position(dice.between(0, static_cast<int>(shape.size()) - 1)), DType::kFloat32);
    const int less = e.apply(Fn::kLess, x, y);
    e.apply(Fn::kSelect, less, e.apply(Fn::kAdd, e.apply(Fn::kMul, x, y), position), y);
    const Operand second = dice.one_in(2) ? constant(small) : floats(small, any_layout(dice, small));
    EXPECT_TRUE(check_some_schedule(
        map_workload({floats(shape, any_layout(dice, shape)), second}, {e}, shape, any_layout(dice, shape)),
        dice));
  }
}

TEST(Map, ConvertsEveryFloat16WithoutAnInstructionForIt) {
  const Target target = host_target().is_x86() ? named_target("x86-64", host_target().triple) : host_target();
  const auto check = [&](const Tensor& given, DType to) {
    Expr e;
    e.cast(e.input(0, given.dtype()), to);
    const Workload workload =
        map_workload({{given.type(), plain_layout(1)}}, {e}, given.shape(), plain_layout(1));
    const Tensor got =
        converted(run_step(workload, default_schedule(workload, {target}).value(), target, {&given, 1}),
                  DType::kFloat32);
    const Tensor wanted = converted(converted(given, to), DType::kFloat32);
    EXPECT_TRUE(std::ranges::equal(got.values<float>(), wanted.values<float>(), [](float a, float b) {
      return std::isnan(b) ? std::isnan(a) : a == b && std::signbit(a) == std::signbit(b);
    }));
  };
  Tensor halves({DType::kFloat16, {1 << 16}});
  std::iota(halves.values<uint16_t>().begin(), halves.values<uint16_t>().end(), 0);
  check(halves, DType::kFloat32);
  // Every exponent, with the ties and their neighbours.
  Tensor floats({DType::kFloat32, {3 << 20}});
  for (uint32_t i = 0; i < 3 << 20; ++i) floats.values<uint32_t>()[i] = (i / 3 << 12) + i % 3 - 1;
  check(floats, DType::kFloat16);
}

TEST(Map, ReducesAlongAnyAxes) {
  for (int seed = 0; seed < cases(80) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Shape shape = any_shape(dice);
    Shape reduced = shape;
    op::Map map;
    for (int axis = 0; std::cmp_less(axis, shape.size()); ++axis) {
      if (dice.one_in(2) && (!map.axes.empty() || axis + 1 < std::ssize(shape))) continue;
      map.axes.push_back(axis);
      reduced[axis] = 1;
    }
    Expr& e = map.expr;
    const int x = e.input(0);
    const int kind = dice.between(0, 3);
    if (kind == 0) e.apply(Fn::kSum, e.apply(Fn::kAbs, x));
    if (kind == 1) e.apply(Fn::kSmallest, x);
    if (kind == 2) {  // the position of the largest
      const int is_largest = e.apply(Fn::kEqual, x, e.apply(Fn::kLargest, x));
      const int position = e.position(map.axes[0]);
      e.apply(Fn::kSmallest, e.apply(Fn::kSelect, is_largest, position, e.integer(99, DType::kInt64)));
    }
    if (kind == 3) {  // softmax
      const int power = e.apply(Fn::kExp, e.apply(Fn::kSub, x, e.apply(Fn::kLargest, x)));
      e.apply(Fn::kDiv, power, e.apply(Fn::kSum, power));
    }
    const Shape& result = kind == 3 ? shape : reduced;
    EXPECT_TRUE(check_some_schedule(
        map_workload({floats(shape, any_layout(dice, shape))}, map, result, any_layout(dice, result)), dice));
  }
}

TEST(Resample, MatchesTheReference) {
  for (int seed = 0; seed < cases(40) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Shape shape = {1, dice.between(1, 40), dice.between(1, 9), dice.between(1, 9)};
    Shape result = shape;
    op::Resample resample;
    for (int axis = dice.between(2, 3); axis < 4; ++axis) {
      op::AxisTaps taps{axis, dice.between(1, 3)};
      result[axis] = dice.between(1, 20);
      for (int i = 0; i < result[axis] * taps.taps; ++i) {
        taps.sources.push_back(dice.between(0, static_cast<int>(shape[axis]) - 1));
        if (taps.taps > 1) taps.weights.push_back(static_cast<float>(dice.between(1, 9)) / 8);
      }
      resample.axes.push_back(taps);
    }
    const Workload workload{{floats(shape, dice.image_layout(4))},
                            {{resample, {0}, {DType::kFloat32, result}}},
                            dice.image_layout(4)};
    EXPECT_TRUE(check_some_schedule(workload, dice));
  }
}

TEST(Gather, WrapsNegativeIndicesAndReportsBadOnes) {
  const Schedule schedule = parse_schedule("lookup vectors=2");
  const Tensor data = random_tensor({DType::kFloat32, {11, 11}}, 1);
  for (const int axis : {0, 1}) {
    Tensor indices({DType::kInt64, {11}});
    for (int i = 0; i < 11; ++i) indices.values<int64_t>()[i] = 2 * i - 11;
    const Workload workload{{floats(data.shape(), plain_layout(2)), {indices.type(), plain_layout(1)}},
                            {{op::Gather{axis}, {0, 1}, data.type()}},
                            plain_layout(2)};
    const std::vector<Tensor> operands = {data, indices};
    EXPECT_EQ(
        relative_error(run_step(workload, schedule, host_target(), operands), evaluate(workload, operands)),
        0);
    for (const int64_t bad : {int64_t{11}, int64_t{-12}, int64_t{1} << 40}) {
      indices.values<int64_t>()[9] = bad;
      int32_t status = 0;
      run_step(workload, schedule, host_target(), operands, &status);
      EXPECT_EQ(status, runtime::kIndexOutOfRange);
    }
  }
}

// Within `relative` of the exact value, or within `absolute` of it.
void expect_function(Fn fn, double (*exact)(double), double relative, double absolute) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> inputs = {0, -0.0F, kInfinity, -kInfinity, std::nanf(""), 88.7F, 88.8F, 1e30F, -1e30F};
  for (int step = -9000; step < 1000; ++step) {
    const float size = std::exp2(static_cast<float>(step) / 143);
    inputs.insert(inputs.end(), {size, -size});
  }
  Tensor x({DType::kFloat32, {std::ssize(inputs)}});
  std::ranges::copy(inputs, x.values<float>().begin());
  Expr e;
  e.apply(fn, e.input(0));
  const Workload workload =
      map_workload({floats(x.shape(), plain_layout(1))}, {e}, x.shape(), plain_layout(1));
  const Tensor y = run_step(workload, parse_schedule("map vectors=1"), host_target(), {&x, 1});
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto want = static_cast<float>(exact(inputs[i]));
    const float have = y.values<float>()[i];
    if (have == want || (std::isnan(have) && std::isnan(want))) continue;
    ASSERT_NEAR(have, want, std::max(absolute, relative * std::abs(want))) << "at " << inputs[i];
  }
}

TEST(Functions, SaturateExactlyWithAndWithoutFusedMultiplyAdds) {
  Tensor x({DType::kFloat32, {2}});
  std::ranges::copy(std::array{-1e4F, 1e4F}, x.values<float>().begin());
  for (const Fn fn : {Fn::kErf, Fn::kTanh}) {
    Expr e;
    e.apply(fn, e.input(0));
    const Workload workload = map_workload({floats({2}, plain_layout(1))}, {e}, {2}, plain_layout(1));
    for (const Target& target : {host_target(), named_target("")}) {
      const Tensor y = run_step(workload, parse_schedule("map vectors=1"), target, {&x, 1});
      EXPECT_EQ(y.values<float>()[0], -1) << target.cpu;
      EXPECT_EQ(y.values<float>()[1], 1) << target.cpu;
    }
  }
}

TEST(Functions, AreAccurateEverywhere) {
  expect_function(Fn::kExp, [](double x) { return std::exp(x); }, 4e-7, 3e-38);
  expect_function(Fn::kLog, [](double x) { return std::log(x); }, 4e-7, 0);
  expect_function(Fn::kTanh, [](double x) { return std::tanh(x); }, 6e-7, 0);
  expect_function(Fn::kErf, [](double x) { return std::erf(x); }, 6e-7, 0);
  expect_function(Fn::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 2e-6, 1e-37);
}

}  // namespace
}  // namespace graph_tune::testing
