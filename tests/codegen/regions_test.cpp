#include <gmock/gmock.h>

#include "algorithms/lowering/regions.h"

namespace graph_tune {
namespace {

using Spans = std::vector<std::pair<int64_t, int64_t>>;

// Starts and lengths, in floats.
Spans spans_of(const Regions& regions) {
  Spans spans;
  for (const Region& region : regions) spans.emplace_back(region.start.bytes.fixed() / 4, region.bytes / 4);
  return spans;
}

TEST(Regions, CoverSmallGapsAndSkipLargeOnes) {
  EXPECT_EQ(spans_of(regions_of({}, {{10, 80}, {64, 1}})), (Spans{{0, 784}}));
  EXPECT_EQ(spans_of(regions_of({}, {{2, 5000}, {64, 1}, {2, 900}, {3, 64}})),
            (Spans{{0, 192}, {900, 192}, {5000, 192}, {5900, 192}}));
}

TEST(Regions, FollowEachBlockOfChannels) {
  std::vector<graph_tune::Run> box = runs_of({1, 16, 4000}, 40);
  box.push_back({20, 16});
  EXPECT_EQ(spans_of(regions_of({}, box)), (Spans{{0, 320}, {4000, 320}, {8000, 320}}));
}

TEST(Regions, AreNoneWherePrefetchingWouldNotPay) {
  EXPECT_TRUE(regions_of({Pointer::Space::kScratch}, {{1000, 1}}).empty());
  EXPECT_TRUE(regions_of({}, {{16, 1}, {50, 256}}).empty());
  EXPECT_TRUE(regions_of({}, {{200, 1}, {100, 1000}}).empty());
  EXPECT_TRUE(regions_of({}, {{200, 1}, {4, -200}}).empty());
  EXPECT_TRUE(regions_of({}, {{200, 1}, {0, 200}}).empty());
}

TEST(Regions, AreSharedByTheirBytes) {
  const Regions regions = regions_of({}, {{300, 1}, {2, 5000}});
  EXPECT_EQ(spans_of(share_of(regions, {0, 3})), (Spans{{0, 200}}));
  EXPECT_EQ(spans_of(share_of(regions, {1, 3})), (Spans{{200, 100}, {5000, 100}}));
  EXPECT_EQ(spans_of(share_of(regions, {2, 3})), (Spans{{5100, 200}}));
}

}  // namespace
}  // namespace graph_tune
