#include "runtime/context.h"

#include <gmock/gmock.h>

#include <limits>
#include <vector>

#include "runtime/builtins.h"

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

  int32_t run(std::vector<float> input) {
    const void* in = input.data();
    void* out = &output;
    context.set_constant(0, &constant);
    return context.run(&in, &out);
  }

  Kernel kernel = multiply;
  std::vector<uint32_t> phase_starts = {0, 2, 3};
  std::vector<uint32_t> task_starts = {0, 1, 2, 3};
  std::vector<Call> calls = {{0, 0}, {0, 7}, {0, 14}};
  std::vector<int64_t> arguments = {kInput,     0, kConstant,  0, kArenaBase, 0, 0,  //
                                    kInput,     4, kConstant,  0, kArenaBase, 4, 0,  //
                                    kArenaBase, 0, kArenaBase, 4, kOutput,    0, 0};
  float constant = 2;
  float output = -1;
  ThreadPool pool{2};
  Context context{
      {&kernel, phase_starts.data(), task_starts.data(), calls.data(), arguments.data(), 2, 1, 1, 1, 8, 0},
      pool};
};

TEST(Context, RunsPhasesInOrder) {
  Product product;
  EXPECT_EQ(product.run({3, 5}), 0);
  EXPECT_EQ(product.output, 60);
}

TEST(Context, StopsAfterAPhaseThatFailsAndRunsAgain) {
  Product product;
  product.arguments[13] = kIndexOutOfRange;
  EXPECT_EQ(product.run({3, 5}), kIndexOutOfRange);
  EXPECT_EQ(product.output, -1);
  product.arguments[13] = 0;
  EXPECT_EQ(product.run({3, 5}), 0);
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
  int64_t extents[] = {2};
  EXPECT_EQ(call(gt_scatter, {1, 1, 4, 2, 2, 1}, data, indices, updates, result, extents), 0);
  EXPECT_THAT(result, ElementsAre(1, 2, 113, 224));
  indices[1] = 2;
  EXPECT_EQ(call(gt_scatter, {1, 1, 4, 2, 2, 1}, data, indices, updates, result, extents), kIndexOutOfRange);
}

TEST(Builtins, CumSumRunsBackwardsWithoutItsOwnElement) {
  int64_t data[] = {1, 10, 2, 20, 3, 30};
  int64_t sums[6];
  call(gt_cum_sum, {2, 1, 3, 2, 1, 1}, data, sums);
  EXPECT_THAT(sums, ElementsAre(5, 50, 3, 30, 0, 0));
}

}  // namespace
}  // namespace graph_tune::runtime
