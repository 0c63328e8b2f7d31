#include "algorithms/lowering/regions.h"

namespace graph_tune {
namespace {

constexpr int64_t kMostRegions = 64;
constexpr int64_t kShortestRegion = 512;  // bytes
constexpr double kLeastDensity = 0.45;

}  // namespace

std::vector<Run> runs_of(const Stride& stride, const Extent& extent) {
  if (stride.block == 0) return {{extent, stride.step}};
  return {{stride.block, 1}, {ceil_div(extent, stride.block), stride.block_step}};
}

Regions regions_of(const Pointer& corner, const std::vector<Run>& box) {
  if (corner.space == Pointer::Space::kScratch) return {};
  std::vector<std::pair<int64_t, int64_t>> runs;  // step in bytes, and count
  for (const auto& [count, step] : box) {
    if (!count.is_fixed() || !step.is_fixed() || count.fixed() <= 0 || step.fixed() < 0) return {};
    if (count != 1 && step != 0) runs.emplace_back(step.fixed() * corner.element_bytes(), count.fixed());
  }
  std::ranges::sort(runs);
  int64_t used = corner.element_bytes();
  int64_t span = used;
  auto run = runs.begin();
  for (; run != runs.end(); ++run) {
    const auto [step, count] = *run;
    const int64_t wider = span + (count - 1) * step;
    if (static_cast<double>(used * count) < kLeastDensity * static_cast<double>(wider)) break;
    used *= count;
    span = wider;
  }
  if (span < kShortestRegion) return {};
  Regions regions = {{corner, span}};
  for (; run != runs.end(); ++run) {
    const auto [step, count] = *run;
    const auto inner = std::ssize(regions);
    if (inner * count > kMostRegions) return {};
    for (int64_t i = inner; i < inner * count; ++i) {
      Region next = regions[i - inner];
      next.start.bytes = next.start.bytes + step;
      regions.push_back(next);
    }
  }
  return regions;
}

void append(Regions& regions, const Regions& more) {
  regions.insert(regions.end(), more.begin(), more.end());
}

int64_t total_bytes(const Regions& regions) {
  int64_t bytes = 0;
  for (const Region& region : regions) bytes += region.bytes;
  return bytes;
}

Regions part_of(const Regions& regions, Range bytes) {
  Regions own;
  int64_t before = 0;
  for (Region region : regions) {
    const Range part{std::max<int64_t>(0, bytes.begin - before), std::min(region.bytes, bytes.end - before)};
    before += region.bytes;
    region.start.bytes = region.start.bytes + part.begin;
    if (!part.empty()) own.push_back({region.start, part.size()});
  }
  return own;
}

}  // namespace graph_tune
