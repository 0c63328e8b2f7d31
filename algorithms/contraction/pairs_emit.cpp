// Packs pixels for paired products. One pass over a pixel applies the channels' factors and finds its
// magnitude; a second scales it and sums the products of its pairs.
#include "algorithms/contraction/pairs.h"
#include "codegen/vectors.h"

namespace graph_tune {

namespace {

using namespace emit;

constexpr int kVectorsOfATurn = 4;
constexpr int kKeptVectors = 10;  // between the passes, in registers
constexpr uint32_t kExponentBits = 0x7f800000;
constexpr uint32_t kTwiceTheBias = 0x7f000000;

template <class Source>
Value permuted(Builder& k, Value vector, const Source& source) {
  llvm::SmallVector<int, 16> mask;
  for (int lane = 0; lane < k.lanes(); ++lane) mask.push_back(source(lane));
  return k.ir().CreateShuffleVector(vector, mask);
}

// Each lane gets the sum of those that lie a multiple of `distance` away.
Value add_lanes(Builder& k, Value vector, int distance) {
  for (int far = k.lanes() / 2; far >= distance; far /= 2)
    vector = k.ir().CreateFAdd(vector, permuted(k, vector, [&](int lane) { return lane ^ far; }));
  return vector;
}

// Folds add(sum, first channel of a turn, further channels) over a pixel's vectors, in independent chains.
Value sum_over_vectors(Builder& k, int64_t depth, llvm::function_ref<Value(Value, Index, int64_t)> add) {
  const int64_t vectors = ceil_div(depth, k.lanes());
  const int64_t turn = int64_t{kVectorsOfATurn} * k.lanes();
  const int64_t turns = vectors > kKeptVectors ? depth / turn : 0;
  std::vector<Variable> sums(std::min<int64_t>(turns > 0 ? kVectorsOfATurn : 2, vectors));
  for (Variable& sum : sums) sum = k.variable(k.splat(-0.0F));
  const auto add_vectors = [&](Index first, Range numbers) {
    for (int64_t v = numbers.begin; v < numbers.end; ++v) {
      const Variable& sum = sums[v % sums.size()];
      sum.set(add(sum.get(), first, v * k.lanes()));
    }
  };
  k.loop(k.zero(), k.index(turns * turn), k.index(turn),
         [&](Index first) { add_vectors(first, {0, kVectorsOfATurn}); });
  add_vectors(k.zero(), {turns * kVectorsOfATurn, vectors});
  for (size_t half = sums.size() / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) sums[i].set(k.ir().CreateFAdd(sums[i].get(), sums[i + half].get()));
  }
  return sums[0].get();
}

void pack_pixel(Builder& k, const PackPixelsSpec& spec, Address input, Address factors, Address packed,
                Address ahead) {
  llvm::IRBuilder<>& ir = k.ir();
  const bool keeps = ceil_div(spec.depth, k.lanes()) <= kKeptVectors;
  Values kept;
  const Value total = sum_over_vectors(k, spec.depth, [&](Value sum, Index first, int64_t further) {
    const int count = static_cast<int>(std::min<int64_t>(k.lanes(), spec.depth - further));
    const Stride& channel = spec.input.channel;
    // A turn starts at a whole block.
    const bool is_aligned = channel.block == 0 || kVectorsOfATurn * k.lanes() % channel.block == 0;
    const Address from = is_aligned ? input + offset_of(channel, first) + channel.at(further)
                                    : input + offset_of(channel, first, further);
    if (spec.input.look_ahead && further % 16 == 0) k.prefetch(from + 2 * spec.input.pixel);
    for (int64_t section = 0; further % 16 == 0 && section < spec.prefetched_sections; ++section)
      k.prefetch(ahead + first + (further + section * spec.section_step));
    Value data = load(k, from, channel, count);
    if (count < k.lanes()) data = ir.CreateSelect(lane_mask(k, count), data, k.splat(0));
    data = ir.CreateFMul(data, load(k, factors + first + further));
    keeps ? kept.push_back(data) : store(k, data, packed + first + further);
    return ir.CreateFAdd(sum, ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, data));
  });

  // A pixel of zeros gets a scale of 0, and so sums of exactly 0.
  constexpr float kMeanToScale = 2;
  const Value mean =
      ir.CreateFMul(add_lanes(k, total, 1), k.splat(kMeanToScale / static_cast<float>(spec.depth)));
  llvm::Type* bits = k.zeros(DType::kInt32)->getType();
  const Value exponent = ir.CreateAnd(ir.CreateBitCast(mean, bits), kExponentBits);
  const Value inverse =
      ir.CreateBitCast(ir.CreateSub(llvm::ConstantInt::get(bits, kTwiceTheBias), exponent), mean->getType());

  const Value products = sum_over_vectors(k, spec.depth, [&](Value sum, Index first, int64_t further) {
    const Address at = packed + first + further;
    const Value data = ir.CreateFMul(keeps ? kept[further / k.lanes()] : load(k, at), inverse);
    store(k, data, at);
    return k.fma(data, permuted(k, data, [](int lane) { return lane | 1; }), sum);
  });
  const Address numbers = packed + round_up(spec.depth, k.lanes());
  store(k, add_lanes(k, products, kPairedStep), numbers + kPixelsCorrection, {1}, 1);
  store(k, ir.CreateBitCast(exponent, mean->getType()), numbers + kPixelsScale, {1}, 1);
}

}  // namespace

void PackPixelsSpec::emit(Builder& k) const {
  const auto arguments = k.arguments<PackPixelsArguments>();
  const Address data = k.address(arguments.input, DType::kFloat32);
  const Address factors = k.address(arguments.factors, DType::kFloat32);
  const Address packed = k.address(arguments.packed, DType::kFloat32);
  k.repeat(arguments.groups, [&](Index group) {
    const Index start = group * arguments.group_step;
    const Address own_factors = k.in_register(factors + group * round_up(depth, k.lanes()));
    k.repeat(arguments.pixels, [&](Index pixel) {
      // A panel has depth * lanes weights in each section. A pixel prefetches `depth` of them, so the first
      // `lanes` pixels cover the panel.
      const Index ahead = k.index(arguments.first_panel) + min(pixel, k.index(k.lanes() - 1)) * depth;
      pack_pixel(k, *this, k.in_register(data + (start + pixel * input.pixel)), own_factors,
                 k.in_register(packed + (start + pixel * packed_step)), factors + ahead);
    });
  });
}

}  // namespace graph_tune
