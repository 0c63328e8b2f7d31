#include "compiler/assembly.h"

#include <gtest/gtest.h>

#include "algorithms/algorithms.h"
#include "graph/reference.h"

namespace graph_tune {
namespace {

const TensorType kRows{DType::kFloat32, {16, 16}};

Location add_buffer(Plan& plan, Buffer buffer) {
  buffer.bytes = ValueType(kRows).bytes();
  plan.buffers.push_back(std::move(buffer));
  return {static_cast<int>(plan.buffers.size()) - 1, dense_placement(kRows.shape, plain_layout(2))};
}

void add_product(Plan& plan, const Location& weights, const std::string& schedule) {
  const Layout plain = plain_layout(2);
  plan.steps.push_back(
      {.workload = {{{kRows, plain}, {kRows, plain, true}}, {{op::MatMul{}, {0, 1}, kRows}}, plain},
       .schedule = parse_schedule(schedule),
       .operands = {add_buffer(plan, {}), weights},
       .result = add_buffer(plan, {})});
}

TEST(Assembly, StepsShareWeightsThatArePackedAlike) {
  Plan plan;
  const Location shared =
      add_buffer(plan, {.kind = Buffer::Kind::kConstant, .value = random_tensor(kRows, 1)});
  for (int step = 0; step < 5; ++step) add_product(plan, shared, "direct pixels=4 vectors=2 unroll=4");
  EXPECT_EQ(assemble(plan, {}).constants.size(), 1);

  add_product(plan, shared, "direct pixels=4 vectors=1 unroll=4");
  EXPECT_EQ(assemble(plan, {}).constants.size(), 2);
  add_product(plan, add_buffer(plan, {.kind = Buffer::Kind::kConstant, .value = random_tensor(kRows, 2)}),
              "direct pixels=4 vectors=2 unroll=4");
  EXPECT_EQ(assemble(plan, {}).constants.size(), 3);
}

TEST(Assembly, CopiesThatShareAPhaseAreAllSplitAlike) {
  Plan plan;
  for (const char* schedule : {"map vectors=1", "map vectors=1; pixel_splits=2"}) {
    plan.steps.push_back({.kind = Step::Kind::kCopy,
                          .workload = transform_workload(kRows, plain_layout(2), plain_layout(2)),
                          .schedule = parse_schedule(schedule),
                          .operands = {add_buffer(plan, {})},
                          .result = add_buffer(plan, {})});
  }
  const Assembly assembly = assemble(plan, {});
  const auto count = [&](runtime::Instruction::Kind kind) {
    return std::ranges::count_if(assembly.program.script,
                                 [&](const auto& instruction) { return instruction.kind == kind; });
  };
  EXPECT_EQ(count(runtime::Instruction::kEndPhase), 1);
  EXPECT_EQ(count(runtime::Instruction::kEndTask), 2);
  EXPECT_EQ(count(runtime::Instruction::kCall), 4);
}

}  // namespace
}  // namespace graph_tune
