#include "kernel_tuner/estimate.h"

#include <cmath>

#include "kernel_tuner/space.h"
#include "plan/lower/winograd.h"
#include "plan/lower/winograd_matrices.h"

namespace graph_tune {
namespace {

constexpr double kCyclesPerNs = 3;
// Bytes a cycle that one core gets from each level.
constexpr double kL2Rate = 32;
constexpr double kL3Rate = 16;
constexpr double kMemoryRate = 5.2;
constexpr double kCallCycles = 60;
constexpr double kMeetingNs = 700;  // for the threads to start a step and to meet after it

double real(int64_t x) { return static_cast<double>(x); }

bool fetches_blocks(const StageSchedule& s) { return (s.lookahead & kLookAtNextBlock) != 0; }

// The part of a stage that one task computes.
struct Part {
  const StageProfile& p;
  const StageSchedule& s;
  const Target& target;
  double pixel_share = 1;
  int64_t channel_splits = 1;
  double strips = 1;  // in a chain, each is a call of its own
  bool input_in_cache = false;
  bool result_in_cache = false;

  // Of this task's largest share of `count` equal pieces of channels.
  double channel_share(int64_t count) const { return real(ceil_div(count, channel_splits)) / real(count); }
  int64_t vectors(int64_t channels) const { return ceil_div(channels, target.lanes); }

  // The cycles that are lost reading `bytes` again, when `between` bytes were touched since the last time.
  // Most of a transfer hides behind arithmetic.
  double reread(double bytes, double between) const {
    if (between < 0.75 * real(target.l1_bytes)) return 0;
    const double missing = std::clamp(between / real(target.l2_bytes) * 1.4 - 0.7, 0.0, 1.0);
    return bytes * ((1 - missing) * 0.08 / kL2Rate + missing * 0.3 / kL3Rate);
  }

  // The cycles that the input and the result take to pass through the caches.
  double streaming(double input_share, double result_share) const {
    const double all = (p.input_bytes * input_share + p.result_bytes * result_share) * pixel_share;
    const double rate = all < 0.6 * real(target.l2_bytes) ? kL2Rate : all < 16e6 ? kL3Rate : kMemoryRate;
    return pixel_share * (p.input_bytes * input_share / (input_in_cache ? 2 * kL2Rate : rate) +
                          p.result_bytes * result_share / (result_in_cache ? 2 * kL2Rate : rate));
  }

  // The share of a wait for memory that is not hidden, which is a little more without looking a tile ahead.
  double exposed(double share) const {
    return input_in_cache || (s.lookahead & kLookAtInput) != 0 ? share : 1.05 * share;
  }

  // For one vector of results.
  double finish_cycles() const { return 1 + p.expression_cycles + (p.result_across ? 5 : 0); }
};

// Two kinds of work that overlap, though never perfectly.
double overlapped(double a, double b, double exposed) { return std::max(a, b) + exposed * std::min(a, b); }

// A line of pixels against all output channels, over `steps` input channels and taps.
double line_cycles(const Part& part, double pixels, double steps, double finish) {
  const double tiles = std::ceil(pixels / part.s.pixels);
  const double rows = pixels / tiles;
  const int spread = part.s.inputs_a_vector();
  const auto panel = [&](double vectors) {
    const double weight_loads = vectors * (part.p.weights_across ? 1.5 * part.target.lanes : 1);
    const double prefetches = part.s.prefetch + (fetches_blocks(part.s) ? 0.3 : 0);
    const double loads = rows + weight_loads + prefetches / part.s.unroll;
    const double issued = (rows * vectors + loads + 3.0 / part.s.unroll) / 4.2;
    const double step =
        std::max({rows * vectors / 2, loads / 1.8, issued, 4.4}) + 0.015 * loads + 0.1 / part.s.unroll;
    double results = vectors;
    double additions = 0;  // of neighbouring lanes
    for (int left = spread; left > 1; left /= 2) {
      results = std::ceil(results / 2);
      additions += results;
    }
    return tiles * (steps / spread * step + 12 + rows * (results * finish + 2.5 * additions));
  };
  const int64_t vectors = part.vectors(part.p.channels * spread);
  const int64_t rest = vectors % part.s.vectors;
  return real(vectors / part.s.vectors) * panel(part.s.vectors) + (rest > 0 ? panel(real(rest)) : 0);
}

// The cycles with cold weights, of which `compute` would be needed with hot ones.
double with_cold_weights(const Part& part, double compute, double bytes, double tiles_a_chunk) {
  if (!part.p.packed) return compute + 0.3 * bytes / kL3Rate;
  const double turn_lines = real(part.s.unroll) * part.s.vectors * part.target.lanes / 16;
  const double covered = std::min(1.0, part.s.prefetch * tiles_a_chunk / turn_lines);
  // Cores that fetch different weights get in each other's way.
  const double rate = kMemoryRate / std::pow(real(std::min<int64_t>(part.channel_splits, 16)), 0.4);
  return overlapped(compute, bytes / rate, 0.75 - 0.55 * covered);
}

// Rather than for its result's memory.
bool waits_for_input(const StageProfile& p) { return 2.5 * p.input_bytes > p.result_bytes; }

double direct_cycles(const Part& part) {
  const StageProfile& p = part.p;
  const StageSchedule& s = part.s;
  const int64_t all_panels = ceil_div(part.vectors(p.channels), s.vectors);
  const double share = part.channel_share(p.groups > 1 ? p.groups : all_panels);
  const double pixels = real(p.pixels()) * part.pixel_share;
  // One call covers an image's rows, or pixels for as long as the weights stay the same.
  const bool per_image = p.windowed || !p.packed || p.input_block > 0 || p.result_block > 0;
  const double calls = std::max(part.strips, per_image ? std::ceil(real(p.images) * part.pixel_share) : 1);
  const double call_pixels = std::max(1.0, pixels / calls);
  const double line = p.windowed ? real(p.width) : call_pixels;
  const double steps = real(p.depth) * p.taps;
  const double loops =
      p.depth > 4 ? p.taps * (3 + (p.input_block > 0 ? 0.6 * real(p.depth) / p.input_block : 0)) : 0;
  const double finish = 0.6 * part.finish_cycles() + loops / (s.pixels * s.vectors);
  double cycles = pixels / line * real(p.groups) * share * line_cycles(part, line, steps, finish);
  if (p.input_across && p.depth > 8) cycles *= 1.12;

  const double unit = p.windowed ? line : s.pixels;
  const double chunks = s.pixel_block > 0 ? std::ceil(call_pixels / unit / s.pixel_block) : 1;
  const double chunk_pixels = call_pixels / chunks;
  const double panels = real(all_panels) * (p.groups > 1 ? 1 : share);
  const double blocks = s.channel_block > 0 ? std::ceil(panels / s.channel_block) : 1;
  const double weights = real(p.groups * p.channels) * steps * 4 * share;
  const double panel_bytes = steps * s.vectors * part.target.lanes * 4 / s.inputs_a_vector();
  const double input = p.input_bytes * part.pixel_share * (p.groups > 1 ? share : 1);
  const double chunk_input = input / calls / chunks;
  const double chunk_result = p.result_bytes * part.pixel_share * share / calls / chunks / blocks;
  const double tiles = chunk_pixels / s.pixels;
  cycles += part.reread(weights * (calls * chunks - 1), weights / blocks + chunk_input + chunk_result);
  cycles += part.reread(weights * calls * chunks * std::max(0.0, tiles - 1),
                        panel_bytes * (s.prefetch > 0 ? 2 : 1.3));
  cycles += part.reread(input * (panels - blocks), chunk_input / real(p.groups) + panel_bytes * 2);
  cycles += part.reread(input * (blocks - 1), input / calls + weights / blocks);
  // A channels-last result is written a panel's width at a time; no prefetcher follows that for long.
  if (p.result_block == 0 && panels > 1)
    cycles += 0.5 * part.reread(chunk_result * calls * chunks * blocks, chunk_result);
  // Each narrow group visits every cache line of the chunk that it shares with others.
  if (p.groups > 1 && p.input_block == 0) {
    const double visits = std::max(1.0, 16 / real(std::max<int64_t>(1, p.depth)));
    cycles +=
        2 * visits * part.reread(input + chunk_result * calls * chunks * blocks, chunk_input + chunk_result);
  }
  cycles += calls * (blocks * kCallCycles + chunks * panels * 25);
  // Fetching the next chunk hides part of the wait, while the cache has room for two.
  const bool fetches =
      fetches_blocks(part.s) && waits_for_input(p) && chunk_input < 0.25 * real(part.target.l2_bytes);
  const double exposed = 0.3 - (fetches ? 0.1 * (chunks - 1) / chunks : 0);
  cycles = overlapped(cycles, part.streaming(p.groups > 1 ? share : 1, share), part.exposed(exposed));
  return with_cold_weights(part, cycles, weights, tiles);
}

double winograd_cycles(const Part& part) {
  const StageProfile& p = part.p;
  const StageSchedule& s = part.s;
  const double down = real(winograd_positions(s.tile_h, p.window[1]));
  const double across = real(winograd_positions(s.tile_w, p.window[2]));
  const double positions = down * across;
  const double strip_rows = real(p.images * p.rows) * part.pixel_share / part.strips;
  const double tile_rows = part.input_in_cache || part.result_in_cache
                               ? part.strips * std::ceil(strip_rows / s.tile_h)
                               : real(p.images * ceil_div(p.rows, s.tile_h)) * part.pixel_share;
  const double tiles = std::ceil(tile_rows * real(ceil_div(p.width, s.tile_w)));
  const double blocks =
      part.strips * (s.pixel_block > 0 ? std::ceil(tiles / part.strips / (s.pixel_block * s.pixels)) : 1);
  const double block = std::max(1.0, tiles / blocks);
  const int64_t panels = ceil_div(part.vectors(p.channels), s.vectors);
  const int64_t channel_blocks = s.channel_block > 0 ? ceil_div(panels, s.channel_block) : 1;
  const double share = part.channel_share(channel_blocks);
  const double own_blocks = share * real(channel_blocks);

  const double out_vectors = real(part.vectors(p.channels)) * share;
  double cycles =
      blocks * positions * (share * line_cycles(part, block, real(p.depth), 0.6) + 25 * share * real(panels));
  cycles += tiles * real(part.vectors(p.depth)) *
            (positions * (p.input_across           ? 9
                          : p.window[2].stride > 1 ? 4.2
                                                   : 3.2) +
             30);
  cycles += tiles * out_vectors * (positions * 2.2 + s.tile_h * s.tile_w * 0.7 * part.finish_cycles() + 30);
  cycles += own_blocks * (tiles * 25 + blocks * 2 * kCallCycles);

  const double weights = positions * real(p.depth) * out_vectors * part.target.lanes * 4;
  const double transformed = positions * block * real(p.depth) * 4;
  const double products = positions * block * out_vectors * part.target.lanes * 4 / own_blocks;
  const double pass = transformed + products + weights / own_blocks;
  cycles += part.reread(weights * (blocks - 1), weights + transformed + products);
  cycles += part.reread(transformed * blocks * (own_blocks + 1), pass);
  cycles += part.reread(products * blocks * own_blocks * 3, pass);
  // The transforms scatter over all positions, which no prefetcher follows once they are out of the cache.
  const double overflow = std::clamp((transformed + products) / real(part.target.l2_bytes) - 0.6, 0.0, 12.0);
  cycles += 0.035 * std::sqrt(overflow) * (1 + overflow / 6) * blocks * (transformed + products * own_blocks);
  const bool fetches = fetches_blocks(part.s) && blocks > 1 && overflow < 0.5;
  cycles = overlapped(cycles, part.streaming(1, share), part.exposed(fetches ? 0.5 : 0.7));
  return with_cold_weights(part, cycles, weights, std::ceil(block / s.pixels));
}

double folded_winograd_cycles(const Part& part) {
  StageProfile p = part.p;
  const double share = part.pixel_share / real(part.channel_splits);
  const double copying = 4 * p.input_bytes / 4 / real(p.depth) * share;
  for (WindowAxis& axis : p.window) {
    p.depth *= axis.stride;
    axis = folded_axis(axis);
  }
  p.input_across = false;
  StageSchedule s = part.s;
  const auto row =
      static_cast<int>(ceil_div(std::max(kFoldedTilesAtATime, ceil_div(p.width, s.tile_w)), s.pixels));
  s.pixel_block = s.pixel_block > 0 ? std::min(s.pixel_block, row) : row;
  return copying + winograd_cycles(
                       {p, s, part.target, share, 1, part.strips, part.input_in_cache, part.result_in_cache});
}

double depthwise_cycles(const Part& part) {
  const StageProfile& p = part.p;
  const int64_t vectors = part.vectors(p.groups * p.channels);
  const double share = part.channel_share(vectors);
  const double tiles = real(ceil_div(p.width, part.s.pixels));
  const double pixels = real(p.width) / tiles;
  const double columns = real(p.window[2].size);
  const double loads =
      (pixels * std::min(columns, real(p.window[2].stride)) + 2 * columns) * (p.input_across ? 6 : 1);
  const bool spills = part.s.pixels + columns + 1 > part.target.registers;
  const double row = std::max({pixels * columns / 2, loads / 1.8, columns * 3}) * (spills ? 1.3 : 1) + 3;
  double cycles = real(p.images * p.rows) * part.pixel_share * tiles * real(vectors) * share *
                  (real(p.depth) * p.taps / columns * row + 8 + pixels * 0.7 * part.finish_cycles());
  const bool planes = p.input_block > 0 || p.input_across;
  if (planes != (part.s.order == 1)) cycles *= 1.25;
  // The hardware follows a tile's pixels only while they lie close together.
  const bool scattered = !planes && !part.input_in_cache && p.groups * p.channels >= 64;
  if (part.s.lookahead != 0) cycles += real(p.pixels() * vectors) * part.pixel_share * share * 0.7;
  const double exposed =
      scattered && part.s.lookahead == 0 && p.input_bytes > real(part.target.l2_bytes) ? 1 : 0.4;
  return overlapped(cycles + part.strips * kCallCycles, part.streaming(share, share), exposed) +
         0.5 * p.weight_bytes / kMemoryRate;
}

double elementwise_cycles(const Part& part) {
  const StageProfile& p = part.p;
  const double run = real(std::max<int64_t>(1, p.run));
  const double vectors =
      p.elements * part.pixel_share / run * real(part.vectors(std::max<int64_t>(1, p.run)));
  const double unrolled = std::max(1, part.s.vectors);
  double each = p.expression_cycles + p.passes * (1 + 1 / unrolled) + (p.passes > 1 ? 3 / unrolled : 0);
  if (p.input_across) each += part.s.order == (p.run > 64 ? 1 : 0) ? 3 : 4;
  // Blocks are walked one at a time.
  if (p.result_block > 0 && part.s.vectors * part.target.lanes > p.result_block) each += 1.5;
  if (part.s.algorithm == Algorithm::kPlain) each = 10.0 * part.target.lanes;
  return overlapped(vectors * each + part.strips * kCallCycles, part.streaming(1, 1), 0.3);
}

double stage_cycles(const Part& part) {
  if (part.p.result_bytes == 0) return 0;
  if (part.s.algorithm == Algorithm::kDirect) return direct_cycles(part);
  if (part.s.algorithm == Algorithm::kWinograd)
    return part.p.folds_phases ? folded_winograd_cycles(part) : winograd_cycles(part);
  return part.s.algorithm == Algorithm::kDepthwise ? depthwise_cycles(part) : elementwise_cycles(part);
}

double chain_cycles(const std::vector<StageProfile>& stages, const Schedule& schedule, const Target& target) {
  const StageProfile& last = stages.back();
  const double own_rows = real(ceil_div(last.images * last.rows, schedule.pixel_splits));
  const double strips = std::max(std::ceil(own_rows / schedule.strip), own_rows / real(last.rows));
  double share = own_rows / real(last.images * last.rows);
  double cycles = 0;
  double footprint = 0;
  double weights = 0;
  double traffic = 0;
  for (size_t i = stages.size(); i-- > 0;) {
    const StageProfile& p = stages[i];
    cycles += stage_cycles({p, schedule.stages[i], target, share, 1, strips, i > 0, i + 1 < stages.size()});
    // Neighbouring tasks both compute the rows that their windows share.
    const double halo = real(std::max<int64_t>(0, p.window[1].size - p.window[1].stride)) /
                        real(p.images * p.rows * p.window[1].stride);
    if (schedule.pixel_splits > last.images) share += halo * (schedule.pixel_splits > 2 ? 1 : 0.5);
    footprint += p.input_bytes * (share / strips + halo);
    weights += p.packed ? p.weight_bytes : p.weight_bytes / real(p.images);
    if (i > 0) traffic += 2 * p.input_bytes * share;
  }

  if (strips > 1 && waits_for_input(stages[0]) && stages[0].input_bytes > real(target.l2_bytes) &&
      std::ranges::any_of(schedule.stages, fetches_blocks)) {
    cycles -= 0.1 * stages[0].input_bytes * share / kL3Rate;
  }
  const Part whole{last, schedule.stages.back(), target};
  return cycles + whole.reread(traffic + weights * (strips - 1), footprint + weights);
}

}  // namespace

double estimate_ns(const std::vector<StageProfile>& stages, const Schedule& schedule, const Target& target,
                   int threads) {
  const int64_t tasks = int64_t{schedule.pixel_splits} * schedule.channel_splits;
  double cycles = 0;
  if (stages.size() > 1) {
    cycles = chain_cycles(stages, schedule, target);
  } else {
    const StageProfile& p = stages[0];
    const Algorithm algorithm = schedule.stages[0].algorithm;
    const bool by_rows =
        algorithm == Algorithm::kDepthwise || (algorithm == Algorithm::kDirect && p.windowed);
    const int64_t units = std::max<int64_t>(1, by_rows                       ? p.images * p.rows
                                               : algorithm < Algorithm::kMap ? p.pixels()
                                                                             : std::llround(p.elements / 16));
    const double share = real(ceil_div(units, schedule.pixel_splits)) / real(units);
    cycles = stage_cycles({p, schedule.stages[0], target, share, schedule.channel_splits});
    // Threads that split the channels read input that other cores wrote.
    if (threads > 1 && schedule.pixel_splits < threads) cycles += 0.25 * p.input_bytes * share / kL3Rate;
  }
  return 1 + real(ceil_div(tasks, threads)) * cycles / kCyclesPerNs + (tasks > 1 ? kMeetingNs : 0);
}

double estimate_ns(const Workload& workload, const Schedule& schedule, const Target& target, int threads) {
  return estimate_ns(profile_stages(workload), schedule, target, threads);
}

}  // namespace graph_tune
