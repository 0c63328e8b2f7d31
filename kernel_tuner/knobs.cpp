#include "kernel_tuner/knobs.h"

#include "plan/legality.h"
#include "plan/lower/winograd_matrices.h"

namespace graph_tune {
namespace {

// The tile width that an even cut of `extent` really uses.
int even_width(int64_t extent, int limit) {
  return static_cast<int>(ceil_div(extent, ceil_div(extent, limit)));
}

void add_new(std::vector<StageSchedule>& cores, const StageSchedule& core) {
  if (std::ranges::find(cores, core) == cores.end()) cores.push_back(core);
}

// For each number of vectors, the tile that fills the registers best over a line of `line` pixels.
void add_register_tiles(std::vector<StageSchedule>& cores, StageSchedule core, int64_t line,
                        const Workload& workload, const StageProfile& p, const Target& target) {
  const auto add = [&](int64_t vectors, int spread) {
    core.vectors = static_cast<int>(vectors);
    core.spread = spread;
    int pixels = 14;  // more only cost compile time
    while (!fits_registers(pixels, core.vectors, target)) --pixels;
    core.pixels = even_width(line, pixels);
    add_new(cores, core);
  };
  const int64_t channels = std::max<int64_t>(1, p.channels);
  const int64_t most = line <= 3 ? 8 : target.registers / 8 + 2;
  for (int64_t vectors = 1; vectors <= std::min(most, ceil_div(channels, target.lanes)); ++vectors)
    add(vectors, 0);
  // A spread pays where it fills idle lanes, or where one vector would need a load for every multiply-add.
  if (p.input_across || (channels % target.lanes == 0 && channels > target.lanes)) return;
  for (int spread = 2;
       ceil_div(channels * spread, target.lanes) <= most && can_spread(spread, workload, 0, target);
       spread *= 2) {
    add(ceil_div(channels * spread, target.lanes), spread);
  }
}

void add_winograd(std::vector<StageSchedule>& cores, const Workload& workload, const StageProfile& p,
                  const SpaceOptions& options) {
  const Window& window = std::get<op::Conv>(workload.stages[0].op).window;
  // Of the tile sizes that cover an axis with as many tiles, only the smallest is worth anything.
  const auto is_tight = [](int64_t extent, int tile) { return even_width(extent, tile) == tile; };
  for (int h = 1; h < kMaxWinogradPoints; ++h) {
    for (int w = 1; w < kMaxWinogradPoints; ++w) {
      if (!is_tight(p.rows, h) || !is_tight(p.width, w) || !is_winograd_tile(window, h, w)) continue;
      const int down = winograd_points(h, p.window[1]);
      const int across = winograd_points(w, p.window[2]);
      const bool square = p.rows == p.width && p.window[1] == p.window[2];
      if (std::max(down, across) > options.max_inexactness || (square && h > w)) continue;
      add_register_tiles(
          cores, {.algorithm = Algorithm::kWinograd, .unroll = 4, .prefetch = 2, .tile_h = h, .tile_w = w},
          p.images * ceil_div(p.rows, h) * ceil_div(p.width, w), workload, p, options.target);
    }
  }
}

// 0, which is no blocking, and those of `sizes` that cut `count` differently.
std::vector<int> block_sizes(int64_t count, std::initializer_list<int> sizes) {
  std::vector<int> kept = {0};
  int64_t blocks = 0;
  for (const int size : sizes) {
    if (size < count && std::exchange(blocks, ceil_div(count, size)) != ceil_div(count, size))
      kept.push_back(size);
  }
  return kept;
}

std::vector<int> lookaheads(Algorithm algorithm, const StageProfile& p, const Target& target) {
  std::vector<int> values = {0};
  // Smaller images are in the second-level cache already, and have too few tiles to look ahead to.
  if (p.input_bytes + p.result_bytes <= 0.5 * static_cast<double>(target.l2_bytes)) return values;
  if (p.width > 1) values.push_back(kLookAtInput | kLookAtResult);
  const bool pixel_by_pixel = !p.windowed && p.groups == 1 && p.input_block == 0 && !p.input_across;
  if (algorithm == Algorithm::kWinograd || (algorithm == Algorithm::kDirect && pixel_by_pixel)) {
    values.push_back(values.back() | kLookAtNextBlock);
  }
  return values;
}

}  // namespace

std::vector<StageSchedule> core_schedules(const Workload& workload, const StageProfile& p,
                                          const SpaceOptions& options) {
  const auto can = [&](Algorithm algorithm) { return can_compute(algorithm, workload, 0); };
  const bool empty = workload.type().elements() == 0;
  const int64_t line = empty ? 1 : p.windowed ? p.width : p.packed ? p.pixels() : p.rows * p.width;
  std::vector<StageSchedule> cores;
  if (can(Algorithm::kDirect)) {
    add_register_tiles(cores, {.algorithm = Algorithm::kDirect, .unroll = 4}, line, workload, p,
                       options.target);
  }
  if (can(Algorithm::kWinograd) && !empty && (p.depth >= 8 || p.folds_phases)) {
    add_winograd(cores, workload, p, options);
  }
  if (can(Algorithm::kDepthwise)) {
    for (const int pixels : {4, 7, 8, 10, 12, 14}) {
      add_new(cores, {.algorithm = Algorithm::kDepthwise, .pixels = even_width(empty ? 1 : p.width, pixels)});
    }
  }
  for (const Algorithm algorithm : {Algorithm::kMap, Algorithm::kLookup}) {
    for (int vectors = 1; can(algorithm) && vectors <= (p.input_across ? 2 : 4); vectors *= 2) {
      cores.push_back({.algorithm = algorithm, .vectors = vectors});
    }
  }
  if (can(Algorithm::kPlain)) cores.push_back({.algorithm = Algorithm::kPlain});
  return cores;
}

std::vector<Knob> knobs_around(const StageSchedule& core, const StageProfile& p, const Target& target) {
  const Knob lookahead{&StageSchedule::lookahead, lookaheads(core.algorithm, p, target)};
  const Knob order{&StageSchedule::order, {0, 1}};
  if (core.algorithm == Algorithm::kDepthwise) return {lookahead, order};
  if (core.algorithm == Algorithm::kMap && p.input_across) return {order};
  if (core.algorithm > Algorithm::kWinograd) return {};
  const int64_t panels = ceil_div(p.channels, int64_t{core.vectors} * target.lanes);
  const bool loops = p.depth > 4;
  std::vector<Knob> knobs = {
      {&StageSchedule::unroll, loops ? std::vector{2, 4} : std::vector{4}},
      {&StageSchedule::prefetch,
       loops && p.packed && p.weight_bytes > 8192 ? std::vector{0, 1, 2, 4} : std::vector{0}}};
  knobs.push_back(lookahead);
  if (core.algorithm == Algorithm::kWinograd) {
    const int64_t tiles = p.images * ceil_div(p.rows, core.tile_h) * ceil_div(p.width, core.tile_w);
    knobs.push_back(
        {&StageSchedule::pixel_block, block_sizes(ceil_div(tiles, core.pixels), {1, 2, 3, 4, 6, 9, 14})});
    knobs.push_back({&StageSchedule::channel_block, block_sizes(panels, {1, 2, 4, 8})});
  } else {
    knobs.push_back({&StageSchedule::pixel_block,
                     p.windowed ? block_sizes(p.rows, {1, 2, 4, 8, 16})
                                : block_sizes(ceil_div(p.pixels(), core.pixels), {1, 2, 4, 8, 16, 32, 64})});
    knobs.push_back({&StageSchedule::channel_block,
                     p.weight_bytes > 65536 ? block_sizes(panels, {2, 4, 8, 16}) : std::vector{0}});
  }
  return knobs;
}

std::vector<std::pair<int, int>> thread_splits(bool may_split_channels, int threads) {
  std::vector<std::pair<int, int>> splits = {{threads, 1}};
  if (threads == 1) return splits;
  splits.emplace_back(1, 1);
  for (int channels = 2; may_split_channels && channels <= threads; ++channels) {
    if (threads % channels == 0) splits.emplace_back(threads / channels, channels);
  }
  // A small step may be fastest on a few of many threads.
  for (int some = 4; some <= threads / 2; some *= 4) splits.emplace_back(some, 1);
  return splits;
}

}  // namespace graph_tune
