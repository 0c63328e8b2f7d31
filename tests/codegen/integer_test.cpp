// Kernels on integers and on narrow weights, with each dot product that the target has.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "algorithms/contraction/tiling.h"
#include "algorithms/winograd/winograd.h"
#include "codegen/codegen.h"
#include "codegen/targets.h"
#include "graph/compare.h"
#include "graph/dtype.h"
#include "graph/integers.h"
#include "graph/reference.h"
#include "kernel_tuner/space.h"
#include "tests/codegen/kernel_check.h"

namespace graph_tune::testing {
namespace {

using enum DType;

Tensor integers(const TensorType& type, Dice& dice, int limit) {
  Tensor values({kInt32, type.shape});
  const bool has_sign = type.dtype != kUint8;
  const int most = type.dtype == kInt8 ? std::min(limit, 127) : type.dtype == kUint8 ? 255 : limit;
  // Flat tensors at the ends of the range show what saturates.
  const int flat = dice.pick<int>({0, 0, most, has_sign ? -limit : 0});
  for (int32_t& value : values.values<int32_t>())
    value = flat != 0 ? flat : dice.between(has_sign ? -limit : 0, most);
  return converted(values, type.dtype);
}

Target any_target(Dice& dice) {
  Target target = dice.target();
  if (dice.one_in(2)) target.dot_products.clear();
  return target;
}

// A product's operands, and what it gives.
struct Case {
  Workload workload;
  std::vector<Tensor> values;

  int add(Tensor value, const std::optional<Layout>& layout = {}) {
    workload.operands.push_back({value.type(), layout.value_or(plain_layout(value.type().rank())), !layout});
    values.push_back(std::move(value));
    return static_cast<int>(values.size()) - 1;
  }

  // Adds a convolution whose int32 sums are its result.
  void conv(Dice& dice, const Window& window, int64_t channels, int64_t groups = 1, bool transposed = false) {
    const TensorType data = workload.stages.empty() ? values[0].type() : workload.type();
    Shape shape = {data.shape[0], channels};
    Shape taps = {channels, data.shape[1] / groups};
    for (size_t axis = 0; axis < window.size(); ++axis) {
      const WindowAxis& w = window[axis];
      taps.push_back(w.size);
      const int64_t extent = data.shape[axis + 2];
      shape.push_back(transposed ? extent * w.stride : ceil_div(extent, w.stride));
    }
    const Limits limits{data.dtype == kInt8 ? 128 : 256, dice.pick<int>({64, 128, 256})};
    const int weights = add(integers({limits.weights > 128 ? kInt16 : kInt8, taps}, dice, limits.weights));
    workload.stages.push_back({op::Conv{window, groups, transposed, identity_expr(kInt32), false, limits},
                               {workload.stages.empty() ? 0 : Stage::kPrevious, weights},
                               {kInt32, shape}});
  }

  // Scales the last stage's sums by a power of two, so that every rounding has one right answer.
  void quantise(DType dtype, bool with_activation) {
    Expr expr = identity_expr();
    const int scaled = expr.apply(Fn::kMul, 0, expr.real(0x1p-10));
    const int one = expr.real(1);
    const int zero = expr.parameter(dtype == kUint8 ? 100 : -3);
    const int steps = expr.quantize(scaled, one, zero, dtype);
    if (with_activation) {
      const int x = expr.dequantize(steps, expr.real(0.125), zero);
      const int gate =
          expr.quantize(expr.apply(Fn::kSigmoid, x), expr.parameter(1 / 251.0), expr.real(0), kUint8);
      const int product = expr.apply(Fn::kMul, x, expr.dequantize(gate, expr.real(0x1p-8), expr.real(0)));
      expr.quantize(product, expr.real(0.125), zero, dtype);
    }
    *expression_of(workload.stages.back().op) = expr;
    workload.stages.back().type.dtype = dtype;
  }
};

Case any_image(Dice& dice, int64_t channels) {
  Case sketch;
  const DType dtype = dice.pick<DType>({kUint8, kUint8, kInt8, kInt16});
  sketch.add(integers({dtype, {dice.between(1, 2), channels, dice.between(1, 9), dice.between(1, 17)}}, dice,
                      dtype == kInt8 ? 128 : 255),
             dice.image_layout(4));
  sketch.workload.layout = dice.image_layout(4);
  return sketch;
}

Window any_window(Dice& dice) {
  Window window;
  for (int axis = 0; axis < 2; ++axis) {
    const int size = dice.between(1, 3);
    window.push_back({size, dice.between(1, 2), 1, dice.between(0, size - 1)});
  }
  return window;
}

// Runs an exact schedule with each legal dot, and returns how many ran.
int check_every_dot(const Case& sketch, Dice& dice) {
  const Target target = any_target(dice);
  const std::vector<Schedule> space = schedule_space(sketch.workload, {target, dice.pick<int>({1, 3}), 0});
  if (space.empty()) return 0;
  const Tensor expected = evaluate(sketch.workload, sketch.values);
  Schedule schedule = perhaps_in_sections(dice.pick(space), sketch.workload, target, dice);
  int ran = 0;
  for (const auto make : all_dot_products()) {
    const DotProduct dot = make(sketch.workload.operands[0].type.dtype, target);
    if (dot.sums_floats()) continue;
    StageSchedule& stage = schedule.stages[0];
    if (!stage.has(kDot) && ran > 0) break;
    if (stage.has(kDot))
      stage = stage.with(kDot, dot.number).with(kNarrow, 0).with(kUnroll, dice.pick<int>({1, 3, 4}));
    if (stage.has(kDot) && dice.one_in(2) &&
        why_illegal(sketch.workload, {{stage.with(kNarrow, 1)}}, target).empty())
      stage[kNarrow] = 1;
    if (!why_illegal(sketch.workload, schedule, target).empty()) continue;
    SCOPED_TRACE(serialise(sketch.workload) + "\n" + to_string(schedule) + " lanes " +
                 std::to_string(target.lanes));
    EXPECT_EQ(relative_error(run_step(sketch.workload, schedule, target, sketch.values), expected), 0);
    ++ran;
  }
  return ran;
}

template <class Make>
void check_cases(int usual, const Make& make) {
  int ran = 0;
  for (int seed = 0; seed < cases(usual); ++seed) {
    Dice dice(seed);
    ran += check_every_dot(make(dice), dice);
  }
  EXPECT_GT(ran, usual / 2);
}

TEST(Integers, ConvolutionsHaveExactSums) {
  check_cases(40, [](Dice& dice) {
    const int groups = dice.pick<int>({1, 1, 2});
    Case sketch = any_image(dice, int64_t{groups} * dice.pick<int>({3, 4, 6, 16, 28}));
    sketch.conv(dice, any_window(dice), int64_t{groups} * dice.between(1, 35), groups, dice.one_in(4));
    if (dice.one_in(2)) sketch.quantise(dice.pick<DType>({kUint8, kInt8, kInt16, kUint16}), false);
    return sketch;
  });
}

TEST(Integers, DepthwiseAndPoolsAreExact) {
  check_cases(24, [](Dice& dice) {
    const int channels = dice.between(2, 35);
    Case sketch = any_image(dice, channels);
    sketch.conv(dice, any_window(dice), channels, channels);
    Stage& stage = sketch.workload.stages[0];
    if (dice.one_in(3)) {
      stage = {op::Pool{op::Pool::Kind::kMax, std::get<op::Conv>(stage.op).window},
               {0},
               {sketch.values[0].dtype(), stage.type.shape}};
    } else if (dice.one_in(2)) {
      sketch.quantise(kUint8, dice.one_in(2));
    }
    return sketch;
  });
}

TEST(Integers, ChainsAndTheirActivationsAreExact) {
  check_cases(16, [](Dice& dice) {
    Case sketch = any_image(dice, 8);
    sketch.conv(dice, Window(2), 24);
    sketch.quantise(dice.pick<DType>({kUint8, kInt8}), dice.one_in(2));
    sketch.conv(dice, any_window(dice), 24, 24);
    sketch.quantise(kUint8, dice.one_in(2));
    sketch.conv(dice, Window(2), dice.between(1, 20));
    sketch.quantise(kInt16, false);
    sketch.workload.operands[0].layout = sketch.workload.layout = channels_last_layout(4);
    return sketch;
  });
}

Case any_matmul(Dice& dice, const Tensor& left, const Tensor& right, bool packed) {
  Case sketch;
  sketch.add(left, dice.any_order(2));
  sketch.add(right, packed ? std::nullopt : std::optional(dice.any_order(2)));
  const bool real = is_real(left.dtype());
  const DType sums = real ? kFloat32 : kInt32;
  const Limits limits = real ? Limits{} : Limits{limit_of(left.dtype()), limit_of(right)};
  sketch.workload.stages = {
      {op::MatMul{identity_expr(sums), limits}, {0, 1}, {sums, {left.shape()[0], right.shape()[1]}}}};
  sketch.workload.layout = dice.any_order(2);
  return sketch;
}

TEST(Integers, MatMulsHaveExactSums) {
  check_cases(20, [](Dice& dice) {
    const int64_t depth = dice.pick<int>({1, 6, 16, 100});
    const Tensor left =
        integers({dice.pick<DType>({kUint8, kInt8}), {dice.between(1, 20), depth}}, dice, 128);
    return any_matmul(dice, left,
                      integers({kInt8, {depth, dice.between(1, 40)}}, dice, dice.pick<int>({64, 128})),
                      !dice.one_in(4));
  });
}

// Rows of zeros, tiny and huge ones, and some that are not finite, among ordinary ones.
Tensor rows_of_any_size(const Shape& shape, Dice& dice) {
  Tensor rows = random_tensor({kFloat32, shape}, dice.between(0, 1000));
  for (int64_t first = 0; first < rows.type().elements(); first += shape.back()) {
    const std::span<float> row = rows.values<float>().subspan(first, shape.back());
    const auto size = dice.pick<float>({1, 1, 1, 0, 1e-38F, 1e-20F, 1e25F});
    for (float& value : row) value *= size;
    if (dice.one_in(6))
      row[dice.between(0, static_cast<int>(row.size()) - 1)] =
          dice.pick<float>({NAN, -NAN, INFINITY, -INFINITY});
  }
  return rows;
}

TEST(Integers, MatMulsThatScaleTheirRowsAreExact) {
  check_cases(30, [](Dice& dice) {
    const int64_t depth = dice.pick<int>({8, 10, 20, 120, 96, 192, 384, 2304});
    const Shape shape = {dice.between(1, 3), dice.between(1, 21), dice.between(1, 40)};
    const bool in_bytes = !dice.one_in(3);
    const Limits limits{in_bytes ? 127 : 1024, in_bytes ? dice.pick<int>({64, 128}) : 512};
    Case sketch;
    sketch.add(rows_of_any_size({shape[0], shape[1], depth}, dice), dice.any_order(3));
    sketch.add(integers({in_bytes ? kInt8 : kInt16, {1, depth, shape[2]}}, dice, limits.weights));
    sketch.add(random_tensor({kFloat32, shape}, 1), dice.any_order(3));
    sketch.add(random_tensor({kFloat32, {1, 1, depth}}, 2));
    sketch.workload.stages = {
        {op::MatMul{parse_expr("in0 in1 mul(0,1)"), limits}, {0, 1, 2, 3}, {kFloat32, shape}}};
    sketch.workload.layout = dice.any_order(3);
    return sketch;
  });
}

TEST(Integers, TheLargestBytesSaturateNothing) {
  constexpr int64_t kDepth = 512;
  Tensor left({kUint8, {5, kDepth}});
  std::ranges::fill(left.values<uint8_t>(), 255);
  Tensor right({kInt8, {kDepth, 32}});
  for (int64_t i = 0; i < kDepth * 32; ++i) right.values<int8_t>()[i] = i % 2 == 0 ? 127 : -127;
  Dice dice(0);
  const Case sketch = any_matmul(dice, left, right, true);
  Target without = host_target();
  without.dot_products.clear();
  for (const Target& target : {host_target(), without}) {
    const Schedule schedule = default_schedule(sketch.workload, {target}).value();
    EXPECT_EQ(schedule.stages[0][kDot], target.dot_products.empty() ? 2 : 4);
    const Tensor sums = run_step(sketch.workload, schedule, target, sketch.values);
    for (int64_t i = 0; i < sums.type().elements(); ++i)
      ASSERT_EQ(sums.values<int32_t>()[i], i % 2 == 0 ? 16'581'120 : -16'581'120);
  }
  const StageSchedule bytes =
      default_schedule(sketch.workload, {without}).value().stages[0].with(kDot, 4).with(kNarrow, 0);
  EXPECT_NE(why_illegal(sketch.workload, {{bytes}}, without).find("no exact form"), std::string::npos);
}

TEST(DotProducts, NoTwoHaveTheSameKnobs) {
  std::set<std::pair<int, int>> knobs;
  for (const auto make : all_dot_products()) {
    const DotProduct dot = make(kUint8, host_target());
    EXPECT_TRUE(knobs.emplace(dot.number, dot.paired).second) << dot.number;
  }
}

TEST(Integers, EachTargetGetsItsDotProduct) {
  Dice dice(0);
  Case sketch = any_matmul(dice, Tensor({kUint8, {16, 64}}), Tensor({kInt8, {64, 32}}), true);
  sketch.workload.operands[0].layout = sketch.workload.layout = plain_layout(2);
  const std::vector<Placement> operands(2, dense_placement({16, 64}, plain_layout(2)));
  const std::vector<std::tuple<std::string, std::string, int, std::string>> expectations = {
      {"haswell", "x86_64", 64, "vpmaddubsw"},
      {"haswell", "x86_64", 128, "vpmaddwd"},
      {"x86-64", "x86_64", 64, "pmaddwd"},
      {"sandybridge", "x86_64", 64, "vpmaddubsw"},
      {"alderlake", "x86_64", 128, "{vex}\tvpdpbusd"},
      {"cascadelake", "x86_64", 128, "vpdpbusd"},
      {"neoverse-n1", "aarch64", 128, "sdot"},
      {"cortex-a72", "aarch64", 64, "smull"}};
  for (const auto& [cpu, architecture, limit, instruction] : expectations) {
    const Target target = named_target(cpu, architecture + "-linux-gnu");
    limits_of(sketch.workload.stages[0].op)->weights = limit;
    const Schedule schedule = default_schedule(sketch.workload, {target}).value();
    const StepCode code =
        lower_step(sketch.workload, schedule, target, operands, dense_placement({16, 32}, plain_layout(2)));
    const std::string text = generate(code.kernels.at(0), target, CodeForm::kAssembly);
    EXPECT_NE(text.find(instruction), std::string::npos) << cpu;
    EXPECT_EQ(text.find("pmaddubsw") != std::string::npos, instruction == "vpmaddubsw") << cpu;
  }
}

TEST(Integers, WinogradMatchesTheReference) {
  int in_words = 0;
  for (int seed = 0; seed < cases(24); ++seed) {
    Dice dice(seed);
    Case sketch = any_image(dice, dice.pick<int>({8, 9, 12, 40}));
    sketch.conv(dice, Window(2, {3, dice.pick<int>({1, 1, 2}), 1, 1}), dice.between(1, 40));
    *expression_of(sketch.workload.stages[0].op) = identity_expr();
    sketch.workload.stages[0].type.dtype = kFloat32;
    const Target target = any_target(dice);
    std::vector<Schedule> space = schedule_space(sketch.workload, {target, 2, seed % 2 == 0 ? 4 : 6});
    std::erase_if(space, is_exact);
    if (space.empty()) continue;
    const Schedule schedule = dice.pick(space);
    in_words += schedule.stages[0][kDot] == 2 ? 1 : 0;
    EXPECT_LT(relative_error(run_step(sketch.workload, schedule, target, sketch.values),
                             evaluate(sketch.workload, sketch.values)),
              schedule.stages[0][kDot] == 2 ? 1e-6 : 1e-4)
        << serialise(sketch.workload) << to_string(schedule);
  }
  EXPECT_GT(in_words, 4);
}

TEST(NarrowWeights, AreWidenedAheadOrAsTheyAreRead) {
  for (int seed = 0; seed < cases(12); ++seed) {
    Dice dice(seed);
    const Tensor left = random_tensor({kFloat32, {dice.between(1, 9), dice.pick<int>({3, 16, 64})}}, seed);
    const Tensor right = integers(
        {dice.pick<DType>({kFloat16, kInt8, kInt16}), {left.shape()[1], dice.between(1, 40)}}, dice, 100);
    const Case sketch = any_matmul(dice, left, right, true);
    const Target target = any_target(dice);
    Schedule schedule = dice.pick(schedule_space(sketch.workload, {target}));
    schedule.stages[0][kNarrow] = seed % 2;
    EXPECT_LT(relative_error(run_step(sketch.workload, schedule, target, sketch.values),
                             evaluate(sketch.workload, sketch.values)),
              1e-4);
  }
}

}  // namespace
}  // namespace graph_tune::testing
