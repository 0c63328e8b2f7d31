// The dot products of weights in blocks, which stay in their few bits in memory. A run is one block, and a
// lane takes four of its codes at a time. With rounded data a block is summed in int32 and then scaled.
// Otherwise its weights become floats in registers.
#include <cstring>

#include "algorithms/contraction/block_data.h"
#include "algorithms/contraction/bytes.h"
#include "algorithms/contraction/contraction.h"
#include "algorithms/contraction/dot_tile.h"
#include "codegen/integers.h"
#include "codegen/vectors.h"

namespace graph_tune::dots {
namespace {

using namespace emit;

// Each word, scale and zero point of a channel's blocks gets a row, with the channels side by side.
void pack(const WeightPacker& packer) {
  const Blocks& blocks = packer.spec.dot.blocks;
  const int64_t channels = packer.spec.channels.fixed();
  const int64_t bytes = packer.weights.shape().back();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t first = channel / packer.row_width() * packer.row_width();
    const int64_t width = round_up(std::min(packer.row_width(), channels - first), packer.lanes);
    const std::byte* const from = packer.weights.data() + channel * bytes;
    std::byte* const to = packer.weights_at(0, first);
    const auto copy = [&](int64_t at, int64_t size) {
      std::memcpy(to + at * width + size * (channel - first), from + at, size);
    };
    for (int64_t block = 0; block < bytes; block += block_bytes(blocks)) {
      for (int at = 0; at < code_bytes(blocks); at += 4) copy(block + at, 4);
      for (int at = code_bytes(blocks); at < block_bytes(blocks); at += scale_bytes(blocks))
        copy(block + at, scale_bytes(blocks));
    }
  }
}

// Without VNNI, x86 multiplies bytes into int16. This many quads of codes can be summed there before they
// must be widened. It is 0 where sums are int32 at once.
int quads_in_words(const Blocks& blocks, const Target& target) {
  if (!target.dot_products.empty() || !target.has("sse4.2")) return 0;
  return std::min(blocks.size / 4, INT16_MAX / (2 * kLargestBlockInteger * ((1 << blocks.bits) - 1)));
}

// One block of a tile.
class BlockTile {
 public:
  BlockTile(const DotTile& tile, const Turn& turn, int64_t first)
      : tile_(tile),
        pixels_(turn.pixels),
        input_(turn.input + tile.spec.input.channel.at(first)),
        weights_(turn.weights + tile.spec.rows_of(first) * tile.row_step) {}

  void add_rounded() {
    llvm::IRBuilder<>& ir = k_.ir();
    std::vector<Values> sums(vectors_, Values(pixels_.end));
    std::vector<Values> words = sums;
    for (int quad = 0; quad < blocks_.size / 4; ++quad) {
      Values codes;
      for (int64_t v = 0; v < vectors_; ++v) codes.push_back(codes_of(quad, v));
      for (int64_t p = pixels_.begin; p < pixels_.end; ++p) {
        const Value data = broadcast_run(k_, input_ + (p * tile_.pixel_step + 4 * quad), {1}, 4);
        if (quad + 1 == std::max(in_words_, 1)) {
          const Value offset = offset_of(p);
          for (Values& sum : sums) sum[p] = offset;
        }
        for (int64_t v = 0; v < vectors_; ++v) {
          if (in_words_ == 0) {
            sums[v][p] = add(sums[v][p], codes[v], data);
            continue;
          }
          const Value products = pairs_of_byte_products(k_, codes[v], data);
          words[v][p] = quad % in_words_ == 0 ? products : ir.CreateAdd(words[v][p], products);
          if ((quad + 1) % in_words_ == 0) sums[v][p] = add_pairs_of_words(k_, sums[v][p], words[v][p]);
        }
      }
    }
    for (int64_t v = 0; v < vectors_; ++v) {
      const Value scales = floats_of(0, v);
      const Value zeros = blocks_.has_zero_points ? ir.CreateFNeg(floats_of(1, v)) : nullptr;
      for (int64_t p = pixels_.begin; p < pixels_.end; ++p) {
        Value sum = ir.CreateSIToFP(sums[v][p], scales->getType());
        if (zeros != nullptr) sum = k_.fma(zeros, word_of(p, kBlockSum, DType::kFloat32), sum);
        const Value scale = ir.CreateFMul(scales, word_of(p, kBlockScale, DType::kFloat32));
        tile_.sums[v][p].set(k_.fma(sum, scale, tile_.sums[v][p].get()));
      }
    }
  }

  void add_floats() {
    llvm::IRBuilder<>& ir = k_.ir();
    const int of_a_word = 32 / blocks_.bits;
    k_.repeat(blocks_.size / of_a_word, [&](Index word) {
      const Address input = input_ + word * of_a_word * tile_.spec.input.channel.step;
      const Address row = weights_ + word * 4 * tile_.row_step;
      for (int i = 0; i < of_a_word; ++i) {
        Values weights;
        for (int64_t v = 0; v < vectors_; ++v) {
          const Value words = vector_of(row, v, DType::kInt32);
          const Value code = ir.CreateAnd(ir.CreateLShr(words, i % 4 * 8 + (i & 4)), (1 << blocks_.bits) - 1);
          Value steps = ir.CreateFSub(ir.CreateSIToFP(code, k_.splat(0)->getType()),
                                      k_.splat(static_cast<float>(middle_code(blocks_))));
          if (blocks_.has_zero_points) steps = ir.CreateFSub(steps, floats_of(1, v));
          weights.push_back(ir.CreateFMul(steps, floats_of(0, v)));
        }
        for (int64_t p = pixels_.begin; p < pixels_.end; ++p) {
          const Value data = broadcast(k_, input + (tile_.spec.input.channel.at(i) + p * tile_.pixel_step));
          for (int64_t v = 0; v < vectors_; ++v)
            tile_.sums[v][p].set(k_.fma(data, weights[v], tile_.sums[v][p].get()));
        }
      }
    });
  }

 private:
  Address as(Address address, DType dtype) const {
    return {address.ir, address.pointer, k_.memory_type(dtype)};
  }

  Value vector_of(Address row, int64_t vector, DType dtype) const {
    return load_whole(k_, as(tile_.part_of(row, vector, static_cast<int>(size_of(dtype))), dtype),
                      k_.lanes());
  }

  // The scales, or the zero points after them.
  Value floats_of(int which, int64_t vector) const {
    const DType dtype = blocks_.has_halves ? DType::kFloat16 : DType::kFloat32;
    const Address row = weights_ + (code_bytes(blocks_) + which * scale_bytes(blocks_)) * tile_.row_step;
    return convert(k_, vector_of(row, vector, dtype), dtype, DType::kFloat32);
  }

  Value word_of(int64_t pixel, BlockWord word, DType dtype) const {
    return broadcast(k_, as(input_ + (pixel * tile_.pixel_step + (blocks_.size + 4 * word)), dtype));
  }
  Value offset_of(int64_t pixel) const {
    return are_signed_ ? k_.zeros(DType::kInt32) : word_of(pixel, kBlockOffset, DType::kInt32);
  }

  // The field's bits, moved to begin at bit `to` of each byte.
  Value bits_of(const BitField& field, int to, int64_t vector) const {
    llvm::IRBuilder<>& ir = k_.ir();
    const Value words = vector_of(weights_ + 4 * field.word * tile_.row_step, vector, DType::kInt32);
    if (field.count == 8) return words;
    const Value moved =
        field.first < to ? ir.CreateShl(words, to - field.first) : ir.CreateLShr(words, field.first - to);
    return ir.CreateAnd(moved, field.mask() << to);
  }

  Value codes_of(int quad, int64_t vector) const {
    llvm::IRBuilder<>& ir = k_.ir();
    const auto [low, high] = fields_of_group(blocks_, quad);
    Value words = bits_of(low, 0, vector);
    if (high.count > 0) words = ir.CreateOr(words, bits_of(high, low.count, vector));
    const Value bytes = ir.CreateBitCast(words, llvm::FixedVectorType::get(ir.getInt8Ty(), 4 * k_.lanes()));
    return are_signed_ ? ir.CreateXor(bytes, 0x80) : bytes;
  }

  Value add(Value sums, Value codes, Value data) const {
    llvm::IRBuilder<>& ir = k_.ir();
    if (!are_signed_ || !k_.target().is_x86()) return add_byte_products(k_, sums, codes, data);
    // x86 takes one side unsigned, so the data takes the weight's sign.
    const Value is_negative = ir.CreateICmpSLT(codes, llvm::Constant::getNullValue(codes->getType()));
    return add_byte_products(k_, sums, ir.CreateSelect(is_negative, ir.CreateNeg(codes), codes),
                             ir.CreateSelect(is_negative, ir.CreateNeg(data), data));
  }

  const DotTile& tile_;
  Builder& k_ = tile_.k;
  const Blocks& blocks_ = tile_.spec.dot.blocks;
  int64_t vectors_ = std::ssize(tile_.sums);
  int in_words_ = quads_in_words(blocks_, k_.target());
  // Without VNNI, codes of 8 bits are taken less their middle.
  bool has_vnni_ = k_.target().is_x86() && !k_.target().dot_products.empty();
  bool are_signed_ = blocks_.bits == 8 && !has_vnni_;
  Range pixels_;
  Address input_;
  Address weights_;
};

void add_blocks(const DotTile& tile, const Turn& turn) {
  const Blocks& blocks = tile.spec.dot.blocks;
  for (int64_t first = 0; first < turn.channels; first += blocks.size) {
    BlockTile block(tile, turn, first);
    blocks.rounds_data ? block.add_rounded() : block.add_floats();
  }
}

// Each bit of the first variants sets one of the fields. No file has the last two, which only tuning makes.
constexpr Blocks blocks_of(int variant) {
  if (variant >= 32) return tuned_blocks(variant == 32 ? 5 : 6);
  return {(variant & 1) != 0 ? 8 : 4, (variant & 2) != 0 ? kLargestBlock / 2 : kLargestBlock,
          (variant & 4) != 0, (variant & 8) == 0, (variant & 16) != 0};
}

DotProduct dot_of(int variant, const Target& target) {
  constexpr int kFirstNumber = 16;
  const Blocks blocks = blocks_of(variant);
  const double quads = blocks.size / 4.0;
  const bool fuses = !target.dot_products.empty();
  const double widenings = fuses ? 0 : quads / std::max(quads_in_words(blocks, target), 1);
  const double signs = !fuses && blocks.bits == 8 ? quads : 0;
  return {.number = kFirstNumber + variant,
          .computes = [](const WorkloadStage& stage, const Target&) { return has_block_weights(stage.op()); },
          .data = blocks.rounds_data ? DType::kInt8 : DType::kFloat32,
          .weights = DType::kUint8,
          .depth = blocks.size,
          .blocks = blocks,
          .widening = DotProduct::Widening::kWhenPacked,
          .rows = block_bytes(blocks),
          .pack = pack,
          .add_turn = add_blocks,
          // A block's sums take as many registers as the tile's own, which may wait on the stack where
          // registers are few.
          .registers = blocks.rounds_data && target.registers > 16
                           ? [](int pixels, int vectors) { return (pixels + 1) * vectors + 4; }
                           : [](int /*pixels*/, int vectors) { return vectors + 4; },
          .instructions = !blocks.rounds_data ? blocks.size : quads * (fuses ? 1 : 2) + widenings + signs + 3,
          .multiplications = !blocks.rounds_data ? blocks.size : quads + widenings + 2,
          .unpacking = !blocks.rounds_data ? 2.5 * blocks.size
                       : blocks.bits == 8  ? 0
                                           : (blocks.bits == 4 ? 0.75 : 1.25) * quads};
}

template <int kVariant>
DotProduct variant_dot(DType /*data*/, const Target& target) {
  return dot_of(kVariant, target);
}

template <int... kVariants>
constexpr std::array<MakeDotProduct, sizeof...(kVariants)> table_of(
    std::integer_sequence<int, kVariants...> /*variants*/) {
  return {variant_dot<kVariants>...};
}

}  // namespace

std::span<const MakeDotProduct> blocks() {
  static constexpr std::array kTable = table_of(std::make_integer_sequence<int, 34>());
  return kTable;
}

}  // namespace graph_tune::dots
