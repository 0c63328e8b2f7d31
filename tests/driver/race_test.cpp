#include "driver/tuning/race.h"

#include <gmock/gmock.h>

namespace graph_tune {
namespace {

// A small request and a large one, which take 10 ms and 100 ms untuned.
std::vector<SizeSummary> sizes(double small_ms, double large_ms) {
  return {{.tuned_ms = small_ms, .untuned_ms = 10}, {.tuned_ms = large_ms, .untuned_ms = 100}};
}

TEST(Race, TheMeanSpeedupWeighsEachSizeByItsShareOfTheRequests) {
  EXPECT_THAT(mean_speedup(sizes(5, 50), {}), testing::Optional(2.0));
  EXPECT_THAT(mean_speedup(sizes(5, 100), std::array{30.0, 1.0}), testing::Optional(1.6));
  EXPECT_EQ(mean_speedup({}, {}), std::nullopt);
}

TEST(Race, AConfigLosesIfItIsClearlySlowerOverAllSizesOrOnOne) {
  EXPECT_FALSE(loses_to_untuned(sizes(10, 100.5), {}));
  EXPECT_FALSE(loses_to_untuned(sizes(10.4, 95), {}));
  EXPECT_TRUE(loses_to_untuned(sizes(10.4, 104), {}));
  EXPECT_TRUE(loses_to_untuned(sizes(10.4, 98), std::array{0.99, 0.01}));
  EXPECT_TRUE(loses_to_untuned(sizes(11, 50), {}));
  EXPECT_FALSE(loses_to_untuned({}, {}));
}

}  // namespace
}  // namespace graph_tune
