// The dot products of integers. Each lane sums one product of int32, two of int16 or four of bytes. The sums
// are exact, or wrap around.
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <cstring>

#include "algorithms/contraction/bytes.h"
#include "algorithms/contraction/contraction.h"
#include "algorithms/contraction/dot_tile.h"
#include "codegen/vectors.h"
#include "codegen/x86.h"

namespace graph_tune::dots {
namespace {

using namespace emit;
namespace ids = llvm::Intrinsic;

constexpr ByWidth kMultiplyWords = {ids::x86_sse2_pmadd_wd, ids::x86_avx2_pmadd_wd,
                                    ids::x86_avx512_pmaddw_d_512};
constexpr ByWidth kMultiplyBytes = {ids::x86_ssse3_pmadd_ub_sw_128, ids::x86_avx2_pmadd_ub_sw,
                                    ids::x86_avx512_pmaddubs_w_512};
constexpr ByWidth kDotOfWords = {ids::x86_avx512_vpdpwssd_128, ids::x86_avx512_vpdpwssd_256,
                                 ids::x86_avx512_vpdpwssd_512};
constexpr ByWidth kDotOfBytes = {ids::x86_avx512_vpdpbusd_128, ids::x86_avx512_vpdpbusd_256,
                                 ids::x86_avx512_vpdpbusd_512};

bool computes_integers(const WorkloadStage& stage, const Target& /*target*/) {
  return has_integer_data(stage.op());
}

bool computes_bytes(const WorkloadStage& stage, const Target& target) {
  // Without an instruction for all four, two products are added in an int16. Such weights cannot saturate it.
  constexpr int kSmallWeights = 64;
  if (!has_integer_data(stage.op())) return false;
  const DType data = stage.input_type(0).dtype;
  return (is_real(data) ? limits_of(stage.op())->data <= INT8_MAX : size_of(data) == 1) &&
         stage.input_type(1).dtype == DType::kInt8 &&
         (!target.dot_products.empty() ||
          (target.has("sse4.2") && limits_of(stage.op())->weights <= kSmallWeights));
}

Value add_with_vnni(Builder& k, const ByWidth& instruction, Value sums, Value data, Value weights) {
  return x86_call(
      k, instruction,
      {sums, k.ir().CreateBitCast(data, sums->getType()), k.ir().CreateBitCast(weights, sums->getType())});
}

void add_ints(const DotTile& tile, const Turn& turn) {
  llvm::IRBuilder<>& ir = tile.k.ir();
  tile.multiply(turn, [&](Value sums, Value data, Value weights) {
    return ir.CreateAdd(sums, ir.CreateMul(data, weights));
  });
}

void add_words(const DotTile& tile, const Turn& turn) {
  Builder& k = tile.k;
  llvm::IRBuilder<>& ir = k.ir();
  tile.multiply(turn, [&](Value sums, Value data, Value weights) {
    if (k.target().is_x86()) {
      return k.target().dot_products.empty()
                 ? ir.CreateAdd(sums, x86_call(k, kMultiplyWords, {data, weights}))
                 : add_with_vnni(k, kDotOfWords, sums, data, weights);
    }
    const auto products = [&](int first) {
      return ir.CreateIntrinsic(ids::aarch64_neon_smull, {sums->getType()},
                                {slice(k, data, first, 4), slice(k, weights, first, 4)});
    };
    const Value low = products(0);
    return ir.CreateAdd(sums,
                        ir.CreateIntrinsic(ids::aarch64_neon_addp, {sums->getType()}, {low, products(4)}));
  });
}

void add_bytes(const DotTile& tile, const Turn& turn) {
  Builder& k = tile.k;
  llvm::IRBuilder<>& ir = k.ir();
  const auto add = [&](Value sums, Value data, Value weights) {
    return add_byte_products(k, sums, data, weights);
  };
  const bool flips = tile.spec.input.dtype != tile.spec.dot.data;
  tile.multiply(turn, add, [&](Value data) { return flips ? ir.CreateXor(data, 0x80) : data; });
}

// Where the instruction takes bytes of the other signedness, it gets the data less or plus 128. The header of
// each tap then has an int32 for each output channel, which makes up for that.
void pack_with_corrections(const WeightPacker& packer) {
  const ContractSpec& spec = packer.spec;
  for (const PackedTap& tap : packer.copy_taps()) {
    const auto* rows = reinterpret_cast<const int8_t*>(tap.rows);
    std::vector<int32_t> sums(tap.width);
    for (int64_t row = spec.dot.header_rows, end = spec.packed_rows(); row < end; row += 4) {
      for (int64_t i = 0; i < 4 * tap.width; ++i) sums[i / 4] += rows[row * tap.width + i];
    }
    for (int32_t& sum : sums) sum *= spec.dot.data == DType::kInt8 ? 128 : -128;
    std::memcpy(tap.rows, sums.data(), sums.size() * sizeof(int32_t));
  }
}

void add_corrections(const DotTile& tile) {
  Builder& k = tile.k;
  for (int64_t v = 0; v < std::ssize(tile.sums); ++v) {
    const Address header = tile.part_of(tile.tap.weights, v, 4);
    const Value correction = load(k, {&k.ir(), header.pointer, k.memory_type(DType::kInt32)});
    for (int64_t p = tile.tap.pixels.begin; p < tile.tap.pixels.end; ++p)
      tile.sums[v][p].set(k.ir().CreateAdd(tile.sums[v][p].get(), correction));
  }
}

// A product takes a register, and so does the constant 1 unless it is loaded each time.
int registers_without_vnni(int pixels, int vectors) {
  return operand_registers<1>(pixels, vectors) + (vectors > 1 ? 1 : 0);
}

}  // namespace

DotProduct ints(DType /*data*/, const Target& /*target*/) {
  return {.number = 1,
          .computes = computes_integers,
          .data = DType::kInt32,
          .weights = DType::kInt32,
          .sums = DType::kInt32,
          .widening = DotProduct::Widening::kWhenRead,
          .add_turn = add_ints,
          .registers = operand_registers<1>,
          .instructions = 2,
          .multiplications = 2};
}

DotProduct words(DType /*data*/, const Target& target) {
  const bool fuses = !target.dot_products.empty();
  return {.number = 2,
          .computes = computes_integers,
          .data = DType::kInt16,
          .weights = DType::kInt16,
          .sums = DType::kInt32,
          .depth = 2,
          .add_turn = add_words,
          .registers = fuses ? operand_registers<0> : operand_registers<1>,
          .instructions = !target.is_x86() ? 3.0
                          : fuses          ? 1.0
                                           : 2.0,
          .multiplications = target.is_x86() ? 1.0 : 2.0};
}

DotProduct bytes(DType data, const Target& target) {
  const DType taken = target.is_x86() ? DType::kUint8 : DType::kInt8;
  // Floats are rounded to signed bytes, and flipped as they are stored.
  const bool flips = (is_real(data) ? DType::kInt8 : data) != taken;
  const bool fuses = !target.dot_products.empty();
  return {.number = 4,
          .computes = computes_bytes,
          .data = taken,
          .weights = DType::kInt8,
          .sums = DType::kInt32,
          .depth = 4,
          .header_rows = flips ? 4 : 0,
          .pack = flips ? pack_with_corrections : nullptr,
          .start_tap = flips ? add_corrections : nullptr,
          .add_turn = add_bytes,
          .registers = fuses ? operand_registers<0> : registers_without_vnni,
          .instructions = fuses ? 1.0 : 3.0,
          .multiplications = fuses ? 1.0 : 2.0};
}

}  // namespace graph_tune::dots

namespace graph_tune::emit {

Value pairs_of_byte_products(Builder& k, Value a, Value b) {
  return x86_call(k, dots::kMultiplyBytes, {a, b});
}

Value add_pairs_of_words(Builder& k, Value sums, Value words) {
  return k.ir().CreateAdd(
      sums, x86_call(k, dots::kMultiplyWords, {words, llvm::ConstantInt::get(words->getType(), 1)}));
}

Value add_byte_products(Builder& k, Value sums, Value a, Value b) {
  llvm::IRBuilder<>& ir = k.ir();
  const Target& target = k.target();
  if (!target.dot_products.empty()) {
    return target.is_x86() ? dots::add_with_vnni(k, dots::kDotOfBytes, sums, a, b)
                           : ir.CreateIntrinsic(llvm::Intrinsic::aarch64_neon_sdot,
                                                {sums->getType(), a->getType()}, {sums, a, b});
  }
  if (target.has("sse4.2")) return add_pairs_of_words(k, sums, pairs_of_byte_products(k, a, b));
  for (int byte = 0; byte < 4; ++byte) {
    const auto widened = [&](Value bytes, bool has_sign) {
      const Value highest = ir.CreateShl(ir.CreateBitCast(bytes, sums->getType()), 24 - 8 * byte);
      return has_sign ? ir.CreateAShr(highest, 24) : ir.CreateLShr(highest, 24);
    };
    sums = ir.CreateAdd(sums, ir.CreateMul(widened(a, !target.is_x86()), widened(b, true)));
  }
  return sums;
}

}  // namespace graph_tune::emit
