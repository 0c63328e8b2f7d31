// One pass over a row applies the channels' factors, rotates it in registers and finds its largest magnitude.
// A second rounds it from the first-level cache.
#include "algorithms/direct/round_rows.h"

#include "codegen/integers.h"
#include "codegen/vectors.h"
#include "graph/scaled_rows.h"

namespace graph_tune::direct {
namespace {

using namespace emit;

constexpr int kLeastVectorsOfATurn = 4;
// The rotation keeps the core too busy to run ahead to later loads by itself.
constexpr int64_t kFloatsAhead = 512;

// The vectors are whole blocks. A product with 1 or -1 is exact, so every target gives the same bits.
void rotate(Builder& k, Values& vectors, int64_t block) {
  for (int distance = 1; distance < std::min<int64_t>(block, k.lanes()); distance *= 2) {
    llvm::SmallVector<float, 16> signs;
    for (int lane = 0; lane < k.lanes(); ++lane) signs.push_back((lane & distance) != 0 ? -1 : 1);
    const Value factors = llvm::ConstantDataVector::get(k.ir().getContext(), signs);
    for (Value& vector : vectors) vector = k.fma(vector, factors, partners(k, vector, distance));
  }
  for (int64_t distance = 1; distance * k.lanes() < block; distance *= 2) {
    for (int64_t i = 0; i < std::ssize(vectors); ++i) {
      if ((i & distance) != 0) continue;
      const Value sum = k.ir().CreateFAdd(vectors[i], vectors[i + distance]);
      vectors[i + distance] = k.ir().CreateFSub(vectors[i], vectors[i + distance]);
      vectors[i] = sum;
    }
  }
}

// Runs body(first channel, lanes of each vector) over a row, in turns of whole blocks.
void for_each_turn(Builder& k, int64_t depth,
                   llvm::function_ref<void(Index, const std::vector<LaneCount>&)> body) {
  const auto turn =
      static_cast<int>(std::max<int64_t>(rotation_block(depth), kLeastVectorsOfATurn * k.lanes()));
  const Index whole = k.index(depth / turn * turn);
  k.loop(k.zero(), whole, k.index(turn), [&](Index first) { body(first, in_vectors(k, turn)); });
  if (depth % turn != 0) body(whole, in_vectors(k, static_cast<int>(depth % turn)));
}

// Returns the largest magnitude in every lane. Magnitudes are compared as integers, where NaN is the largest.
Value rotate_row(Builder& k, const RoundRowsSpec& spec, Address input, Address factors, Address rotated) {
  llvm::IRBuilder<>& ir = k.ir();
  llvm::Type* bits = k.zeros(DType::kInt32)->getType();
  const auto larger = [&](Value a, Value b) { return ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, a, b); };
  const Variable largest = k.variable(ir.CreateBitCast(k.splat(kLeastRowMagnitude), bits));
  for_each_turn(k, spec.depth, [&](Index first, const std::vector<LaneCount>& counts) {
    Values vectors;
    for (const LaneCount& count : counts) {
      const int64_t further = std::ssize(vectors) * k.lanes();
      const Address from = input + offset_of(spec.input.channel, first, further);
      if (further % 16 == 0) k.prefetch(from + ceil_div(kFloatsAhead, spec.depth) * spec.input.pixel);
      const Value data = ir.CreateFMul(load(k, from, spec.input.channel, count),
                                       load(k, factors + first + further, {1}, count));
      vectors.push_back(count.most < k.lanes() ? ir.CreateSelect(lane_mask(k, count), data, k.splat(0))
                                               : data);
    }
    rotate(k, vectors, rotation_block(spec.depth));
    Value own = nullptr;
    for (int64_t v = 0; v < std::ssize(vectors); ++v) {
      store(k, vectors[v], rotated + first + v * k.lanes());
      const Value magnitude = ir.CreateAnd(ir.CreateBitCast(vectors[v], bits), INT32_MAX);
      own = v == 0 ? magnitude : larger(own, magnitude);
    }
    largest.set(larger(largest.get(), own));
  });
  return ir.CreateBitCast(across_lanes(k, largest.get(), larger), k.splat(0)->getType());
}

void round_row(Builder& k, const RoundRowsSpec& spec, Address rotated, Value inverse, Address rounded) {
  const bool is_raised = spec.integers == DType::kUint8;
  for_each_turn(k, spec.depth, [&](Index first, const std::vector<LaneCount>& counts) {
    Values whole;
    for (int64_t v = 0; v < std::ssize(counts); ++v)
      whole.push_back(
          nearest_integers(k, k.ir().CreateFMul(load(k, rotated + first + v * k.lanes()), inverse)));
    const Values narrow = saturate(k, whole, is_raised ? DType::kInt8 : spec.integers);
    for (int64_t v = 0; v < std::ssize(narrow); ++v)
      store(k, is_raised ? k.ir().CreateXor(narrow[v], 0x80) : narrow[v], rounded + first + v * k.lanes());
  });
}

}  // namespace

void RoundRowsSpec::emit(Builder& k) const {
  llvm::IRBuilder<>& ir = k.ir();
  const auto arguments = k.arguments<RoundRowsArguments>();
  const Address data = k.address(arguments.input, DType::kFloat32);
  const Address factors = k.address(arguments.factors, DType::kFloat32);
  const Address rotated = k.address(arguments.rotated, DType::kFloat32);
  const Address bytes = k.address(arguments.rounded, DType::kUint8);
  const auto rounded_at = [&](Index row, int64_t offset, DType dtype) {
    return Address{&ir, (bytes + (row * row_bytes() + offset)).pointer, k.memory_type(dtype)};
  };
  const auto most = static_cast<float>(limit);
  const int64_t inverse_offset = round_up(depth, 16);
  const Index rows = k.index(arguments.rows);
  k.loop(k.zero(), rows, k.index(rows_at_once()), [&](Index first) {
    const Index end = min(first + rows_at_once(), rows);
    const auto rotated_at = [&](Index row) {
      return k.in_register(rotated + (row - first) * rotated_size());
    };
    k.loop(first, end, [&](Index row) {
      const Address own = rotated_at(row);
      const Value largest = rotate_row(k, *this, k.in_register(data + row * input.pixel), factors, own);
      store(k, ir.CreateFDiv(k.splat(most), largest), own + inverse_offset);
      // The difference turns an infinity into NaN.
      const Value scale = k.fma(largest, k.splat(1 / most), ir.CreateFSub(largest, largest));
      store(k, scale, rounded_at(row, scale_offset(), DType::kFloat32), {1}, 1);
    });
    k.loop(first, end, [&](Index row) {
      const Address own = rotated_at(row);
      round_row(k, *this, own, load(k, own + inverse_offset), k.in_register(rounded_at(row, 0, integers)));
    });
  });
}

}  // namespace graph_tune::direct
