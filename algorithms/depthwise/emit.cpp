// Depthwise convolution and pooling. A register tile holds one vector of channels for some pixels of a row.
// Each input is loaded once for a row of the window, and goes to every pixel whose window covers it. Where
// channels form narrow groups, that happens for each member, spread over the lanes of its group.
#include <map>

#include "algorithms/depthwise/depthwise.h"
#include "codegen/expression.h"
#include "codegen/finish.h"
#include "codegen/integers.h"
#include "codegen/long_sums.h"
#include "codegen/math.h"
#include "codegen/sliding.h"
#include "codegen/vectors.h"

namespace graph_tune::depthwise {
namespace {

using namespace emit;

using Combine = Spec::Combine;

// A row of up to this many taps is spelled out.
constexpr int64_t kSpelledOutTaps = 16;
constexpr int64_t kLongestSum = 1024;

class DepthwiseEmitter {
 public:
  DepthwiseEmitter(Builder& k, const Spec& spec)
      : k_(k),
        spec_(spec),
        columns_(spec.slide.columns),
        arguments_(k.arguments(Arguments{.finish = std::vector<Pointer>(spec.finish.operands.size())})),
        input_(k.address(arguments_.input, spec.input.dtype)),
        weights_(k.address(arguments_.weights, spec.sums)),
        out_(k, spec.finish, arguments_.finish,
             spec.combine != Combine::kMax && spec.sums == DType::kFloat32) {}

  void emit() {
    const auto vectors = [&](llvm::function_ref<void(Index, int)> body) {
      for_each_block(k_, arguments_.vectors, spec_.channels, k_.lanes(), body);
    };
    if (spec_.channels_outermost) {
      vectors([&](Index vector, int lanes) {
        for_each_tile([&](const Place& place) { emit_tile(place, vector, lanes); });
      });
    } else {
      for_each_tile([&](const Place& place) {
        vectors([&](Index vector, int lanes) { emit_tile(place, vector, lanes); });
      });
    }
  }

 private:
  struct Place {
    const RowTile& tile;
    const RowTaps& taps;
    Address corner;
    Finisher out;
  };

  struct Lanes {
    int count = 0;
    int member = 0;
  };

  // Whether a vector lies within one group.
  bool is_wide() const { return spec_.group >= k_.lanes(); }

  // For up to `pixels` pixels. Planar input comes a transposed square at a time.
  Values load_inputs(Address at, Lanes lanes, int64_t pixels) const {
    const Access& by = spec_.input;
    if (is_wide()) return {convert(k_, broadcast(k_, at), by.dtype, spec_.sums)};
    const int count = by.channel.has_gaps() ? static_cast<int>(std::min<int64_t>(k_.lanes(), pixels)) : 1;
    const auto channels = static_cast<int>(ceil_div(lanes.count, spec_.multiplier));
    Values values = load_pixels(k_, at, by.channel, channels, {by.pixel}, count);
    for (Value& value : values) value = convert(k_, value, by.dtype, spec_.sums);
    if (spec_.group == 1 && spec_.multiplier == 1) return values;
    llvm::SmallVector<int, 16> mask;
    for (int lane = 0; lane < k_.lanes(); ++lane)
      mask.push_back((lane - lane % static_cast<int>(spec_.group) + lanes.member) / spec_.multiplier);
    for (Value& value : values) value = k_.ir().CreateShuffleVector(value, mask);
    return values;
  }

  void for_each_tile(llvm::function_ref<void(const Place&)> body) {
    k_.loop(arguments_.slide.rows, [&](Index row) {
      const RowTaps taps = row_taps(k_, spec_.slide, row);
      const Finisher out = out_.at_row(row);
      for_each_row_tile(k_, spec_.slide, arguments_.slide, spec_.pixels, [&](const RowTile& tile) {
        body({tile, taps, input_ + (tile.x * columns_.stride - columns_.pad) * spec_.input.pixel,
              out.at_pixel(tile.x)});
      });
    });
  }

  void emit_tile(const Place& place, Index vector, int lanes) {
    const Index channel = vector * k_.lanes();
    const Finisher out = place.out.at_channel(channel);
    const Index first_read = is_wide() ? channel / spec_.group * spec_.group : channel / spec_.multiplier;
    const Address input = place.corner + offset_of(spec_.input.channel, first_read);
    const int64_t member_size = columns_.size * k_.lanes();
    const int64_t row_size = spec_.group * member_size;
    const int64_t plane_size = spec_.slide.rows.size * row_size;
    const Address weights = weights_ + vector * (spec_.plane_taps * plane_size);

    look_ahead(place, input, out);
    const bool adds_floats = spec_.combine != Combine::kMax && spec_.sums == DType::kFloat32;
    const Value start = adds_floats ? out.bias(lanes) : reduce_identity(k_, reduction());
    std::vector<Variable> sums;
    sums.reserve(place.tile.pixels);
    for (int p = 0; p < place.tile.pixels; ++p) sums.push_back(k_.variable(start));
    const int64_t terms = adds_floats ? spec_.plane_taps * plane_size / k_.lanes() : 0;
    long_sums_.emplace(k_, sums, terms, kLongestSum);
    for_each_tap_row(k_, spec_.slide, arguments_.slide, place.taps, spec_.input.row,
                     [&](Index plane, Index tap, Index offset) {
                       const Address row_weights = weights + (plane * plane_size + tap * row_size);
                       if (is_wide()) {
                         k_.repeat(spec_.group, [&](Index member) {
                           add_row(sums, input + (offset + member * spec_.input.channel.step),
                                   row_weights + member * member_size, place.tile, {lanes});
                         });
                         return;
                       }
                       for (int member = 0; member < spec_.group; ++member)
                         add_row(sums, input + offset, row_weights + member * member_size, place.tile,
                                 {lanes, member});
                     });

    long_sums_->finish();
    Values values;
    for (const Variable& sum : sums) values.push_back(sum.get());
    out.store(values, lanes);
  }

  // Channels-last pixels of many channels are more streams than the hardware follows. This asks for the rows
  // of the next tile that no tile above has read.
  void look_ahead(const Place& place, Address input, const Finisher& out) {
    const int pixels = place.tile.pixels;
    out.look_ahead(pixels, pixels);
    if (!spec_.input.look_ahead) return;
    const WindowAxis& rows = spec_.slide.rows;
    const Address next = input + (pixels * columns_.stride + columns_.size - 1) * spec_.input.pixel;
    for (int64_t tap = std::max<int64_t>(0, rows.size - std::min<int64_t>(rows.stride, 2)); tap < rows.size;
         ++tap) {
      const Index row = ring_row(arguments_.slide, place.taps.first_row + tap * rows.dilation);
      prefetch_pixels(k_, next + row * spec_.input.row, spec_.input.pixel,
                      pixels * std::min<int64_t>(columns_.stride, 2));
    }
  }

  void add_row(const std::vector<Variable>& sums, Address input, Address weights, const RowTile& tile,
               Lanes lanes) {
    const auto add_alike = [&](Index begin, Index end, Range pixels) {
      k_.loop(begin, end, [&](Index tap) {
        add_taps(sums, input + tap * (columns_.dilation * spec_.input.pixel), weights + tap * k_.lanes(),
                 {pixels}, lanes);
      });
    };
    if (tile.taps) return add_alike(tile.taps->first, tile.taps->second, {0, 1});
    if (columns_.size <= kSpelledOutTaps) return add_taps(sums, input, weights, tile.inside, lanes);
    for (int64_t tap = 0, end = 0; tap < columns_.size; tap = end) {
      while (end < columns_.size && tile.inside[end] == tile.inside[tap]) ++end;
      add_alike(k_.index(tap), k_.index(end), tile.inside[tap]);
    }
  }

  void add_taps(const std::vector<Variable>& sums, Address input, Address weights,
                const std::vector<Range>& inside, Lanes lanes) {
    input = k_.in_register(input);
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> uses;  // input column -> (tap, pixel)
    for (int64_t tap = 0; std::cmp_less(tap, inside.size()); ++tap) {
      for (int64_t p = inside[tap].begin; p < inside[tap].end; ++p) {
        uses[p * columns_.stride + tap * columns_.dilation].emplace_back(tap, p);
      }
    }
    Values factors(inside.size());
    Values loaded;
    int64_t first_loaded = 0;
    for (const auto& [column, taps] : uses) {
      if (std::cmp_greater_equal(column - first_loaded, loaded.size())) {
        loaded = load_inputs(input + column * spec_.input.pixel, lanes, uses.rbegin()->first - column + 1);
        first_loaded = column;
      }
      for (const auto& [tap, pixel] : taps) {
        if (spec_.combine == Combine::kWeightedSum && factors[tap] == nullptr)
          factors[tap] = load(k_, weights + tap * k_.lanes());
        sums[pixel].set(combine(sums[pixel].get(), loaded[column - first_loaded], factors[tap]));
      }
    }
    long_sums_->added(std::ssize(inside));
  }

  Term reduction() const { return {spec_.combine == Combine::kMax ? Fn::kLargest : Fn::kSum, spec_.sums}; }

  Value combine(Value sum, Value value, Value factor) {
    if (spec_.sums != DType::kFloat32)
      return factor != nullptr ? k_.ir().CreateAdd(sum, k_.ir().CreateMul(value, factor))
                               : reduce_step(k_, reduction(), sum, value);
    if (spec_.combine == Combine::kWeightedSum) return k_.fma(value, factor, sum);
    return spec_.combine == Combine::kSum ? k_.ir().CreateFAdd(sum, value) : largest(k_, sum, value);
  }

  Builder& k_;
  const Spec& spec_;
  const WindowAxis& columns_;
  Arguments arguments_;
  Address input_;
  Address weights_;
  Finisher out_;
  std::optional<LongSums> long_sums_;  // of the tile that is being emitted
};

}  // namespace

void Spec::emit(Builder& k) const { DepthwiseEmitter(k, *this).emit(); }

}  // namespace graph_tune::depthwise
