// Convolution, pooling, matmul and their chains, with random shapes, layouts and schedules.
#include <gtest/gtest.h>

#include "algorithms/contraction/tiling.h"
#include "algorithms/winograd/winograd.h"
#include "codegen/codegen.h"
#include "codegen/targets.h"
#include "graph/reference.h"
#include "kernel_tuner/space.h"
#include "tests/codegen/kernel_check.h"

namespace graph_tune::testing {
namespace {

// Grows a workload stage by stage.
class Sketch {
 public:
  Sketch(Dice& dice, const Shape& input, Layout layout, Layout result) : dice_(dice), shape_(input) {
    workload.operands = {floats(input, std::move(layout))};
    workload.layout = std::move(result);
  }

  Window any_window(int largest, int largest_dilation = 2) {
    Window window;
    for (size_t axis = 2; axis < shape_.size(); ++axis) {
      const int size = dice_.between(1, largest);
      window.push_back({size, dice_.pick<int>({1, 1, 2, 3}), dice_.between(1, largest_dilation),
                        dice_.between(0, size - 1)});
    }
    return window;
  }

  void conv(const Window& window, int64_t channels, int64_t groups = 1, bool transposed = false,
            bool packed = true) {
    Shape weights = {channels, shape_[1] / groups};
    for (const WindowAxis& axis : window) weights.push_back(axis.size);
    slide(window, transposed);
    shape_[1] = channels;
    std::vector<int> inputs = {previous(),
                               add(packed ? constant(weights) : floats(weights, dice_.any_order(rank())))};
    const Expr expr = epilogue(inputs, 1);
    finish(op::Conv{window, groups, transposed, expr}, inputs);
  }

  void pool() {
    op::Pool pool{dice_.one_in(2) ? op::Pool::Kind::kMax : op::Pool::Kind::kAverage, any_window(3, 1)};
    slide(pool.window, false);
    if (dice_.one_in(2)) pool.counted_end_pads.assign(pool.window.size(), 1);
    finish(pool, {previous()});
  }

  void matmul(int64_t columns) {
    Shape right = shape_;
    for (int axis = 0; axis < rank() - 2; ++axis) right[axis] = dice_.one_in(2) ? 1 : right[axis];
    right[rank() - 2] = shape_.back();
    right.back() = shape_.back() = columns;
    std::vector<int> inputs = {
        previous(), add(dice_.one_in(2) ? constant(right) : floats(right, dice_.any_order(rank())))};
    const Expr expr = epilogue(inputs, rank() - 1);
    finish(op::MatMul{expr}, inputs);
  }

  void scale() {
    Expr expr;
    const int x = expr.input(0);
    expr.apply(Fn::kMul, x, expr.input(1));
    finish(op::Map{expr}, {previous(), add(floats({shape_[0], shape_[1], 1, 1}, plain_layout(4)))});
  }

  void softmax() {
    Expr expr;
    const int x = expr.input(0);
    const int e = expr.apply(Fn::kExp, expr.apply(Fn::kSub, x, expr.apply(Fn::kLargest, x)));
    expr.apply(Fn::kDiv, e, expr.apply(Fn::kSum, e));
    finish(op::Map{expr, {rank() - 1}}, {previous()});
  }

  Workload workload;

 private:
  int rank() const { return static_cast<int>(shape_.size()); }
  int previous() const { return workload.stages.empty() ? 0 : Stage::kPrevious; }

  int add(Operand operand) {
    workload.operands.push_back(std::move(operand));
    return static_cast<int>(workload.operands.size()) - 1;
  }

  void finish(Op op, std::vector<int> inputs) {
    workload.stages.push_back({std::move(op), std::move(inputs), {DType::kFloat32, shape_}});
  }

  void slide(const Window& window, bool transposed) {
    for (size_t i = 0; i < window.size(); ++i) {
      const WindowAxis& w = window[i];
      const int64_t reach = (w.size - 1) * w.dilation + 1;
      const int64_t pads = w.pad + dice_.between(0, static_cast<int>(w.size) - 1);
      int64_t& extent = shape_[i + 2];
      extent = std::max<int64_t>(
          1, transposed ? (extent - 1) * w.stride + reach - pads : (extent + pads - reach) / w.stride + 1);
    }
  }

  Expr epilogue(std::vector<int>& inputs, int channel_axis) {
    Expr expr;
    int value = expr.input(0);
    const auto plus = [&](Operand operand) {
      inputs.push_back(add(std::move(operand)));
      value = expr.apply(Fn::kAdd, value, expr.input(static_cast<int>(inputs.size()) - 2));
    };
    Shape bias(rank(), 1);
    bias[channel_axis] = shape_[channel_axis];
    if (!dice_.one_in(4)) plus(constant(bias));
    if (dice_.one_in(3)) plus(dice_.one_in(3) ? constant(shape_) : floats(shape_, workload.layout));
    if (dice_.one_in(4)) expr.apply(Fn::kMul, value, expr.apply(Fn::kSigmoid, value));
    return expr;
  }

  Dice& dice_;
  Shape shape_;
};

Sketch any_image(Dice& dice, int64_t channels, int rank) {
  Shape shape = {dice.pick<int>({1, 1, 2}), channels};
  for (int axis = 2; axis < rank; ++axis) shape.push_back(dice.between(1, rank == 5 ? 6 : 23));
  return {dice, shape, dice.image_layout(rank), dice.image_layout(rank)};
}

Sketch any_image(Dice& dice, int64_t channels) {
  return any_image(dice, channels, dice.pick<int>({3, 4, 4, 4, 5}));
}

StageFilter runs(std::string_view algorithm) {
  return [=](const StageSchedule& stage) { return stage.algorithm().name == algorithm; };
}

bool is_spread(const StageSchedule& stage) { return stage.has(kSpread) && stage[kSpread] > 1; }

// At least half of the cases must have been supported.
void check_cases(int usual, const std::function<Workload(Dice&)>& make, const StageFilter& wanted = {}) {
  int checked = 0;
  for (int seed = 0; seed < cases(usual) && !::testing::Test::HasFailure(); ++seed) {
    Dice dice(seed);
    checked += check_some_schedule(make(dice), dice, wanted) ? 1 : 0;
  }
  EXPECT_GE(2 * checked, cases(usual));
}

TEST(Direct, MatchesTheReference) {
  check_cases(
      40,
      [](Dice& dice) {
        Sketch sketch = any_image(dice, dice.between(1, 21));
        sketch.conv(sketch.any_window(4), dice.between(2, 40), 1, false, !dice.one_in(6));
        return sketch.workload;
      },
      runs("direct"));
}

TEST(Signal, IsCutAlongItsLengthAmongThreadsAndBlocks) {
  for (int seed = 0; seed < cases(30) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const int64_t depth = dice.between(2, 20);
    Sketch sketch(dice, {dice.between(1, 3), depth, dice.between(1, 300)}, dice.image_layout(3),
                  dice.image_layout(3));
    const bool is_depthwise = dice.one_in(3);
    sketch.conv(sketch.any_window(7, 12), is_depthwise ? depth : dice.between(2, 40),
                is_depthwise ? depth : 1, !is_depthwise && dice.one_in(3));
    const Target target = dice.target();
    Schedule schedule = dice.pick(schedule_space(sketch.workload, {target, 1, 0}));
    schedule.pixel_splits = dice.between(2, 7);
    if (schedule.stages[0].has(kPixelBlock)) schedule.stages[0][kPixelBlock] = dice.between(0, 5);
    check_schedule(sketch.workload, schedule, target, dice);
  }
}

TEST(Signal, GivesEveryThreadWorkAtABatchOfOne) {
  Dice dice(0);
  Sketch sketch(dice, {1, 16, 4000}, channels_last_layout(3), channels_last_layout(3));
  sketch.conv({{7, 1, 3, 9}}, 16);
  EXPECT_GE(default_schedule(sketch.workload, {host_target(), 8}).value().pixel_splits, 8);
}

TEST(Direct, PointwiseMatchesTheReference) {
  check_cases(30, [](Dice& dice) {
    Sketch sketch = any_image(dice, dice.between(1, 70), 4);
    sketch.conv(Window(2), dice.between(2, 70));
    return sketch.workload;
  });
}

TEST(Direct, GroupsMatchTheReference) {
  check_cases(24, [](Dice& dice) {
    const int64_t groups = dice.between(2, 4);
    Sketch sketch = any_image(dice, groups * dice.pick<int>({1, 5, 16, 16}));
    sketch.conv(sketch.any_window(dice.between(1, 3)), groups * dice.pick<int>({2, 11, 16, 16}), groups);
    return sketch.workload;
  });
}

TEST(Direct, TransposedMatchesTheReference) {
  check_cases(12, [](Dice& dice) {
    Sketch sketch = any_image(dice, dice.between(2, 9), dice.between(3, 4));
    sketch.conv(sketch.any_window(3), dice.between(1, 12), 1, true, !dice.one_in(4));
    return sketch.workload;
  });
}

TEST(Winograd, MatchesTheReference) {
  check_cases(
      40,
      [](Dice& dice) {
        const int rank = dice.pick<int>({3, 4, 4, 4});
        Sketch sketch = any_image(dice, dice.between(8, 21), rank);
        Window window = dice.one_in(2) ? Window(rank - 2, {3, 1, 1, 1}) : sketch.any_window(7, 1);
        sketch.conv(window, dice.between(1, 40));
        return sketch.workload;
      },
      runs("winograd"));
}

TEST(Winograd, TakesThePlanesOfAWindowAsChannels) {
  check_cases(
      12,
      [](Dice& dice) {
        Sketch sketch = any_image(dice, int64_t{16} * dice.between(1, 2), 5);
        Window window(3, {3, 1, 1, 1});
        window[0] = sketch.any_window(3)[0];
        sketch.conv(window, dice.between(1, 40));
        return sketch.workload;
      },
      runs("winograd"));
}

TEST(Winograd, FoldsThePhasesOfFewChannels) {
  check_cases(
      24,
      [](Dice& dice) {
        const Shape input = {dice.between(1, 2), dice.between(1, 5), int64_t{6} * dice.between(2, 7),
                             int64_t{6} * dice.between(2, 9)};
        Sketch sketch(dice, input, dice.image_layout(4), dice.image_layout(4));
        const std::vector<WindowAxis> axes = {{7, 2, 1, 3}, {7, 2, 1, 2}, {6, 2, 1, 2},
                                              {5, 2, 1, 0}, {3, 2, 1, 1}, {8, 3, 1, 2}};
        const Window window = {dice.pick(axes), dice.pick(axes)};
        EXPECT_TRUE(winograd::folds_phases(full_window(window), input));
        if (dice.one_in(4)) sketch.scale();
        sketch.conv(window, dice.between(1, 40));
        if (dice.one_in(3)) sketch.pool();
        return sketch.workload;
      },
      runs("winograd"));
}

Sketch interleaved_image(Dice& dice, int64_t channels) {
  const Shape shape = {dice.between(1, 2), channels, dice.between(1, 17), dice.between(1, 23)};
  return {dice, shape,
          dice.one_in(2) ? channels_last_layout(4) : blocked_layout(4, dice.pick<int>({4, 8, 16})),
          dice.image_layout(4)};
}

TEST(Spread, OfAConvolutionMatchesTheReference) {
  check_cases(
      40,
      [](Dice& dice) {
        const int64_t groups = dice.pick<int>({1, 1, 1, 3});
        Sketch sketch = interleaved_image(dice, groups * dice.pick<int>({2, 6, 16, 16, 24, 48, 80}));
        const Window window = dice.one_in(3) ? Window(2) : sketch.any_window(4);
        sketch.conv(window, groups * dice.pick<int>({1, 2, 3, 5, 9, 12, 24}), groups, dice.one_in(6));
        return sketch.workload;
      },
      is_spread);
}

TEST(Spread, OfWinogradsProductsMatchesTheReference) {
  check_cases(
      24,
      [](Dice& dice) {
        Sketch sketch = interleaved_image(dice, dice.pick<int>({10, 16, 24, 48}));
        sketch.conv(Window(2, {3, 1, 1, 1}), dice.pick<int>({1, 2, 3, 5, 9, 12, 24}));
        if (dice.one_in(4)) sketch.pool();
        return sketch.workload;
      },
      [](const StageSchedule& stage) { return is_spread(stage) && runs("winograd")(stage); });
}

TEST(Spread, OfAMatMulMatchesTheReference) {
  check_cases(
      16,
      [](Dice& dice) {
        const Shape left = {2, dice.between(1, 30), int64_t{4} * dice.between(1, 20)};
        const Shape right = {dice.between(1, 2), left[2], dice.between(1, 7)};
        return Workload{{floats(left, plain_layout(3)), constant(right)},
                        {{op::MatMul{}, {0, 1}, {DType::kFloat32, {2, left[1], right[2]}}}},
                        dice.any_order(3)};
      },
      is_spread);
}

// A view may skip channels, whatever its layout is called.
TEST(Spread, ReadsChannelsThatLieApart) {
  const Workload workload{{floats({1, 16, 3, 5}, plain_layout(4)), constant({3, 16, 1, 1})},
                          {{op::Conv{Window(2)}, {0, 1}, {DType::kFloat32, {1, 3, 3, 5}}}},
                          plain_layout(4)};
  const Tensor operands[] = {random_tensor(workload.operands[0].type, 1),
                             random_tensor(workload.operands[1].type, 2)};
  const Schedule schedule = parse_schedule("direct pixels=3 vectors=3 spread=4 unroll=1");
  ASSERT_EQ(why_illegal(workload, schedule, host_target()), "");
  EXPECT_LT(
      relative_error(run_step(workload, schedule, host_target(), operands), evaluate(workload, operands)),
      1e-5);
}

TEST(Spread, IsRefusedWhereItCannotWork) {
  const auto why = [](const Layout& layout, int64_t depth, const std::string& knobs) {
    const Workload workload{{floats({1, depth, 3, 5}, layout), constant({6, depth, 1, 1})},
                            {{op::Conv{Window(2)}, {0, 1}, {DType::kFloat32, {1, 6, 3, 5}}}},
                            layout};
    return why_illegal(workload, parse_schedule("direct pixels=2 unroll=1 " + knobs), Target{.lanes = 8});
  };
  const Layout last = channels_last_layout(4);
  EXPECT_EQ(why(last, 12, "vectors=3 spread=4"), "");
  EXPECT_EQ(why(last, 12, "vectors=2 spread=4"), "with a spread, the tile must hold all output channels");
  EXPECT_EQ(why(last, 12, "vectors=3 spread=3"), "this step cannot spread 3 input channels");
  EXPECT_EQ(why(last, 10, "vectors=3 spread=4"), "this step cannot spread 4 input channels");
  EXPECT_EQ(why(blocked_layout(4, 2), 12, "vectors=3 spread=4"), "this step cannot spread 4 input channels");
}

StageFilter runs_in_pairs(std::string_view algorithm) {
  return [=](const StageSchedule& stage) { return runs(algorithm)(stage) && stage[kPaired] > 0; };
}

TEST(Pairs, OfAPointwiseConvolutionMatchTheReference) {
  check_cases(
      40,
      [](Dice& dice) {
        Sketch sketch = interleaved_image(dice, dice.pick<int>({24, 25, 30, 58, 83, 200}));
        sketch.conv(Window(2, {1, dice.pick<int>({1, 1, 2}), 1, 0}), dice.between(32, 90));
        return sketch.workload;
      },
      runs_in_pairs("direct"));
}

TEST(Pairs, OfAMatMulMatchTheReference) {
  check_cases(
      16,
      [](Dice& dice) {
        const Shape left = {dice.between(1, 3), dice.between(8, 30), dice.pick<int>({24, 77, 130, 5000})};
        const Shape right = {1, left[2], dice.between(32, 70)};
        return Workload{{floats(left, plain_layout(3)), constant(right)},
                        {{op::MatMul{}, {0, 1}, {DType::kFloat32, {left[0], left[1], right[2]}}}},
                        dice.any_order(3)};
      },
      runs_in_pairs("direct"));
}

// The last tile has fewer vectors than the others, and its last vector is partial.
TEST(Pairs, InSectionsMatchTheReference) {
  const Target target = host_target();
  const Shape left = {1, 9, 77};
  const Shape right = {1, 77, 7 * target.lanes - 3};
  const Workload workload{{floats(left, plain_layout(3)), constant(right)},
                          {{op::MatMul{}, {0, 1}, {DType::kFloat32, {1, 9, right[2]}}}},
                          plain_layout(3)};
  Dice dice(1);
  for (const std::string tile : {"pixels=5 vectors=2 sections=4", "pixels=2 vectors=3 sections=6 prefetch=8"})
    check_schedule(workload, parse_schedule("direct " + tile + " unroll=4 paired=1"), target, dice);
}

TEST(Pairs, OfWinogradsProductsMatchTheReference) {
  check_cases(
      16,
      [](Dice& dice) {
        Sketch sketch = interleaved_image(dice, dice.pick<int>({24, 30, 90, 248}));
        sketch.conv(Window(2, {3, dice.between(1, 2), 1, 1}), dice.between(32, 60));
        return sketch.workload;
      },
      runs_in_pairs("winograd"));
}

TEST(Pairs, RunInAChainWithStrides) {
  for (const int stride : {1, 2}) {
    Dice dice(stride);
    Sketch sketch(dice, {2, 26, 13, 11}, channels_last_layout(4), channels_last_layout(4));
    sketch.conv(Window(2, {1, stride, 1, 0}), 40);
    sketch.conv(Window(2, {3, 1, 1, 1}), 40, 40);
    sketch.conv(Window(2, {1, stride, 1, 0}), 33);
    const std::string pairs = "direct pixels=4 vectors=2 unroll=4 lookahead=7 pixel_block=2 paired=1";
    check_schedule(sketch.workload,
                   parse_schedule(pairs + " | depthwise pixels=4 | " + pairs + "; strip=2 pixel_splits=2"),
                   host_target(), dice);
  }
}

TEST(HalfVectors, MatchTheReference) {
  Target target = host_target();
  std::tie(target.cpu, target.lanes, target.registers) = std::tuple("znver4", 16, 32);
  for (int seed = 0; seed < cases(24); ++seed) {
    Dice dice(seed);
    const int channels = dice.between(2, 40);
    Sketch sketch = any_image(dice, dice.between(1, 40), 4);
    sketch.conv(dice.one_in(2) ? Window(2) : sketch.any_window(3), channels);
    if (dice.one_in(2)) sketch.conv(sketch.any_window(3), channels, channels);
    std::vector<Schedule> space = schedule_space(sketch.workload, {target, 2});
    std::erase_if(space, [](const Schedule& schedule) { return schedule.lanes != 8; });
    ASSERT_FALSE(space.empty());
    const Schedule schedule = dice.pick(space);
    EXPECT_EQ(parse_schedule(to_string(schedule)), schedule);
    check_schedule(sketch.workload, schedule, target, dice);
    EXPECT_FALSE(needs_timing(default_schedule(sketch.workload, {target, 2}).value()));
    EXPECT_NE(why_illegal(sketch.workload, schedule, target.with_lanes(8)), "");
  }
}

TEST(Depthwise, MatchesTheReference) {
  check_cases(30, [](Dice& dice) {
    const int channels = dice.between(1, 40);
    Sketch sketch = any_image(dice, channels);
    sketch.conv(sketch.any_window(sketch.workload.layout.order.size() == 3 ? 24 : 5), channels, channels);
    return sketch.workload;
  });
}

TEST(Depthwise, TakesNarrowGroups) {
  check_cases(
      24,
      [](Dice& dice) {
        const int groups = dice.between(2, 7);
        const int channels = groups * dice.pick<int>({2, 4, 8, 16});
        Sketch sketch = any_image(dice, channels);
        sketch.conv(sketch.any_window(3), channels, groups);
        return sketch.workload;
      },
      runs("depthwise"));
}

TEST(Depthwise, TakesAMultiplier) {
  check_cases(
      24,
      [](Dice& dice) {
        const int groups = dice.between(2, 21);
        Sketch sketch = any_image(dice, groups);
        sketch.conv(sketch.any_window(4), int64_t{groups} * dice.pick<int>({2, 4, 8}), groups);
        return sketch.workload;
      },
      runs("depthwise"));
}

TEST(Pool, MatchesTheReference) {
  check_cases(30, [](Dice& dice) {
    Sketch sketch = any_image(dice, dice.between(1, 40));
    sketch.pool();
    return sketch.workload;
  });
}

TEST(Pool, AveragesAWindowThatMissesTheImageAsZero) {
  const Workload workload{
      {floats({1, 3, 2}, plain_layout(3))},
      {{op::Pool{op::Pool::Kind::kAverage, {{2, 1, 3, 1}}}, {0}, {DType::kFloat32, {1, 3, 1}}}},
      plain_layout(3)};
  const Tensor x = random_tensor(workload.operands[0].type, 1);
  const Tensor y = run_step(workload, parse_schedule("depthwise pixels=1"), host_target(), {&x, 1});
  for (const float mean : y.values<float>()) EXPECT_EQ(mean, 0);
}

Sketch any_matrices(Dice& dice) {
  Shape shape = {dice.pick<int>({1, 2, 13, 29}), dice.between(1, 40)};
  for (int extra = dice.between(0, 2); extra > 0; --extra) shape.insert(shape.begin(), dice.between(1, 3));
  const int rank = static_cast<int>(shape.size());
  return {dice, shape, dice.any_order(rank), dice.any_order(rank)};
}

TEST(MatMul, MatchesTheReference) {
  check_cases(30, [](Dice& dice) {
    Sketch sketch = any_matrices(dice);
    sketch.matmul(dice.between(1, 70));
    return sketch.workload;
  });
}

TEST(MatMul, OfAFewRowsIsExpectedToOverlapItsWeightsOnlyWithItsFirstBlock) {
  const Workload query{{floats({12, 384}, plain_layout(2)), constant({384, 1536})},
                       {{op::MatMul{}, {0, 1}, {DType::kFloat32, {12, 1536}}}},
                       plain_layout(2)};
  const auto estimate = [&](const std::string& knobs) {
    return estimate_ns(query, parse_schedule("direct unroll=4 sections=4 " + knobs + "; channel_splits=2"),
                       {named_target("haswell", "x86_64-linux-gnu"), 2});
  };
  EXPECT_LT(estimate("pixels=6 vectors=2 prefetch=2"),
            estimate("pixels=3 vectors=4 prefetch=1 pixel_block=1 channel_block=4"));
}

TEST(Chain, OfImagesMatchesTheReference) {
  check_cases(30, [](Dice& dice) {
    Sketch sketch = any_image(dice, dice.between(3, 12), 4);
    const int wide = dice.between(8, 24);
    if (dice.one_in(4)) sketch.scale();
    sketch.conv(dice.one_in(2) ? Window(2) : Window(2, {3, 1, 1, 1}), wide);
    if (dice.one_in(3)) {
      sketch.pool();
    } else {
      sketch.conv(sketch.any_window(5), wide, wide);
    }
    if (dice.one_in(2)) sketch.conv(Window(2), dice.between(2, 16));
    return sketch.workload;
  });
}

// The images are large enough for a list of several regions, which the kernel must walk without leaving it.
TEST(Prefetch, OfTheNextBlockChangesNoResult) {
  const std::vector<std::pair<int64_t, std::string>> cases = {
      {1, "direct pixels=4 vectors=2 unroll=4 lookahead=4 pixel_block=3 channel_block=1"},
      {3, "winograd pixels=3 vectors=1 unroll=4 lookahead=7 tile_h=4 tile_w=4 pixel_block=2 channel_block=2"},
      {0, "map vectors=2 | direct pixels=4 vectors=2 unroll=4 lookahead=4; strip=2"}};
  for (const auto& [size, text] : cases) {
    for (const Layout& layout : {channels_last_layout(4), blocked_layout(4, 16)}) {
      Dice dice(1);
      Sketch sketch(dice, {2, 48, 18, 20}, layout, layout);
      if (size == 0) sketch.scale();
      sketch.conv(Window(2, {std::max<int64_t>(1, size), 1, 1, size / 2}), 40);
      const Workload& workload = sketch.workload;
      std::vector<Tensor> operands;
      std::vector<Placement> placements;
      for (const Operand& operand : workload.operands) {
        operands.push_back(random_tensor(operand.type, operands.size(), 0.3F));
        placements.push_back(dense_placement(operand.type.shape, operand.layout));
      }
      const Schedule schedule = parse_schedule(text);
      const StepCode code = lower_step(workload, schedule, host_target(), placements,
                                       dense_placement(workload.type().shape, layout));
      // A list of several regions makes some calls longer than they are without the flag.
      const auto most_arguments = [](const StepCode& of) {
        size_t most = 0;
        for (const auto& item : of.tasks[0].items)
          most = std::max(most, std::get<KernelCall>(item).arguments.size());
        return most;
      };
      Schedule plain = schedule;
      plain.stages.back()[kLookahead] &= ~kLookAtNextBlock;
      const bool fetches = most_arguments(code) >
                           4 + most_arguments(lower_step(workload, plain, host_target(), placements,
                                                         dense_placement(workload.type().shape, layout)));
      EXPECT_EQ(fetches, size != 1 || layout.block == 0) << text;
      EXPECT_LT(
          relative_error(run_step(workload, schedule, host_target(), operands), evaluate(workload, operands)),
          1e-4)
          << text;
    }
  }
}

TEST(Chain, AttentionMatchesTheReference) {
  check_cases(12, [](Dice& dice) {
    Sketch sketch = any_matrices(dice);
    sketch.matmul(dice.between(1, 40));
    sketch.softmax();
    sketch.matmul(dice.between(1, 24));
    return sketch.workload;
  });
}

// These targets may not run here, so their code is read instead.
TEST(Direct, KeepsItsTileInTheRegistersOfEveryTarget) {
  const std::vector<std::pair<Target, std::string>> targets = {
      {named_target("haswell", "x86_64-linux-gnu"), "%ymm"},
      {named_target("skylake-avx512", "x86_64-linux-gnu"), "%zmm"},
      {named_target("", "aarch64-linux-gnu"), "fmla"}};
  const Layout layout = channels_last_layout(4);
  const Shape input = {1, 192, 12, 12};
  for (const int64_t channels : {192, 24, 3}) {
    const Shape result = {1, channels, 12, 12};
    const Workload workload{{floats(input, layout), constant({channels, 192, 1, 1})},
                            {{op::Conv{Window(2)}, {0, 1}, {DType::kFloat32, result}}},
                            layout};
    const std::vector<Placement> operands(2, dense_placement(input, layout));
    for (const auto& [target, mark] : targets) {
      const Schedule schedule = default_schedule(workload, {target}).value();
      const Kernel kernel =
          lower_step(workload, schedule, target, operands, dense_placement(result, layout)).kernels.at(0);
      const std::string text = generate(kernel, target, CodeForm::kAssembly);
      EXPECT_NE(text.find(mark), std::string::npos) << target.cpu;
      // Nothing goes to the stack between two multiply-adds of one loop.
      std::istringstream lines(text);
      std::string spill;
      bool adding = false;
      for (std::string line; std::getline(lines, line);) {
        const auto has = [&](std::string_view part) { return line.find(part) != std::string::npos; };
        if (line.starts_with(".LBB") || line.starts_with("\tj"))
          std::tie(adding, spill) = std::pair(false, "");
        adding = adding || has("vfmadd");
        if (adding && has("mm") && has("(%rsp)")) spill = line;
        EXPECT_FALSE(has("vfmadd") && !spill.empty()) << to_string(schedule) << spill;
      }
    }
  }
}

}  // namespace
}  // namespace graph_tune::testing
