#include "tests/codegen/kernel_check.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "algorithms/contraction/tiling.h"
#include "codegen/codegen.h"
#include "codegen/loader.h"
#include "codegen/targets.h"
#include "compiler/script.h"
#include "graph/reference.h"
#include "graph/symbols.h"
#include "kernel_tuner/space.h"
#include "runtime/context.h"
#include "runtime/kernel.h"
#include "runtime/thread_pool.h"

namespace graph_tune::testing {
namespace {

// As a float this is a NaN, so whatever is read from a gap shows in the result.
constexpr int kUntouched = 0xff;
constexpr int64_t kMargin = 64;

Tensor untouched_bytes(size_t bytes) {
  Tensor memory({DType::kUint8, {static_cast<int64_t>(bytes) + 1}});
  std::memset(memory.data(), kUntouched, bytes);
  return memory;
}

Tensor buffer_for(const TensorType& type, const Placement& placement) {
  return untouched_bytes((span_of(type.shape, placement).fixed() + kMargin) * size_of(type.dtype));
}

}  // namespace

Layout Dice::image_layout(int rank) {
  return pick<Layout>({plain_layout(rank), channels_last_layout(rank), channels_last_layout(rank),
                       blocked_layout(rank, 8), blocked_layout(rank, pick<int>({4, 16}))});
}

Layout Dice::any_order(int rank) {
  Layout layout = plain_layout(rank);
  if (one_in(2)) std::ranges::shuffle(layout.order, engine_);
  return layout;
}

Target Dice::target() {
  Target target = host_target();
  if (target.is_x86()) target.cpu = "znver3";  // which is offered pairs
  if (one_in(2)) return target;
  target.lanes = pick<int>({4, 8, 16});
  target.registers = target.lanes == 8 ? 16 : 32;
  return target;
}

int cases(int usual) {
  const char* rounds = std::getenv("GRAPH_TUNE_TEST_ROUNDS");
  return rounds != nullptr ? usual * std::stoi(rounds) : usual;
}

Placement placement_with_gaps(Shape shape, const Layout& layout) {
  if (shape.size() > 1) shape[1] += layout.block > 0 ? layout.block : 3;
  Placement placement = dense_placement(shape, layout);
  placement.offset = kMargin + 1;
  return placement;
}

LoadedStep::LoadedStep(StepCode code, const Target& target) : code_(std::move(code)) {
  std::vector<ObjectCode> objects;
  objects.reserve(code_.kernels.size());
  for (const Kernel& kernel : code_.kernels)
    objects.push_back({kernel.symbol, std::make_shared<const std::string>(generate(kernel, target))});
  loaded_ = load_objects(objects);
  for (const Kernel& kernel : code_.kernels)
    functions_.push_back(reinterpret_cast<runtime::Kernel>(loaded_(kernel.symbol)));
}

Tensor run_step(const Workload& workload, const Schedule& schedule, const Target& target,
                std::span<const Tensor> operands, int32_t* status) {
  std::vector<Placement> placements;
  placements.reserve(operands.size());
  for (const Operand& operand : workload.operands)
    placements.push_back(placement_with_gaps(operand.type.shape, operand.layout));
  const Placement result = placement_with_gaps(workload.type().shape, workload.layout);
  return LoadedStep(lower_step(workload, schedule, target, placements, result), target)
      .run(workload, operands, {}, status);
}

Tensor LoadedStep::run(const Workload& workload, std::span<const Tensor> operands,
                       std::span<const int64_t> dimensions, int32_t* status) const {
  const StepCode& code = code_;
  SymbolValues values;
  Extents variables;
  for (int i = 0; i < std::ssize(dimensions); ++i) {
    values[i + 1] = dimensions[i];
    variables.push_back(Extent::variable(i + 1));
  }
  const int64_t scratch_bytes = substitution_of(values)(code.scratch_bytes).fixed();
  std::vector<Tensor> memory;  // operands, result, scratch, packings
  for (size_t i = 0; i < operands.size(); ++i) {
    const Placement placement = placement_with_gaps(operands[i].shape(), workload.operands[i].layout);
    memory.push_back(buffer_for(operands[i].type(), placement));
    scatter_into(operands[i], placement, memory[i].data());
  }
  const Placement placement = placement_with_gaps(workload.type().shape, workload.layout);
  const auto first = static_cast<int64_t>(memory.size());
  memory.push_back(buffer_for(workload.type(), placement));
  memory.push_back(untouched_bytes(scratch_bytes + kMargin));
  for (const Packing& packing : code.packings) {
    memory.emplace_back(TensorType{DType::kUint8, {static_cast<int64_t>(packing.bytes)}});
    packing.fill(packing.operand < 0 ? Tensor() : operands[packing.operand], memory.back().data());
  }
  std::vector<char*> bases;
  bases.reserve(memory.size());
  for (Tensor& block : memory) bases.push_back(reinterpret_cast<char*>(block.data()));

  std::vector<uint32_t> kernels(functions_.size());
  std::iota(kernels.begin(), kernels.end(), 0);
  const auto origin_of = [&](const Pointer& pointer) {
    const int64_t by_space[] = {pointer.index, first, first + 2 + pointer.index, first + 1};
    return runtime::Reference{runtime::kFirstPortBase + by_space[static_cast<int>(pointer.space)], 0};
  };
  int32_t failures = 0;
  for (const Task& task : code.tasks) {
    std::memset(bases[first + 1], kUntouched, scratch_bytes);  // another thread's would not help
    // All memory goes in as inputs, the first of which has the dimensions for its shape.
    Program program{
        .sizes = {.inputs = static_cast<uint32_t>(bases.size()), .is_fixed = false, .keeps_denormals = true}};
    ScriptWriter writer(std::array{PortType{"", {DType::kUint8, variables}}}, program);
    writer.add_calls(task, {}, kernels, origin_of);
    writer.end_task();
    writer.end_phase(0);
    writer.end_basic_block();
    program.sizes.instructions = program.script.size();
    runtime::ThreadPool pool(1);
    runtime::Context context({program.sizes, program.script.data(), functions_.data()}, pool);
    const int64_t* shape = dimensions.data();
    if (context.run({.inputs = reinterpret_cast<const void* const*>(bases.data()), .shapes = &shape}) !=
        runtime::Status::kDone)
      failures = runtime::kIndexOutOfRange;
  }
  if (status != nullptr) *status = failures;
  EXPECT_TRUE(status != nullptr || failures == 0);

  Tensor result = gather_from(workload.type(), placement, memory[first].data());
  Tensor only_result = buffer_for(workload.type(), placement);
  scatter_into(result, placement, only_result.data());
  EXPECT_EQ(std::memcmp(only_result.data(), bases[first], only_result.type().bytes()), 0) << "a stray store";
  EXPECT_EQ(std::memcmp(bases[first + 1] + scratch_bytes, untouched_bytes(kMargin).data(), kMargin), 0)
      << "a store past the scratch memory";
  return result;
}

Schedule perhaps_in_sections(Schedule schedule, const Workload& workload, const Target& target, Dice& dice) {
  for (StageSchedule& stage : schedule.stages) {
    if (!stage.has(kSections)) continue;
    const int before = std::exchange(stage[kSections], stage[kVectors] * dice.between(0, 3));
    if (!why_illegal(workload, schedule, target).empty()) stage[kSections] = before;
  }
  return schedule;
}

bool check_some_schedule(const Workload& workload, Dice& dice, const StageFilter& wanted) {
  const Target target = dice.target();
  std::vector<Schedule> space = schedule_space(workload, {target, dice.pick<int>({1, 2, 7})});
  std::erase_if(space, [&](const Schedule& s) { return wanted && std::ranges::none_of(s.stages, wanted); });
  if (space.empty()) return false;
  Schedule schedule = dice.pick(space);
  for (StageSchedule& stage : schedule.stages) {
    if (!stage.has(kLookahead) || dice.one_in(2)) continue;
    stage[kLookahead] = dice.between(0, 7);
    if (!stage.has(kUnroll)) continue;
    stage[kUnroll] = stage[kPaired] > 0 ? 4 * dice.between(1, 3) : dice.pick<int>({1, 3, 8});
    stage[kPrefetch] = dice.between(0, 2);
    stage[kPixelBlock] = dice.between(0, 3);
    stage[kPanelBlock] = dice.between(0, 2);
  }
  check_schedule(workload, perhaps_in_sections(schedule, workload, target, dice), target, dice);
  return true;
}

void check_schedule(const Workload& workload, const Schedule& schedule, const Target& target, Dice& dice) {
  SCOPED_TRACE(serialise(workload) + "\n" + to_string(schedule) + " lanes " + std::to_string(target.lanes));
  EXPECT_EQ(why_illegal(workload, schedule, target), "");
  const double estimate = estimate_ns(workload, schedule, {target, 2});
  EXPECT_TRUE(estimate > 0 && estimate < 1e10) << estimate;

  std::vector<Tensor> operands;
  operands.reserve(workload.operands.size());
  for (const Operand& operand : workload.operands) {
    operands.push_back(random_tensor(operand.type, dice.between(0, 1 << 30), operand.constant ? 0.2F : 1.0F));
  }
  const double tolerance = inexactness(schedule, workload) > 0 ? 1e-4 : 1e-5;
  EXPECT_LT(relative_error(run_step(workload, schedule, target, operands), evaluate(workload, operands)),
            tolerance);
}

Operand floats(Shape shape, Layout layout) {
  return {{DType::kFloat32, std::move(shape)}, std::move(layout)};
}

Operand constant(Shape shape) {
  const Layout plain = plain_layout(static_cast<int>(shape.size()));
  return {{DType::kFloat32, std::move(shape)}, plain, true};
}

}  // namespace graph_tune::testing
