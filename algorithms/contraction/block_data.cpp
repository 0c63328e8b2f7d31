#include "algorithms/contraction/block_data.h"

#include "codegen/integers.h"
#include "codegen/sliding.h"
#include "codegen/vectors.h"
#include "graph/scaled_rows.h"

namespace graph_tune {
namespace {

using namespace emit;

// Their long chains of instructions alternate.
constexpr int kBlocksAtOnce = 3;

// Magnitudes are compared as integers, where NaN is the largest.
Value round_block(Builder& k, const Values& data, Values& integers, Value& sum) {
  llvm::IRBuilder<>& ir = k.ir();
  constexpr auto kMost = static_cast<float>(kLargestBlockInteger);
  llvm::Type* bits = k.zeros(DType::kInt32)->getType();
  const auto larger = [&](Value a, Value b) { return ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, a, b); };
  const auto add = [&](Value a, Value b) { return ir.CreateAdd(a, b); };
  Value largest = ir.CreateBitCast(k.splat(kLeastRowMagnitude), bits);
  for (const Value vector : data)
    largest = larger(largest, ir.CreateAnd(ir.CreateBitCast(vector, bits), INT32_MAX));
  largest = ir.CreateBitCast(across_lanes(k, largest, larger), data[0]->getType());
  const Value inverse = ir.CreateFDiv(k.splat(kMost), largest);
  for (const Value vector : data) {
    integers.push_back(nearest_integers(k, ir.CreateFMul(vector, inverse)));
    sum = sum == nullptr ? integers.back() : add(sum, integers.back());
  }
  sum = across_lanes(k, sum, add);
  // The difference turns an infinity into NaN.
  return k.fma(largest, k.splat(1 / kMost), ir.CreateFSub(largest, largest));
}

void round_blocks(Builder& k, const RoundBlocksSpec& spec, Address from, Address to, int count) {
  llvm::IRBuilder<>& ir = k.ir();
  const int size = spec.blocks.size;
  std::vector<Values> integers(count);
  Values sums(count);
  const Values scales = k.interleave(count, [&](int block) {
    Values data;
    for (int first = 0; first < size; first += k.lanes())
      data.push_back(
          load(k, from + spec.input.channel.at(block * size + first), spec.input.channel, k.lanes()));
    return round_block(k, data, integers[block], sums[block]);
  });
  for (int block = 0; block < count; ++block, to = to + rounded_block_bytes(spec.blocks)) {
    const Values bytes = saturate(k, integers[block], DType::kInt8);
    for (int64_t v = 0; v < std::ssize(bytes); ++v) store(k, bytes[v], to + v * k.lanes());
    const auto put = [&](BlockWord word, Value value) {
      ir.CreateStore(value, (to + (size + 4 * word)).pointer);
    };
    const Value sum = ir.CreateExtractElement(sums[block], uint64_t{0});
    put(kBlockScale, ir.CreateExtractElement(scales[block], uint64_t{0}));
    put(kBlockSum, ir.CreateSIToFP(sum, ir.getFloatTy()));
    put(kBlockOffset,
        ir.CreateMul(sum, llvm::ConstantInt::getSigned(sum->getType(), -middle_code(spec.blocks))));
  }
}

}  // namespace

void RoundBlocksSpec::emit(Builder& k) const {
  const auto arguments = k.arguments<RoundBlocksArguments>();
  const Address data = k.address(arguments.input, DType::kFloat32);
  const Address rounded = k.address(arguments.rounded, DType::kInt8);
  const int64_t count = depth / blocks.size;
  k.repeat(arguments.rows, [&](Index row) {
    for_each_block(k, {0, ceil_div(count, kBlocksAtOnce)}, count, kBlocksAtOnce, [&](Index turn, int some) {
      const Index first = turn * kBlocksAtOnce;
      round_blocks(k, *this,
                   k.in_register(data + row * input.pixel + first * blocks.size * input.channel.step),
                   k.in_register(rounded + row * row_bytes() + first * rounded_block_bytes(blocks)), some);
    });
  });
}

}  // namespace graph_tune
