// The dot products of weights in blocks against the reference.
#include <gtest/gtest.h>

#include "algorithms/contraction/tiling.h"
#include "codegen/targets.h"
#include "graph/block_weights.h"
#include "graph/reference.h"
#include "kernel_tuner/space.h"
#include "tests/codegen/kernel_check.h"

namespace graph_tune::testing {
namespace {

// Scales have either sign, and the extreme codes are common.
Tensor any_weights(const Blocks& blocks, int64_t depth, int64_t channels, Dice& dice) {
  Tensor weights(block_weights_type(blocks, depth, channels, 2));
  const int most = (1 << blocks.bits) - 1;
  for (int64_t number = 0; number < depth / blocks.size * channels; ++number) {
    Block block{.scale = static_cast<float>(dice.between(-9, 9)) / 64,
                .zero_point = static_cast<float>(middle_code(blocks))};
    if (blocks.has_zero_points) block.zero_point = static_cast<float>(dice.between(0, 2 * most)) / 2;
    const bool is_extreme = dice.one_in(3);
    const int extreme = most * dice.between(0, 1);
    for (uint8_t& code : block.codes) code = is_extreme ? extreme : dice.between(0, most);
    set_block(weights, blocks, number, block);
  }
  return weights;
}

Workload workload_of(const Blocks& blocks, const Tensor& data, const Tensor& weights, const Layout& layout) {
  const Layout plain = plain_layout(2);
  return {{{data.type(), layout}, {weights.type(), plain, true}},
          {{op::MatMul{.blocks = blocks}, {0, 1}, {DType::kFloat32, {data.shape()[0], weights.shape()[0]}}}},
          plain};
}

TEST(Blocks, EveryKindMatchesTheReferenceAtOddSizes) {
  for (int seed = 0; seed < cases(80); ++seed) {
    Dice dice(seed);
    Blocks blocks{seed % 2 == 0 ? 4 : 8, seed / 2 % 2 == 0 ? 32 : 16, seed / 4 % 2 == 0, seed / 8 % 2 == 0,
                  seed / 16 % 2 == 0};
    if (seed % 5 == 0) blocks = tuned_blocks(5 + seed % 2);
    const int64_t depth = int64_t{blocks.size} * dice.between(1, 9);
    Tensor data = random_tensor({DType::kFloat32, {dice.pick<int>({1, 2, 7, 23}), depth}}, seed);
    std::fill_n(data.values<float>().begin(), blocks.size, dice.pick<float>({0, 3, -3}));
    if (data.shape()[0] > 1 && dice.one_in(4)) data.values<float>().back() = NAN;
    const std::array values = {data, any_weights(blocks, depth, dice.between(1, 100), dice)};
    const Workload workload = workload_of(blocks, values[0], values[1], dice.any_order(2));
    Target target = dice.target();
    if (dice.one_in(2)) target.dot_products.clear();
    if (target.is_x86() && dice.one_in(6)) target = named_target("x86-64", target.triple);
    const Schedule schedule = perhaps_in_sections(
        dice.pick(schedule_space(workload, {target, dice.pick<int>({1, 2, 3})})), workload, target, dice);
    SCOPED_TRACE(fmt::format("seed {}: {} {} lanes {}", seed, computation_key(workload), to_string(schedule),
                             target.lanes));
    EXPECT_LT(relative_error(run_step(workload, schedule, target, values), evaluate(workload, values)), 1e-5);
  }
}

TEST(Blocks, ATokenReadsSectionsOnlyWhereSeveralStreamsAreFaster) {
  if (!host_target().is_x86()) GTEST_SKIP() << "it compares two x86 cores";
  Dice dice(0);
  const Blocks blocks = tuned_blocks(4);
  const Workload workload = workload_of(blocks, random_tensor({DType::kFloat32, {1, 1024}}, 0),
                                        any_weights(blocks, 1024, 1024, dice), plain_layout(2));
  const auto sections_on = [&](const std::string& cpu) {
    const Target target = named_target(cpu, host_target().triple);
    return default_schedule(workload, {target}).value().stages[0][kSections];
  };
  EXPECT_GT(sections_on("znver3"), 0);
  EXPECT_EQ(sections_on("znver5"), 0);
}

}  // namespace
}  // namespace graph_tune::testing
