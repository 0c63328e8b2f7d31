// The code that finds a tile's bands; bands.h has the method. A pixel's level is the largest magnitude among
// its channels, each times its factor, and infinite if one is NaN. A window's level is its largest pixel's.
#include <bit>
#include <cmath>
#include <limits>

#include "algorithms/winograd/bands.h"
#include "algorithms/winograd/tile_code.h"
#include "algorithms/winograd/winograd.h"
#include "codegen/vectors.h"

namespace graph_tune::winograd {

using namespace emit;

namespace {

// A band above this is scaled down by as much, so that its transforms do not overflow.
constexpr float kHuge = 0x1p64F;
constexpr float kNotWritten = -1;

Value number(Builder& k, float value) { return llvm::ConstantFP::get(k.ir().getFloatTy(), value); }

Value sum_of_lanes(Builder& k, Value vector) {
  llvm::CallInst* sum = k.ir().CreateFAddReduce(number(k, -0.0F), vector);
  sum->setHasAllowReassoc(true);
  return sum;
}

// Neither value is NaN.
void raise_to(Builder& k, const Variable& most, Value value) {
  most.set(k.ir().CreateSelect(k.ir().CreateFCmpOGT(value, most.get()), value, most.get()));
}

// A few pixels along one axis of a patch, of which each output's window holds one whole.
struct Probes {
  Probes(const PatchAxis& patch, const Taps& taps, int64_t stride, int tile)
      : patch(patch), taps(taps.whole()), stride(stride), count(ceil_div(tile, windows())) {}

  int64_t windows() const { return (taps.size() - 1) / stride + 1; }  // that share a probe
  Index at(Index number) const {
    return max(patch.begin, min(number * (windows() * stride) + (taps.end - 1), patch.end - 1));
  }
  // Whether some window lies wholly in the padding, and so has none.
  Value miss_a_window() const {
    const Index last = (patch.outputs - 1) * stride + taps.begin;
    return min(patch.begin.constant(taps.end) - patch.begin, patch.end - last) < 1;
  }

  const PatchAxis& patch;
  Range taps;
  int64_t stride;
  int64_t count;
};

// Whether any value of the patch is not zero.
Value has_values(Builder& k, const Tiles& tiles, const Arguments& arguments, const Patch& patch) {
  llvm::IRBuilder<>& ir = k.ir();
  const Value none = k.zeros(DType::kInt32);
  const Variable bits = k.variable(none);
  k.loop(patch.rows.begin, patch.rows.end, [&](Index row) {
    for_each_vector(k, tiles, arguments, [&](Index channel, int lanes) {
      k.loop(patch.columns.begin, patch.columns.end, [&](Index column) {
        const Value own =
            ir.CreateBitCast(patch.load(patch.at(row, column), channel, lanes), none->getType());
        bits.set(ir.CreateOr(bits.get(), ir.CreateSelect(lane_mask(k, lanes), own, none)));
      });
    });
  });
  return ir.CreateIsNotNull(ir.CreateAnd(ir.CreateOrReduce(bits.get()), INT32_MAX));
}

// Where phases are folded into the channels, it works on the pixels of the image as it was before that.
class BandCode {
 public:
  BandCode(Builder& k, const BandSpec& spec, const Arguments& arguments, const TilePlace& tile)
      : k_(k),
        ir_(k.ir()),
        tiles_(spec.tiles),
        arguments_(arguments),
        tile_(tile),
        patch_(k, tiles_, arguments, spec.input, tile),
        height_(columns_of(tiles_.vertical) * tiles_.row_taps.phases),
        width_(columns_of(tiles_.horizontal) * tiles_.column_taps.phases),
        levels_(k.stack_floats(height_ * width_)),
        window_levels_(k.stack_floats(int64_t{tiles_.tile_h} * tiles_.tile_w)) {}

  void choose_band(Value is_first) {
    const Value highest = find_levels();
    const Value ceiling =
        ir_.CreateSelect(is_first, real(INFINITY), load_word(k_, tile_.record + kCeilingWord));
    const Value top = find_window_levels(ceiling);
    const Value floor = ir_.CreateFDiv(top, real(tiles_.band_ratio));
    const Value is_huge = ir_.CreateFCmpOGT(top, real(kHuge));
    const Value is_altered = ir_.CreateOr(ir_.CreateFCmpOGT(highest, top), is_huge);

    const Variable has_more = k_.variable(ir_.getFalse());
    const Variable is_plain = k_.variable(ir_.CreateNot(is_altered));
    for_each_output([&](Index, Index, Index output) {
      const Value level = load_word(k_, window_levels_ + output);
      const Value is_zero = ir_.CreateFCmpOEQ(level, real(0));
      const Value is_later = ir_.CreateAnd(ir_.CreateFCmpOLT(level, floor), ir_.CreateNot(is_zero));
      Value factor = ir_.CreateSelect(is_huge, real(kHuge), real(1));
      factor =
          ir_.CreateSelect(ir_.CreateOr(is_later, ir_.CreateFCmpOGT(level, top)), real(kNotWritten), factor);
      factor = ir_.CreateSelect(is_zero, ir_.CreateSelect(is_first, real(0), real(kNotWritten)), factor);
      factor = ir_.CreateSelect(ir_.CreateAnd(is_first, ir_.CreateFCmpOEQ(level, real(INFINITY))), real(NAN),
                                factor);
      store_word(k_, factor, tile_.record + kFactorWords + output);
      has_more.set(ir_.CreateOr(has_more.get(), is_later));
      is_plain.set(ir_.CreateAnd(is_plain.get(), ir_.CreateFCmpOEQ(factor, real(1))));
    });
    store_word(k_, floor, tile_.record + kCeilingWord);
    const Value last = ir_.CreateSelect(is_plain.get(), ir_.getInt32(kOrdinary), ir_.getInt32(kLastBand));
    store_word(k_, ir_.CreateSelect(has_more.get(), ir_.getInt32(kMoreBands), last), tile_.state);
    k_.when(is_altered, [&] { transform(top, ir_.CreateSelect(is_huge, real(1 / kHuge), real(1))); });
  }

 private:
  struct Pixel {
    Index row;  // of the patch
    Index column;
    Index phase;
    Address level;
  };

  Value real(float value) const { return number(k_, value); }
  Value splat(Value value) const { return ir_.CreateVectorSplat(k_.lanes(), value); }

  // Those inside the image.
  void for_each_pixel(llvm::function_ref<void(const Pixel&)> body) const {
    const int64_t down = tiles_.row_taps.phases;
    const int64_t across = tiles_.column_taps.phases;
    k_.loop(patch_.rows.begin * down, patch_.rows.end * down, [&](Index y) {
      k_.loop(patch_.columns.begin * across, patch_.columns.end * across, [&](Index x) {
        body({y / down, x / across, x % across * down + y % down, levels_ + (y * width_ + x)});
      });
    });
  }

  // Runs body(row, column, number) for those inside the result.
  void for_each_output(llvm::function_ref<void(Index, Index, Index)> body) const {
    k_.loop(k_.zero(), patch_.rows.outputs, [&](Index y) {
      k_.loop(k_.zero(), patch_.columns.outputs, [&](Index x) { body(y, x, y * tiles_.tile_w + x); });
    });
  }

  // Which lanes of the vector from `channel` on belong to the pixel.
  Value lanes_of(const Pixel& pixel, Index channel) const {
    const int64_t depth = tiles_.channels / (tiles_.row_taps.phases * tiles_.column_taps.phases);
    const Index first = pixel.phase * depth - channel;
    return ir_.CreateXor(lane_mask(k_, {k_.lanes(), first}), lane_mask(k_, {k_.lanes(), first + depth}));
  }

  // Returns the highest. Magnitudes order as their bits do, with NaN above infinity.
  Value find_levels() const {
    k_.repeat(height_ * width_, [&](Index i) { store_word(k_, real(0), levels_ + i); });
    const Variable highest = k_.variable(real(0));
    const Address factors = k_.address(arguments_.channel_factors, kComputed);
    for_each_pixel([&](const Pixel& pixel) {
      const Value none = k_.zeros(DType::kInt32);
      const Variable most = k_.variable(none);
      const Address from = patch_.at(pixel.row, pixel.column);
      for_each_vector(k_, tiles_, arguments_, [&](Index channel, int lanes) {
        const Value value = ir_.CreateFMul(patch_.load(from, channel, lanes), load(k_, factors + channel));
        const Value bits = ir_.CreateAnd(ir_.CreateBitCast(value, none->getType()), INT32_MAX);
        most.set(ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, most.get(),
                                           ir_.CreateSelect(lanes_of(pixel, channel), bits, none)));
      });
      const Value bits =
          ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, ir_.CreateIntMaxReduce(most.get(), true),
                                    ir_.getInt32(std::bit_cast<uint32_t>(INFINITY)));
      const Value level = ir_.CreateBitCast(bits, ir_.getFloatTy());
      store_word(k_, level, pixel.level);
      raise_to(k_, highest, level);
    });
    return highest.get();
  }

  // Returns the highest below the ceiling.
  Value find_window_levels(Value ceiling) const {
    const Taps& down = tiles_.row_taps;
    const Taps& across = tiles_.column_taps;
    const Variable top = k_.variable(real(0));
    for_each_output([&](Index y, Index x, Index output) {
      const Index row = y * (tiles_.slide.rows.stride * down.phases) + down.first;
      const Index column = x * (tiles_.slide.columns.stride * across.phases) + across.first;
      const Variable most = k_.variable(real(0));
      k_.repeat(down.size, [&](Index i) {
        const Address line = levels_ + ((row + i) * width_ + column);
        for (int64_t j = 0; j < across.size; ++j) raise_to(k_, most, load_word(k_, line + j));
      });
      store_word(k_, most.get(), window_levels_ + output);
      raise_to(k_, top, ir_.CreateSelect(ir_.CreateFCmpOLT(most.get(), ceiling), most.get(), real(0)));
    });
    return top.get();
  }

  // The input transform of the pixels up to the level `top`, times `scale`.
  void transform(Value top, Value scale) const {
    const int64_t rows = columns_of(tiles_.vertical);
    const int64_t columns = columns_of(tiles_.horizontal);
    const int64_t line = rows_of(tiles_.horizontal) * k_.lanes();
    const Address kept = k_.stack_floats(rows * columns * k_.lanes());
    const Address half_done = k_.stack_floats(rows * line);
    clear_padded_planes(k_, tiles_, arguments_, tile_.scratch);
    for_each_vector(k_, tiles_, arguments_, [&](Index channel, int lanes) {
      k_.repeat(rows * columns, [&](Index i) { store(k_, k_.splat(0), kept + i * k_.lanes()); });
      for_each_pixel([&](const Pixel& pixel) {
        k_.when(ir_.CreateFCmpOLE(load_word(k_, pixel.level), top), [&] {
          const Value value = patch_.load(patch_.at(pixel.row, pixel.column), channel, lanes);
          const Address to = kept + (pixel.row * columns + pixel.column) * k_.lanes();
          store(k_,
                ir_.CreateSelect(lanes_of(pixel, channel), ir_.CreateFMul(value, splat(scale)), load(k_, to)),
                to);
        });
      });
      k_.repeat(rows, [&](Index row) {
        transform_to(k_, tiles_.horizontal,
                     load_line(k_, kept + row * (columns * k_.lanes()), k_.lanes(), columns),
                     half_done + row * line, k_.index(k_.lanes()));
      });
      for_each_position(k_, tiles_, arguments_, half_done, tile_.scratch + channel,
                        [&](const Values& values, Address to, Index step) {
                          transform_to(k_, tiles_.vertical, values, to, step);
                        });
    });
  }

  Builder& k_;
  llvm::IRBuilder<>& ir_;
  const Tiles& tiles_;
  const Arguments& arguments_;
  const TilePlace& tile_;
  Patch patch_;
  int64_t height_;  // of the patch, unfolded
  int64_t width_;
  Address levels_;  // of its pixels
  Address window_levels_;
};

}  // namespace

// The patch's mean energy is compared with that of the probes, which no window can have less than.
Value is_suspect(Builder& k, const Tiles& tiles, const Arguments& arguments, const Patch& patch,
                 Value energy) {
  llvm::IRBuilder<>& ir = k.ir();
  const Probes down(patch.rows, tiles.row_taps, tiles.slide.rows.stride, tiles.tile_h);
  const Probes across(patch.columns, tiles.column_taps, tiles.slide.columns.stride, tiles.tile_w);
  const auto pixels = static_cast<float>(columns_of(tiles.vertical) * columns_of(tiles.horizontal));
  const float allowed_ratio = tiles.band_ratio / 4;
  const Value least =
      ir.CreateFMul(sum_of_lanes(k, energy), number(k, 1 / (pixels * allowed_ratio * allowed_ratio)));
  const Address factors = k.address(arguments.channel_factors, kComputed);
  const Variable suspect = k.variable(ir.CreateOr(down.miss_a_window(), across.miss_a_window()));
  // The squares of very small values vanish, and then say nothing.
  k.when(ir.CreateFCmpOLT(least, number(k, std::numeric_limits<float>::min())),
         [&] { suspect.set(ir.CreateOr(suspect.get(), has_values(k, tiles, arguments, patch))); });
  k.when(ir.CreateNot(suspect.get()), [&] {
    k.repeat(down.count, [&](Index row) {
      std::vector<std::pair<Address, Variable>> probes;
      for (int64_t column = 0; column < across.count; ++column)
        probes.emplace_back(patch.at(down.at(row), across.at(k.index(column))), k.variable(k.splat(0)));
      for_each_vector(k, tiles, arguments, [&](Index channel, int lanes) {
        const Value factor = load(k, factors + channel);
        for (const auto& [pixel, sum] : probes) {
          Value value = ir.CreateFMul(patch.load(pixel, channel, lanes), factor);
          if (lanes < k.lanes()) value = ir.CreateSelect(lane_mask(k, lanes), value, k.splat(0));
          sum.set(k.fma(value, value, sum.get()));
        }
      });
      // The difference is NaN where both have overflowed, which counts as suspect.
      for (const auto& [pixel, sum] : probes) {
        const Value lack = ir.CreateFSub(least, sum_of_lanes(k, sum.get()));
        suspect.set(ir.CreateOr(suspect.get(), ir.CreateFCmpUGT(lack, number(k, 0))));
      }
    });
  });
  return suspect.get();
}

void BandSpec::emit(Builder& k) const {
  const auto arguments = k.arguments(Arguments{.images = {Pointer{}}});
  for_each_tile(k, tiles, arguments, k.address(arguments.scratch, kComputed), [&](const TilePlace& tile) {
    const Value state = load_word(k, tile.state);
    k.when(k.ir().CreateICmpSGE(state, k.ir().getInt32(kSuspect)), [&] {
      BandCode(k, *this, arguments, tile).choose_band(k.ir().CreateICmpEQ(state, k.ir().getInt32(kSuspect)));
    });
  });
}

void RepeatSpec::emit(Builder& k) const {
  llvm::IRBuilder<>& ir = k.ir();
  const auto arguments = k.arguments<RepeatArguments>();
  const Address states = k.address(arguments.records, DType::kInt32) + kStateWord;
  k.repeat(arguments.tiles, [&](Index tile) {
    const Address state = states + tile * arguments.record_words;
    k.when(
        ir.CreateICmpEQ(load_word(k, state), ir.getInt32(kMoreBands)),
        [&] { k.set_status(runtime::kRepeat); }, [&] { store_word(k, ir.getInt32(kFinished), state); });
  });
}

}  // namespace graph_tune::winograd
