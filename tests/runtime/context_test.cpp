#include "runtime/context.h"

#include <gmock/gmock.h>

#include <limits>
#include <vector>

#include "runtime/builtins.h"
#include "runtime/thread_pool.h"

namespace graph_tune::runtime {
namespace {

using testing::ElementsAre;

// Pointers: a, b, product. Integer: the status to return.
int32_t multiply(char* const* bases, const int64_t* arguments) {
  const auto at = [&](int64_t i) {
    return reinterpret_cast<float*>(bases[arguments[2 * i]] + arguments[2 * i + 1]);
  };
  *at(2) = *at(0) * *at(1);
  return static_cast<int32_t>(arguments[6]);
}

// Two tasks put input[i] * constant into the arena, then one multiplies the two.
struct Product {
  static constexpr int64_t kInput = kFirstPortBase, kOutput = kInput + 1, kConstant = kInput + 2;

  explicit Product(int64_t second_status = 0) {
    add_task({kInput, 0, kConstant, 0, kArenaBase, 0, 0});
    add_task({kInput, 4, kConstant, 0, kArenaBase, 4, second_status});
    script.push_back({.kind = Instruction::kEndPhase});
    add_task({kArenaBase, 0, kArenaBase, 4, kOutput, 0, 0});
    script.insert(
        script.end(),
        {{.kind = Instruction::kEndPhase, .value = 1}, {Instruction::kOutput}, {Instruction::kRun}});
    const ProgramSizes sizes{static_cast<uint32_t>(script.size()), 2, 1, 1, 1, 0, 1, 8};
    context = std::make_unique<Context>(Program{sizes, script.data(), &kernel, &address}, pool);
  }

  void add_task(const std::vector<int64_t>& arguments) {
    script.push_back({Instruction::kCall});
    for (const int64_t value : arguments) script.push_back({.kind = Instruction::kArgument, .value = value});
    script.push_back({Instruction::kEndTask});
  }

  Status run(std::vector<float> input) {
    const void* in = input.data();
    void* out = &output;
    return context->run({.inputs = &in, .outputs = &out});
  }

  Kernel kernel = multiply;
  std::vector<Instruction> script = {{Instruction::kBind}};
  float constant = 2;
  const void* address = &constant;
  float output = -1;
  ThreadPool pool{2};
  std::unique_ptr<Context> context;
};

TEST(Context, RunsPhasesInOrder) {
  Product product;
  EXPECT_EQ(product.run({3, 5}), Status::kDone);
  EXPECT_EQ(product.output, 60);
}

TEST(Context, StopsAfterAPhaseThatFails) {
  Product product(kIndexOutOfRange);
  EXPECT_EQ(product.run({3, 5}), Status::kIndexOutOfRange);
  EXPECT_EQ(product.context->culprit(), 0);
  EXPECT_EQ(product.output, -1);
}

TEST(Context, FlushesDenormalsOnlyWhileItRuns) {
  Product product;
  const volatile float denormal = std::numeric_limits<float>::min() / 8;
  product.run({denormal, 1e30F});
  EXPECT_EQ(product.output, 0);
  EXPECT_GT(denormal * 1e30F, 0);
}

template <class... Data>
int32_t call(Kernel kernel, const std::vector<int64_t>& integers, Data*... data) {
  char* const bases[] = {reinterpret_cast<char*>(data)...};
  std::vector<int64_t> arguments;
  for (int64_t i = 0; i < sizeof...(data); ++i) arguments.insert(arguments.end(), {i, 0});
  arguments.insert(arguments.end(), integers.begin(), integers.end());
  return kernel(bases, arguments.data());
}

TEST(Builtins, TopKPrefersTheEarlierOfEqualElements) {
  float data[] = {1, 7, 3, 7, 1};
  int64_t best[3];
  int64_t scratch[5];
  call(gt_top_k, {0, 1, 5, 1, 3, 1}, data, best, scratch);
  EXPECT_THAT(best, ElementsAre(1, 3, 2));
  call(gt_top_k, {0, 1, 5, 1, 3, 0}, data, best, scratch);
  EXPECT_THAT(best, ElementsAre(0, 4, 2));
}

TEST(Builtins, ScatterCombinesRowsAndRefusesAStrayIndex) {
  int32_t data[] = {1, 2, 3, 4};
  int64_t indices[] = {-1, 1};
  int32_t updates[] = {10, 20, 100, 200};
  int32_t result[4];

  EXPECT_EQ(call(gt_scatter, {1, 1, 4, 2, 2, 1, 2}, data, indices, updates, result), 0);
  EXPECT_THAT(result, ElementsAre(1, 2, 113, 224));
  indices[1] = 2;
  EXPECT_EQ(call(gt_scatter, {1, 1, 4, 2, 2, 1, 2}, data, indices, updates, result), kIndexOutOfRange);
}

TEST(Builtins, CumSumRunsBackwardsWithoutItsOwnElement) {
  int64_t data[] = {1, 10, 2, 20, 3, 30};
  int64_t sums[6];
  call(gt_cum_sum, {2, 1, 3, 2, 1, 1}, data, sums);
  EXPECT_THAT(sums, ElementsAre(5, 50, 3, 30, 0, 0));
}

TEST(Context, AKernelCanRepeatTheCallsAfterAMark) {
  // Logs its argument. Number 1 sets the mark, and number 3 asks twice for a repeat.
  const Kernel log = [](char* const* bases, const int64_t* arguments) {
    auto& calls = *reinterpret_cast<std::vector<int64_t>*>(bases[kFirstPortBase]);
    calls.push_back(arguments[0]);
    return arguments[0] == 1 ? kRepeatFromNext : arguments[0] == 3 && calls.size() < 7 ? kRepeat : 0;
  };
  std::vector<Instruction> script = {{Instruction::kBind}};
  for (int64_t number = 0; number < 5; ++number)
    script.insert(script.end(), {{Instruction::kCall}, {.kind = Instruction::kArgument, .value = number}});
  script.insert(script.end(), {{Instruction::kEndTask}, {Instruction::kEndPhase}, {Instruction::kRun}});
  ThreadPool pool(1);
  Context context({{static_cast<uint32_t>(script.size()), 2, 1, 1}, script.data(), &log}, pool);
  std::vector<int64_t> calls;
  const void* input = &calls;
  EXPECT_EQ(context.run({.inputs = &input}), Status::kDone);
  EXPECT_THAT(calls, ElementsAre(0, 1, 2, 3, 2, 3, 2, 3, 4));
}

}  // namespace
}  // namespace graph_tune::runtime
