#include "compiler/coming_weights.h"

#include <gtest/gtest.h>

#include "algorithms/lowering/regions.h"

namespace graph_tune {
namespace {

StepTraffic step(int constant, int64_t bytes, int64_t turns) {
  return {{{{Pointer::Space::kConstant, constant}, bytes}}, turns};
}

TEST(ComingWeights, TheNearestStepsWithTimeToSpareFetchAllThatAClassifierWaitsFor) {
  const std::array steps = {step(0, 1000, 90'000), step(1, 1000, 90'000),    StepTraffic{},
                            step(2, 1000, 10'000), step(3, 1'000'000, 1000), step(4, 1000, 90'000)};
  const std::vector<ComingWeights> coming = coming_weights(steps);
  for (const int idle : {0, 2, 4, 5}) EXPECT_TRUE(coming[idle].regions.empty()) << idle;
  const Region first = coming[1].regions.at(0);
  const Region second = coming[3].regions.at(0);
  EXPECT_EQ(first.start.index, 3);
  EXPECT_EQ(second.start.index, 3);
  EXPECT_EQ(first.start.bytes, 0);
  EXPECT_EQ(second.start.bytes, first.bytes);
  EXPECT_EQ(first.bytes + second.bytes, 1'000'000);
  EXPECT_EQ(coming[3].turns, 10'000);
}

TEST(ComingWeights, NoMoreIsFetchedAheadThanACacheHolds) {
  const std::array steps = {step(0, 1000, 1 << 30), step(1, 400 << 20, 1000)};
  EXPECT_EQ(total_bytes(coming_weights(steps)[0].regions), 8 << 20);
}

}  // namespace
}  // namespace graph_tune
