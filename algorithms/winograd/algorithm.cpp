// The descriptor: what it computes, and with which schedules.
#include <fmt/format.h>

#include <algorithm>

#include "algorithms/winograd/matrices.h"
#include "algorithms/winograd/winograd.h"
#include "algorithms/winograd/words.h"

namespace graph_tune::winograd {

const Algorithm& algorithm();

namespace {

constexpr int64_t kLeastDepth = 8;  // below it, the phases may be folded

bool computes(const WorkloadStage& stage) {
  const auto* conv = stage.as<op::Conv>();
  const Operand* weights = conv != nullptr ? stage.operand(1) : nullptr;
  if (conv != nullptr && has_integer_data(stage.op()) &&
      (sum_type(conv->epilogue) != kComputed || stage.input_type(0).shape[1] < kLeastDepth))
    return false;
  if (weights == nullptr || !weights->constant || conv->transposed || conv->exact || conv->groups != 1)
    return false;
  // No vector may hold channels of two planes.
  constexpr int64_t kMostLanes = 16;
  if (conv->window.size() == 3 && (has_integer_data(stage.op()) || weights->type.shape[1] % kMostLanes != 0))
    return false;
  const Window3 window = full_window(conv->window);
  return window[1].dilation == 1 && window[2].dilation == 1 &&
         (window[1].size > window[1].stride || window[2].size > window[2].stride);
}

// Whether there are matrices for this tile, and they save multiplications.
bool is_tile(const Window& window, int tile_h, int tile_w) {
  if (tile_h < 1 || tile_w < 1 || tile_h > kMaxWinogradPoints || tile_w > kMaxWinogradPoints) return false;
  const Window3 full = full_window(window);
  const int down = winograd_points(tile_h, full[1]);
  const int across = winograd_points(tile_w, full[2]);
  // The rounding errors of two axes multiply.
  const int limit = down > 0 && across > 0 ? 8 : kMaxWinogradPoints;
  return (down > 0 || tile_h == 1) && (across > 0 || tile_w == 1) && down + across > 0 &&
         std::max(down, across) <= limit && winograd_positions(tile_h, full[1]) <= 16 &&
         winograd_positions(tile_w, full[2]) <= 16;
}

// Whether the products of this tile may be made in int16.
bool takes_words(const WorkloadStage& stage, const StageSchedule& schedule) {
  const op::Conv& conv = *stage.as<op::Conv>();
  const int64_t depth = stage.input_type(0).shape[1];
  if (conv.limits.data == 0 || depth % 2 != 0) return false;
  if (schedule[kTileHeight] == conv.limits.tile_h && schedule[kTileWidth] == conv.limits.tile_w) return true;
  const Window3 window = full_window(conv.window);
  return word_scales(conv.limits, depth, winograd_matrices(schedule[kTileHeight], window[1]),
                     winograd_matrices(schedule[kTileWidth], window[2]))
      .exact;
}

std::string why_illegal(const WorkloadStage& stage, const StageSchedule& schedule, const Target& target) {
  if (!is_tile(stage.as<op::Conv>()->window, schedule[kTileHeight], schedule[kTileWidth]))
    return fmt::format("Winograd has no {}x{} tile for this window", schedule[kTileHeight],
                       schedule[kTileWidth]);
  if (schedule[kDot] != 0 && (schedule[kDot] != 2 || !takes_words(stage, schedule)))
    return "this tile cannot be multiplied in those types";
  const Operand* data = stage.operand(0);
  if (data != nullptr && data->type.shape[1] < kLeastDepth && !data->varying.empty() &&
      !Extents(data->varying.begin() + 1, data->varying.end()).is_fixed())
    return "so few channels need an image of a fixed size";
  return why_illegal_tiling(stage, schedule, target);
}

// The side of the transformed tile: 4 for F(2,3), 6 for F(4,3), 8 for F(6,3).
int inexactness(const Op& op, const StageSchedule& schedule) {
  const auto* conv = std::get_if<op::Conv>(&op);
  if (conv == nullptr) return 0;
  const WindowAxis& rows = conv->window[conv->window.size() == 3 ? 1 : 0];
  return std::max({1, winograd_points(schedule[kTileHeight], rows),
                   winograd_points(schedule[kTileWidth], conv->window.back())});
}

int64_t tiles_of(const StageSchedule& schedule, const StageFacts& facts) {
  return facts.images * ceil_div(facts.rows, schedule[kTileHeight]) *
         ceil_div(facts.width, schedule[kTileWidth]);
}

std::vector<StageSchedule> seeds(const WorkloadStage& stage, const StageFacts& facts, const Target& target) {
  std::vector<StageSchedule> seeds;
  if (stage.type().elements() == 0 || (facts.depth < kLeastDepth && !folds_phases(facts.window, facts.input)))
    return seeds;
  // Of the tile sizes that cover an axis with as many tiles, only the smallest is worth anything.
  const auto is_tight = [](int64_t extent, int tile) { return even_width(extent, tile) == tile; };
  const bool image_varies = std::count(facts.input.begin() + 2, facts.input.end(), -1) > 0;
  const bool square = facts.rows == facts.width && facts.window[1] == facts.window[2];
  const Limits& limits = stage.as<op::Conv>()->limits;
  const auto is_wanted = [&](int h, int w) {
    if (may_round(stage.op())) return h == limits.tile_h && w == limits.tile_w;
    return (!square || h <= w) && is_tight(facts.rows, h) && (image_varies || is_tight(facts.width, w));
  };
  for (int h = 1; h < kMaxWinogradPoints; ++h) {
    for (int w = 1; w < kMaxWinogradPoints; ++w) {
      if (!is_wanted(h, w) || !is_tile(stage.as<op::Conv>()->window, h, w)) continue;
      StageSchedule seed = StageSchedule(algorithm())
                               .with(kUnroll, 4)
                               .with(kPrefetch, 2)
                               .with(kTileHeight, h)
                               .with(kTileWidth, w);
      if (takes_words(stage, seed)) seed[kDot] = 2;
      add_register_tiles(seeds, seed, tiles_of(seed, facts), stage, facts, target);
      if (!has_integer_data(stage.op()) && may_pair(facts.depth, facts.channels, target))
        add_register_tiles(seeds, seed.with(kPaired, 1), tiles_of(seed, facts), stage, facts, target);
    }
  }
  return seeds;
}

std::vector<KnobValues> knobs_around(const StageSchedule& seed, const StageFacts& facts,
                                     const Target& target) {
  std::vector<KnobValues> knobs = inner_loop_knobs(seed, facts);
  knobs.push_back(lookaheads(facts, target, true));
  knobs.push_back(
      {&kPixelBlock, block_sizes(ceil_div(tiles_of(seed, facts), seed[kPixels]), {1, 2, 3, 4, 6, 9, 14})});
  knobs.push_back({&kPanelBlock, block_sizes(ceil_div(facts.channels, int64_t{seed[kVectors]} * target.lanes),
                                             {1, 2, 4, 8})});
  return knobs;
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "winograd",
      .knobs = {&kPixels, &kVectors, &kSpread, &kUnroll, &kPrefetch, &kLookahead, &kTileHeight, &kTileWidth,
                &kPixelBlock, &kPanelBlock, &kDot, &kPaired},
      .packed_like =
          [](const StageSchedule& other, const StageSchedule& own) {
            return agree_on(own, other,
                            {&kVectors, &kSpread, &kTileHeight, &kTileWidth, &kPanelBlock, &kDot, &kPaired})
                       ? own
                       : other;
          },
      .split = Algorithm::Split::kPixelsAndChannels,
      .computes = computes,
      .why_illegal = why_illegal,
      .inexactness = inexactness,
      .seeds = seeds,
      .knobs_around = knobs_around,
      .pieces = [](const StageFacts& facts) { return facts.pixels(); },
      .cycles = cycles,
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::winograd
