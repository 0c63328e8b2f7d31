#include "plan/lower/contraction.h"

#include <fmt/format.h>

#include <functional>
#include "graph/builder.h"

namespace graph_tune {
namespace {

// The tiles, or rows, of `units` that meet all panels before the next ones do.
int64_t chunk_of(int64_t units, const StageSchedule& schedule) {
  return schedule.pixel_block > 0 ? ceil_div(units, ceil_div(units, schedule.pixel_block)) : units;
}

}  // namespace

ContractSpec tiled_spec(const StageSchedule& schedule) {
  return {.pixels = schedule.pixels,
          .vectors = schedule.vectors,
          .spread = schedule.inputs_a_vector(),
          .unroll = schedule.unroll,
          .prefetch = schedule.prefetch};
}

int64_t packed_group_size(const ContractSpec& spec, size_t taps, int lanes) {
  return static_cast<int64_t>(taps) * spec.depth * round_up(spec.channels, lanes / spec.spread);
}

Packing pack_weights(const WeightSource& source, const ContractSpec& spec, int lanes) {
  const int spread = spec.spread;
  const int64_t panel = int64_t{spec.vectors} * lanes / spread;
  const auto fill = [source, panel, lanes, spread, depth = spec.depth, channels = spec.channels](
                        std::span<const Tensor> operands, std::byte* packed) {
    auto* to = reinterpret_cast<float*>(packed);
    for (int64_t group = 0; group < source.groups; ++group) {
      for (int64_t first = 0; first < channels; first += panel) {
        const int64_t width = std::min(panel, channels - first);
        const float* from = operands[source.operand].values<float>().data() + group * source.group_step +
                            first * source.channel_step;
        for (const int64_t tap : source.taps) {
          for (int64_t k = 0; k < depth; k += spread, to += round_up(width * spread, lanes)) {
            for (int part = 0; part < spread; ++part) {
              const float* row = from + tap + (k + part) * source.depth_step;
              for (int64_t c = 0; c < width; ++c) to[c * spread + part] = row[c * source.channel_step];
            }
          }
        }
      }
    }
  };
  const size_t bytes = source.groups * packed_group_size(spec, source.taps.size(), lanes) * sizeof(float);
  return {bytes, fill, true,
          fmt::format("{} panels {}x{} spread {} taps {}", source.operand, spec.vectors, lanes, spread,
                      fmt::join(source.taps, ","))};
}

Contraction::Contraction(ContractSpec spec, int64_t groups, std::vector<int64_t> group_steps,
                         StepBuilder& step)
    : spec_(std::move(spec)),
      groups_(groups),
      group_steps_(std::move(group_steps)),
      step_(step),
      kernel_(step.reserve_kernel()) {}

int64_t Contraction::panels() const {
  return ceil_div(spec_.channels, int64_t{spec_.vectors} * step_.lanes());
}

Channels Contraction::channels(Share share) const {
  if (groups_ > 1) return {share.of({0, groups_}), {0, panels()}};
  return {{0, 1}, share.of({0, panels()})};
}

void Contraction::add_line(const std::vector<Pointer>& pointers, int64_t pixels, const Channels& channels,
                           const StageSchedule& schedule, const Regions& ahead, Task& task) {
  // Tiles of two neighbouring widths cover any line exactly, and none is much narrower than the schedule's.
  const int64_t tiles = ceil_div(pixels, spec_.pixels);
  const int wide = static_cast<int>(ceil_div(pixels, tiles));
  const int64_t wide_tiles = pixels - tiles * (wide - 1);
  spec_.widths.push_back(wide);
  if (wide_tiles < tiles) spec_.widths.push_back(wide - 1);
  add_calls(pointers, {tiles, wide_tiles, wide, 0, 0, 0}, tiles, 1, channels, schedule, ahead, task);
}

void Contraction::add_rows(const std::vector<Pointer>& pointers, const std::vector<int64_t>& integers,
                           const Channels& channels, const StageSchedule& schedule, const Regions& ahead,
                           Task& task) {
  add_calls(pointers, integers, integers[kEndRow] - integers[kFirstRow],
            ceil_div(spec_.slide.width, spec_.pixels), channels, schedule, ahead, task);
}

void Contraction::add_calls(std::vector<Pointer> pointers, const std::vector<int64_t>& integers,
                            int64_t units, int64_t tiles_per_unit, const Channels& channels,
                            const StageSchedule& schedule, const Regions& ahead, Task& task) {
  if (channels.groups.empty()) return;
  for (size_t i = 0; i < pointers.size(); ++i) {
    pointers[i] = advanced(pointers[i], channels.groups.begin * group_steps_[i]);
  }
  const int64_t chunk = chunk_of(units, schedule);
  // The tiles of a chunk share the fetching of the next panel, so memory is busy all the time.
  const int64_t turn_bytes = int64_t{spec_.unroll} * spec_.vectors * step_.lanes() * 4;
  const int64_t prefetch_step =
      std::min(int64_t{64} * spec_.prefetch, ceil_div(turn_bytes, chunk * tiles_per_unit));
  for_each_piece(channels.panels, schedule.channel_block, [&](Range panels) {
    Call call{kernel_, pointers, integers};
    call.integers.insert(call.integers.end(),
                         {channels.groups.size(), panels.begin, panels.end, chunk, prefetch_step});
    call.integers.insert(call.integers.end(), group_steps_.begin(), group_steps_.end());
    if ((schedule.lookahead & kLookAtNextBlock) != 0) {
      call.prefetches = pace(ahead, units * tiles_per_unit * channels.groups.size() * panels.size());
      call.prefetches.push_back({pointers[1], -1, 0});  // then it rests on a line that is in use
    }
    task.push_back(std::move(call));
  });
}

// Gives each region its share of the tiles, and makes the kernel prefetch enough lines a turn.
std::vector<Prefetch> Contraction::pace(const Regions& regions, int64_t tiles) {
  constexpr int64_t kMostLines = 3;
  const int64_t bytes = total_bytes(regions);
  const int64_t turns = spec_.plane_taps * spec_.slide.rows.size * spec_.slide.columns.size *
                        std::max<int64_t>(1, spec_.depth / (int64_t{spec_.unroll} * spec_.spread));
  if (bytes == 0 || tiles * turns == 0) return {};
  const int64_t step = std::min(64 * kMostLines, ceil_div(bytes, tiles * turns));
  spec_.stream = std::max(spec_.stream, static_cast<int>(ceil_div(step, 64)));
  std::vector<Prefetch> prefetches;
  for (const Region& region : regions) {
    const int64_t own = std::max<int64_t>(1, (region.bytes + step * turns / 2) / (step * turns));
    prefetches.push_back(
        {region.start, own, std::min(int64_t{64} * spec_.stream, ceil_div(region.bytes, own * turns))});
  }
  return prefetches;
}

void Contraction::finish() {
  std::ranges::sort(spec_.widths, std::greater<>());
  spec_.widths.erase(std::unique(spec_.widths.begin(), spec_.widths.end()), spec_.widths.end());
  if (!spec_.windowed) spec_.pixels = 0;  // the widths say it all, so equal code gets one name
  step_.define_kernel(kernel_, make_kernel({std::move(spec_)}));
}

namespace {

// The innermost axis longer than 1, along which pixels follow each other.
int pixel_axis(const Shape& extents) {
  int axis = static_cast<int>(extents.size()) - 1;
  while (axis > 0 && extents[axis] == 1) --axis;
  return axis;
}

int64_t product_from(const Shape& extents, int axis) {
  return extent_product(extents, axis, static_cast<int>(extents.size()));
}

class PointwiseCode : public StageCode {
 public:
  PointwiseCode(Pointwise pointwise, Contraction contraction, const StageSchedule& schedule)
      : pointwise_(std::move(pointwise)),
        contraction_(std::move(contraction)),
        schedule_(schedule),
        line_(product_from(pointwise_.extents, pointwise_.first_axis_of_line())) {}

  void add_share(Share pixels, Share channels, Task& task) override {
    add(pixels.of({0, product_from(pointwise_.extents, 0)}), channels, nullptr, task);
  }

  void add_strip(const Strip& strip, Task& task) override {
    const int64_t row = product_from(pointwise_.extents, pointwise_.row_axis + 1);
    const int64_t start = strip.image * pointwise_.extents[pointwise_.row_axis];
    add({(start + strip.rows.begin) * row, (start + strip.rows.end) * row}, {}, &strip, task);
  }

  void finish() override { contraction_.finish(); }

 private:
  void add(Range pixels, Share channels, const Strip* strip, Task& task) {
    for_each_line(pixels, line_, [&](int64_t line, Range part) {
      std::vector<Pointer> pointers;
      for (const Pointwise::Operand& operand : pointwise_.operands) {
        const int64_t shift = strip == nullptr       ? 0
                              : pointers.empty()     ? strip->input_shift
                              : pointers.size() == 2 ? strip->result_shift
                                                     : 0;
        int64_t offset = shift * operand.steps[pointwise_.row_axis];
        int64_t rest = line * line_ + part.begin;
        for (size_t axis = operand.steps.size(); axis-- > 0; rest /= pointwise_.extents[axis]) {
          offset += rest % pointwise_.extents[axis] * operand.steps[axis];
        }
        pointers.push_back(advanced(operand.origin, offset));
      }
      const Regions ahead = strip != nullptr ? strip->ahead : after_first_chunk(pointers[0], part.size());
      contraction_.add_line(pointers, part.size(), contraction_.channels(channels), schedule_, ahead, task);
    });
  }

  // Prefetching this evenly stays one chunk ahead, if the input lies pixel by pixel.
  Regions after_first_chunk(Pointer input, int64_t pixels) const {
    const ContractSpec& spec = contraction_.spec();
    const int64_t chunk = chunk_of(ceil_div(pixels, schedule_.pixels), schedule_) * schedule_.pixels;
    if (chunk >= pixels || spec.input.channel != Stride{1}) return {};
    return regions_of(advanced(input, chunk * spec.input.pixel),
                      {{spec.depth, 1}, {pixels, spec.input.pixel}});
  }

  Pointwise pointwise_;
  Contraction contraction_;
  StageSchedule schedule_;
  int64_t line_;
};

}  // namespace

int Pointwise::first_axis_of_line() const {
  const int inner = pixel_axis(extents);
  const auto continues_line = [&](int axis) {
    if (extents[axis] == 1) return true;
    const int64_t pixels = product_from(extents, axis + 1);
    return operands[1].steps[axis] == 0 &&  // a tile has one set of weights
           std::ranges::all_of(operands,
                               [&](const Operand& o) { return o.steps[axis] == o.steps[inner] * pixels; });
  };
  int first = static_cast<int>(extents.size());
  while (first > 0 && continues_line(first - 1)) --first;
  return first;
}

std::unique_ptr<StageCode> lower_pointwise(Pointwise pointwise, ContractSpec spec, int64_t groups,
                                           std::vector<int64_t> group_steps, const StageSchedule& schedule,
                                           StepBuilder& step) {
  const int axis = pixel_axis(pointwise.extents);
  const auto set_steps = [&](Access& access, size_t operand) {
    access.row = 0;
    access.pixel = pointwise.operands[operand].steps[axis];
  };
  set_steps(spec.input, 0);
  set_steps(spec.finish.result, 2);
  for (size_t i = 0; i < spec.finish.extras.size(); ++i) set_steps(spec.finish.extras[i], 3 + i);
  return std::make_unique<PointwiseCode>(
      std::move(pointwise), Contraction(std::move(spec), groups, std::move(group_steps), step), schedule);
}

}  // namespace graph_tune
