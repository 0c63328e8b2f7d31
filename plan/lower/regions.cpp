#include "plan/lower/regions.h"

namespace graph_tune {
namespace {

constexpr int64_t kMostRegions = 64;
constexpr int64_t kShortestRegion = 128;  // floats
constexpr double kLeastDensity = 0.45;

}  // namespace

std::vector<Run> runs_of(const Stride& stride, int64_t extent) {
  if (stride.block == 0) return {{extent, stride.step}};
  return {{stride.block, 1}, {ceil_div(extent, stride.block), stride.block_step}};
}

Regions regions_of(Pointer corner, std::vector<Run> box) {
  const auto is_void = [](const Run& run) { return run.count <= 0 || run.step < 0; };
  if (corner.space == Pointer::Space::kScratch || std::ranges::any_of(box, is_void)) return {};
  std::erase_if(box, [](const Run& run) { return run.count == 1 || run.step == 0; });
  std::ranges::sort(box, {}, &Run::step);

  int64_t floats = 1;
  int64_t span = 1;
  auto run = box.begin();
  for (; run != box.end(); ++run) {
    const int64_t wider = span + (run->count - 1) * run->step;
    if (static_cast<double>(floats * run->count) < kLeastDensity * static_cast<double>(wider)) break;
    floats *= run->count;
    span = wider;
  }
  if (span < kShortestRegion) return {};

  Regions regions = {{corner, span * 4}};
  for (; run != box.end(); ++run) {
    const auto inner = std::ssize(regions);
    if (inner * run->count > kMostRegions) return {};
    for (int64_t i = inner; i < inner * run->count; ++i) {
      Region next = regions[i - inner];
      next.start.bytes += run->step * 4;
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

Regions share_of(const Regions& regions, Share share) {
  const Range wanted = share.of({0, total_bytes(regions)});
  Regions own;
  int64_t before = 0;
  for (Region region : regions) {
    const Range part{std::max<int64_t>(0, wanted.begin - before),
                     std::min(region.bytes, wanted.end - before)};
    before += region.bytes;
    region.start.bytes += part.begin;
    if (!part.empty()) own.push_back({region.start, part.size()});
  }
  return own;
}

}  // namespace graph_tune
