#include "algorithms/contraction/contraction.h"
#include "graph/dtype.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace graph_tune {

namespace {

int64_t factors_of(const ContractSpec& spec, int lanes) {
  return spec.dot.has_factors ? round_up(spec.depth.fixed(), lanes) : 0;
}

template <class T>
void copy_tap(const WeightSource& source, const ContractSpec& spec, const T* from, int64_t channels,
              const PackedTap& tap) {
  const int run = spec.run();
  const int64_t depth = spec.depth.fixed();
  T* to = reinterpret_cast<T*>(tap.rows) + spec.dot.header_rows * tap.width;
  for (int64_t k = 0; k < depth; k += run, to += run * tap.width) {
    for (int part = 0; part < run; ++part) {
      const T* row = from + (k + part) * source.depth_step;
      for (int64_t c = 0; c < channels; ++c) to[c * run + part] = row[c * source.channel_step];
    }
  }
}

}  // namespace

std::byte* WeightPacker::weights_at(int64_t group, int64_t channel) const {
  const int64_t offset = spec.packed_offset(channel, std::ssize(source.taps), lanes);
  return packed +
         (factors_of(spec, lanes) + group * packed_group_size(spec, source.taps.size(), lanes) + offset) *
             size_of(spec.weights);
}

std::vector<PackedTap> WeightPacker::copy_taps() const {
  const Tensor typed = converted(weights, spec.weights);
  std::vector<PackedTap> taps;
  with_type(spec.weights, [&]<class T>(T) {
    for (int64_t group = 0; group < source.groups; ++group) {
      for (int64_t first = 0; first < spec.channels.fixed(); first += row_width()) {
        const T* from = typed.values<T>().data() + group * source.group_step + first * source.channel_step;
        const int64_t channels = std::min(row_width(), spec.channels.fixed() - first);
        std::byte* to = weights_at(group, first);
        for (const int64_t tap : source.taps) {
          taps.push_back({to, round_up(channels, lanes / spec.spread)});
          copy_tap(source, spec, from + tap, channels, taps.back());
          to += spec.packed_rows() * taps.back().width * sizeof(T);
        }
      }
    }
  });
  return taps;
}

ContractSpec tiled_spec(const Tiling& tiling, DType data, DType weights) {
  return {.input = {data},
          .weights = tiling.packed_type(weights),
          .sections = tiling.sections,
          .dot = tiling.dot,
          .vectors = tiling.vectors,
          .spread = tiling.spread,
          .unroll = tiling.unroll,
          .prefetch = tiling.prefetch};
}

int64_t packed_group_size(const ContractSpec& spec, size_t taps, int lanes) {
  if (spec.sections > 0) return spec.sections * spec.section_step(lanes);
  return static_cast<int64_t>(taps) * spec.packed_rows() *
         round_up(spec.channels.fixed(), lanes / spec.spread);
}

Pointer add_packed_weights(const WeightSource& source, const ContractSpec& spec, StepBuilder& step) {
  const int lanes = step.lanes();
  const auto fill = [=](const Tensor& weights, std::byte* packed) {
    const WeightPacker packer{source, spec, lanes, weights, packed};
    if (spec.dot.pack != nullptr) return spec.dot.pack(packer);
    packer.copy_taps();
  };
  const size_t bytes =
      (factors_of(spec, lanes) + source.groups * packed_group_size(spec, source.taps.size(), lanes)) *
      size_of(spec.weights);
  // Paired weights depend on the tile's vectors, between which they hold differences.
  const std::string key = fmt::format(
      "rows of {} lanes {} sections {} spread {} dot {} {} header {} paired vectors {} taps {}",
      spec.row_width(lanes), lanes, spec.sections, spec.spread, spec.dot.number, to_string(spec.weights),
      spec.dot.header_rows, spec.dot.paired * spec.vectors, fmt::join(source.taps, ","));
  return step.add_packing({bytes, source.operand, fill, true, key}, spec.weights);
}

Contraction::Contraction(ContractSpec spec, const Tiling& tiling, int64_t groups,
                         PerTensor<Extent> group_steps, StepBuilder& step)
    : spec_(std::move(spec)),
      tiling_(tiling),
      groups_(groups),
      group_steps_(std::move(group_steps)),
      step_(step),
      kernel_(step.reserve_kernel()) {
  group_steps_.finish.resize(spec_.finish.operands.size());
}

Channels Contraction::channels(Share share) const {
  const Extent panels = ceil_div(spec_.channels, int64_t{spec_.vectors} * step_.lanes());
  if (groups_ > 1) return {share.of(groups_), {0, panels}};
  return {{0, 1}, share.of(panels)};
}

Extent Contraction::start_in_sections(const Channels& channels) const {
  if (spec_.sections == 0) return 0;
  return spec_.packed_offset(channels.panels.begin * spec_.vectors * step_.lanes(), 1, step_.lanes());
}

Extent Contraction::chunk_of(const Extent& units) const {
  return tiling_.pixel_block > 0 ? ceil_div(units, ceil_div(units, tiling_.pixel_block)) : units;
}

void Contraction::add_line(PerTensor<Pointer> pointers, const Extent& pixels, const Channels& channels,
                           const Regions& ahead, Task& task) {
  // Tiles of two neighbouring widths cover any line exactly, and none is much narrower than it need be. Each
  // width takes its own code, so a line that varies has full tiles, and covers only its end in that way, with
  // narrow ones. That end is long enough to keep the multipliers busy. Paired products get every width, since
  // their narrow tiles wait for loads. Only a tuning chooses paired products, so the extra code does not slow
  // the first start of an untuned model.
  const int widest = tiling_.pixels;
  const bool has_every_width = pixels.is_fixed() || tiling_.dot.paired > 0;
  const int most = has_every_width ? widest : std::min(widest, std::max(6, 12 / tiling_.vectors));
  const Extent rest = pixels % widest;
  const Extent full_tiles = most == widest ? 0 : max((pixels - min(rest, 1) * (most / 2 + 1)) / widest, 0);
  const Extent end = pixels - full_tiles * widest;
  const Extent tiles = ceil_div(end, most);
  const Extent wide = ceil_div(end, max(tiles, 1));
  const Extent wide_tiles = end - tiles * (wide - 1);
  for (int width = 1; width <= most; ++width) {
    if (!pixels.is_fixed() || wide == width || (wide == width + 1 && wide_tiles != tiles))
      spec_.widths.push_back(width);
  }
  if (most < widest) spec_.widths.push_back(widest);
  // Schedules that prefetch up to the usual amount share their code: it does no harm to ask for a line twice.
  if (!pixels.is_fixed() && spec_.prefetch > 0) spec_.prefetch = std::max(spec_.prefetch, kUsualPrefetch);
  const LineArguments line{full_tiles + tiles, full_tiles, full_tiles + wide_tiles, wide};
  add_calls({.pointers = std::move(pointers), .line = line}, line.tiles, 1, channels, ahead, task);
}

void Contraction::add_rows(PerTensor<Pointer> pointers, const SlideArguments& slide,
                           const Extent& first_plane, const Channels& channels, const Regions& ahead,
                           Task& task) {
  spec_.widths = {tiling_.pixels};
  const Slide& window = spec_.window->slide;
  add_calls({std::move(pointers), slide, first_plane}, slide.rows.size(),
            ceil_div(window.is_signal ? slide.columns.size() : window.width, tiling_.pixels), channels, ahead,
            task);
}

void Contraction::add_calls(ContractArguments arguments, const Extent& units, const Extent& tiles_per_unit,
                            const Channels& channels, const Regions& ahead, Task& task) {
  if (channels.groups.empty()) return;
  const auto to_first_group = [&](Pointer& pointer, const Extent& step) {
    pointer = pointer + channels.groups.begin * step;
  };
  auto& [input, weights, finish] = arguments.pointers;
  to_first_group(input, group_steps_.input);
  to_first_group(weights, group_steps_.weights);
  for (size_t i = 0; i < finish.size(); ++i) to_first_group(finish[i], group_steps_.finish[i]);
  arguments.groups = channels.groups.size();
  arguments.group_steps = group_steps_;
  arguments.chunk = chunk_of(units);
  // The tiles of a chunk share the fetching of the next panel, so memory is busy all the time.
  const int64_t turn_bytes =
      int64_t{spec_.unroll} * spec_.vectors * step_.lanes() * spec_.dot.rows * weights.element_bytes();
  const Extent share = ceil_div(turn_bytes, arguments.chunk * tiles_per_unit);
  const int64_t sections = spec_.sections_read(spec_.vectors);
  arguments.prefetch_step = min(64 * ceil_div(spec_.prefetch, sections), share / sections);
  task.for_each_piece(channels.panels, tiling_.channel_block, [&](const Interval& panels) {
    arguments.panels = panels;
    if (tiling_.fetches_next_block) {
      arguments.prefetches = pace(ahead, units * tiles_per_unit * channels.groups.size() * panels.size());
      arguments.prefetches.push_back({arguments.pointers.weights, -1, 0});  // then it rests on a line in use
    }
    task.call(kernel_, arguments);
  });
}

// Gives each region its share of the tiles, and makes the kernel prefetch enough lines a turn.
std::vector<Prefetch> Contraction::pace(const Regions& ahead, const Extent& all_tiles) {
  constexpr int64_t kMostLines = 3;
  const int64_t tiles = all_tiles.is_fixed() && spec_.depth.is_fixed() ? all_tiles.fixed() : 0;
  const int64_t turns =
      spec_.taps() * std::max<int64_t>(1, spec_.depth.typical() / (int64_t{spec_.unroll} * spec_.run()));
  const int64_t bytes = total_bytes(ahead);
  if (bytes == 0 || tiles * turns == 0) return {};
  const int64_t step = std::min(64 * kMostLines, ceil_div(bytes, tiles * turns));
  spec_.stream = std::max(spec_.stream, static_cast<int>(ceil_div(step, 64)));
  std::vector<Prefetch> prefetches;
  for (const Region& region : ahead) {
    const int64_t own = std::max<int64_t>(1, (region.bytes + step * turns / 2) / (step * turns));
    prefetches.push_back(
        {region.start, own, std::min(int64_t{64} * spec_.stream, ceil_div(region.bytes, own * turns))});
  }
  return prefetches;
}

void Contraction::finish() {
  std::ranges::sort(spec_.widths, std::greater<>());
  spec_.widths.erase(std::unique(spec_.widths.begin(), spec_.widths.end()), spec_.widths.end());
  step_.define_kernel(kernel_, make_kernel(std::move(spec_)));
}

}  // namespace graph_tune
