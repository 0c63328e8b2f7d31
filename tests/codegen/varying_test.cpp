// One lowering, and one object for each kernel, serve every value of the open dimensions.
#include <gtest/gtest.h>

#include "codegen/targets.h"
#include "graph/reference.h"
#include "kernel_tuner/space.h"
#include "tests/codegen/kernel_check.h"

namespace graph_tune::testing {
namespace {

using Dimensions = std::vector<int64_t>;
// The shapes of the first operand and of the result, from the dimensions.
using Shapes = std::function<std::pair<Extents, Extents>(const Extents&)>;

// What placement_with_gaps() gives, as expressions. The layout has no blocks.
Geometry geometry_with_gaps(const Extents& extents, const Layout& layout) {
  Geometry geometry{extents, std::vector<Stride>(extents.size()),
                    placement_with_gaps({1}, plain_layout(1)).offset};
  Extent step = 1;
  for (auto axis = layout.order.rbegin(); axis != layout.order.rend(); ++axis) {
    geometry.strides[*axis] = {extents[*axis] == 1 ? 0 : step};
    step = step * (extents[*axis] + (*axis == 1 ? 3 : 0));
  }
  return geometry;
}

Workload at(Workload workload, const Shapes& shapes, const Dimensions& dimensions) {
  const auto [input, result] = shapes({dimensions.begin(), dimensions.end()});
  std::ranges::transform(input, workload.operands[0].type.shape.begin(), &Extent::fixed);
  std::ranges::transform(result, workload.stages[0].type.shape.begin(), &Extent::fixed);
  return workload;
}

void check_sizes(const Workload& typical, const Shapes& shapes, const std::vector<Dimensions>& sizes,
                 const Schedule& schedule, const Target& target) {
  Extents variables(sizes[0].size());
  for (int i = 0; i < std::ssize(variables); ++i) variables[i] = Extent::variable(i + 1);
  const auto [input, result] = shapes(variables);
  SCOPED_TRACE(serialise(typical) + "\n" + to_string(schedule));
  const std::vector<Geometry> operands = {geometry_with_gaps(input, typical.operands[0].layout), {}};
  const LoadedStep step(
      lower_step(typical, schedule, target, operands, geometry_with_gaps(result, typical.layout)), target);

  const Tensor weights = random_tensor(typical.operands[1].type, 1, 0.2F);
  for (const Dimensions& dimensions : sizes) {
    const Workload workload = at(typical, shapes, dimensions);
    const Tensor tensors[] = {random_tensor(workload.operands[0].type, 2), weights};
    EXPECT_LT(relative_error(step.run(workload, tensors, dimensions), evaluate(workload, tensors)), 1e-5)
        << ::testing::PrintToString(dimensions);
  }
}

// With a random schedule and target.
void check_sizes(const Workload& typical, const Shapes& shapes, const std::vector<Dimensions>& sizes,
                 Dice& dice) {
  const Target target = dice.target();
  const Schedule schedule = perhaps_in_sections(
      dice.pick(schedule_space(typical, {target, dice.pick<int>({1, 2, 3}), 0})), typical, target, dice);
  check_sizes(typical, shapes, sizes, schedule, target);
}

// Its dimensions are the batch and the rows.
std::pair<Workload, Shapes> varying_matmul(int64_t depth, int64_t columns) {
  const Shapes shapes = [=](const Extents& d) {
    return std::pair(Extents{d[0], d[1], depth}, Extents{d[0], d[1], columns});
  };
  const Workload any{{floats(Shape(3), plain_layout(3)), constant({1, depth, columns})},
                     {{op::MatMul{}, {0, 1}, {DType::kFloat32, Shape(3)}}},
                     plain_layout(3)};
  return {at(any, shapes, {2, 32}), shapes};
}

TEST(VaryingExtents, AConvolutionRunsAtManySizesFromOneObject) {
  for (int seed = 0; seed < cases(24); ++seed) {
    Dice dice(seed);
    const int64_t taps = dice.pick<int>({1, 3, 3, 5});
    const int64_t stride = dice.between(1, 2);
    const int64_t depth = dice.between(3, 20);
    const int64_t groups = dice.one_in(4) ? depth : 1;
    const int64_t channels = groups > 1 ? depth : dice.between(2, 36);
    const Shapes shapes = [&](const Extents& d) {
      return std::pair(Extents{d[0], depth, d[1], d[2]},
                       Extents{d[0], channels, ceil_div(d[1], stride), ceil_div(d[2], stride)});
    };
    const auto layout = [&] { return dice.one_in(3) ? plain_layout(4) : channels_last_layout(4); };
    const Workload any{
        {floats(Shape(4), layout()), constant({channels, depth / groups, taps, taps})},
        {{op::Conv{Window(2, {taps, stride, 1, taps / 2}), groups}, {0, 1}, {DType::kFloat32, Shape(4)}}},
        layout()};
    check_sizes(at(any, shapes, {2, 16, 20}), shapes,
                {{1, 9, 31}, {3, 14, 6}, {1, 1, 1}, {2, 3, 2}, {1, dice.between(1, 30), dice.between(1, 50)}},
                dice);
  }
}

TEST(VaryingExtents, AMatMulRunsAtManySizesFromOneObject) {
  for (int seed = 0; seed < cases(12); ++seed) {
    Dice dice(seed);
    const int64_t depth = dice.between(2, 40);
    const auto [typical, shapes] = varying_matmul(depth, dice.between(2, 70));
    check_sizes(typical, shapes, {{1, 1}, {1, 7}, {3, 29}, {2, 130}}, dice);
  }
}

TEST(VaryingExtents, PairedProductsRunAtEveryWidthOfTheirTile) {
  const Target target = host_target();
  const int widest = target.registers >= 32 ? 13 : 5;
  std::vector<Dimensions> sizes;
  for (int rows = 1; rows <= 3 * widest; ++rows) sizes.push_back({1, rows});
  const auto [typical, shapes] = varying_matmul(29, 70);
  const Schedule schedule =
      parse_schedule("direct pixels=" + std::to_string(widest) + " vectors=2 unroll=4 sections=4 paired=1");
  check_sizes(typical, shapes, sizes, schedule, target);
}

}  // namespace
}  // namespace graph_tune::testing
