// ONNX Runtime's operators of weights that are quantised in blocks.
#include <bit>

#include "frontends/onnx/operators.h"
#include "graph/block_weights.h"
#include "graph/dtype.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune::onnx_import {
namespace {

int bits_of(const OperatorUse& use) {
  const int64_t bits = use.integer("bits", 4);
  if (bits != 4 && bits != 8) refuse("weights of {} bits", bits);
  return static_cast<int>(bits);
}

int64_t block_size_of(const OperatorUse& use, std::optional<int64_t> fallback = {}) {
  const int64_t size = use.integer("block_size", fallback);
  if (size < kLargestBlock / 2 || size > kMaxElements || !std::has_single_bit(static_cast<uint64_t>(size)))
    reject("\"block_size\" is {}, but must be a power of two from 16 on", size);
  return size;
}

void check_elements(const Tensor& tensor, int64_t wanted, std::string_view role) {
  if (tensor.type().elements() != wanted)
    reject("the {} are {}, but must have {} elements", role, to_string(tensor.type()), wanted);
}

// The earlier of two codes in a byte has its low bits.
uint8_t code_at(const uint8_t* row, int64_t number, int bits) {
  return bits == 8 ? row[number] : row[number / 2] >> (number % 2 * 4) & 15;
}

// The scales of a model that was trained in 16 bits mostly fit float16, whatever their type in the file.
bool has_halves(const OperatorUse& use, const Tensor& scales) {
  return fit_float16(scales.values<float>()) &&
         (!use.has(3) || use.constant(3, "zero points").dtype() == DType::kUint8);
}

// `size` is that of the file's blocks, each of which may become several.
Tensor weights_of(const OperatorUse& use, const Tensor& scales, const Blocks& blocks, int64_t size,
                  TensorType type) {
  const int64_t channels = use.integer("N");
  const int64_t count = (use.integer("K") + size - 1) / size;
  const Tensor& codes = use.constant(1, "weights");
  Tensor zeros = use.has(3) ? use.constant(3, "zero points") : Tensor();
  const bool packs_zeros = use.has(3) && zeros.dtype() == DType::kUint8;
  const int64_t zeros_of_a_row = packs_zeros ? (count * blocks.bits + 7) / 8 : count;
  if (codes.dtype() != DType::kUint8) reject("the weights are {}, not uint8", to_string(codes.dtype()));
  if (codes.type().elements() == 0) refuse("weights that are left out");
  check_elements(codes, channels * count * size * blocks.bits / 8, "weights");
  check_elements(scales, channels * count, "scales");
  if (use.has(3)) check_elements(zeros, channels * zeros_of_a_row, "zero points");
  if (use.has(3) && !packs_zeros) zeros = converted(zeros, DType::kFloat32);

  const int64_t own_count = type.shape.back() / block_bytes(blocks);
  Tensor weights = use.builder.allocate(std::move(type));
  parallel_for(channels, usable_cores(), [&](size_t number) {
    const auto channel = static_cast<int64_t>(number);
    const uint8_t* const row = codes.values<uint8_t>().data() + channel * count * size * blocks.bits / 8;
    for (int64_t own = 0; own < own_count; ++own) {
      const int64_t given = own * blocks.size / size;
      Block block{.scale = scales.values<float>()[channel * count + given],
                  .zero_point = static_cast<float>(middle_code(blocks))};
      if (packs_zeros)
        block.zero_point =
            code_at(zeros.values<uint8_t>().data() + channel * zeros_of_a_row, given, blocks.bits);
      if (use.has(3) && !packs_zeros) block.zero_point = zeros.values<float>()[channel * count + given];
      for (int i = 0; i < blocks.size; ++i) block.codes[i] = code_at(row, own * blocks.size + i, blocks.bits);
      set_block(weights, blocks, channel * own_count + own, block);
    }
  });
  return weights;
}

Results matmul_n_bits(OperatorUse& use) {
  constexpr int64_t kInt8Accuracy = 4;
  Builder& b = use.builder;
  if (use.has(4) || use.flag("weight_prepacked")) refuse("g_idx, or weights that are packed for a GPU");
  const int64_t size = block_size_of(use);
  const Tensor scales = converted(use.constant(2, "scales"), DType::kFloat32);
  const Blocks blocks{bits_of(use), static_cast<int>(std::min<int64_t>(size, kLargestBlock)), use.has(3),
                      use.integer("accuracy_level", 0) == kInt8Accuracy, has_halves(use, scales)};
  const int64_t depth = use.integer("K");
  const int64_t channels = use.integer("N");
  if (depth < 1 || channels < 1) reject("K is {} and N is {}", depth, channels);
  check_shape({depth, channels});
  Extents shape = b.shape(use.float_tensor(0, 1));
  b.unite(shape.back(), depth,
          [&] { return fmt::format("the data is {}, but K is {}", shape_text(shape), depth); });
  shape.back() = depth;

  NodeId data = b.with_rank(b.conform(use.tensor(0), shape, [] { return ""; }),
                            std::max<int>(static_cast<int>(shape.size()), 2));
  Extents rows = b.shape(data);
  const int rank = b.rank(data);
  rows.back() = (blocks.size - depth % blocks.size) % blocks.size;
  if (rows.back() != 0) data = b.concat({data, b.expand(b.scalar(0, DType::kFloat32), rows)}, rank - 1);
  const Tensor weights = weights_of(use, scales, blocks, size,
                                    block_weights_type(blocks, b.shape(data).back().fixed(), channels, rank));
  rows.back() = shape.back() = channels;
  const NodeId result = b.reshape(
      b.add(op::MatMul{.blocks = blocks}, {data, b.constant(weights)}, {DType::kFloat32, b.checked(rows)}),
      shape);
  if (!use.has(5)) return {result};
  return {combine(b, Fn::kAdd, result, b.conform(use.float_tensor(5), {channels}, [] {
    return "the bias must have N elements";
  }))};
}

// As floats, of which the last axis has `count`.
NodeId unpacked(Builder& b, NodeId bytes, int per_byte, int64_t count) {
  if (per_byte == 1) return convert(b, bytes, DType::kFloat32);
  Extents shape = b.shape(bytes);
  shape.push_back(1);
  Formula f(b);
  const Scalar byte = cast(f.input(b.reshape(bytes, shape)), DType::kFloat32);
  const Scalar high = apply(Fn::kFloor, byte * 0.0625);
  const NodeId halves = f.map(select(0 < f.input(positions(b, 2)), high, byte - high * 16));
  shape.pop_back();
  shape.back() *= 2;
  return b.slice_axis(b.reshape(halves, shape), b.rank(bytes) - 1, 0, count);
}

// Only the rows that are gathered become floats. An index out of range gives zeros.
Results gather_block_quantized(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId table = use.tensor(0);
  const int rank = b.rank(table);
  if (rank < 2 || checked_axis(use.integer("gather_axis", 0), rank) != 0 ||
      checked_axis(use.integer("quantize_axis", 1), rank) != rank - 1)
    refuse("any axes but the first to gather and the last to quantise");
  const bool has_own_type = use.inputs[0].foreign != ElementType::kUndefined;
  if (size_of(b.dtype(table)) != 1 || (!has_own_type && b.dtype(table) != DType::kUint8))
    refuse("{} data", to_string(b.dtype(table)));
  const int per_byte = has_own_type ? 1 : 8 / bits_of(use);
  const int64_t size = block_size_of(use, 128);
  Shape shape = b.shape(table).fixed();
  const int64_t width = shape.back() * per_byte;
  const int64_t count = shape.back() = (width + size - 1) / size;
  if (b.shape(use.float_tensor(2)).fixed() != shape)
    reject("the scales are {}, but must be {}", shape_text(b.shape(use.tensor(2))), shape_text(shape));
  shape.back() = (count + per_byte - 1) / per_byte;
  if (use.has(3) && b.shape(use.tensor(3)).fixed() != shape)
    reject("the zero points are {}, but must be {}", shape_text(b.shape(use.tensor(3))), shape_text(shape));

  const NodeId given = convert(b, use.tensor(1), DType::kInt64);
  Formula clamp(b);
  const NodeId indices =
      clamp.map(max(clamp.integer(-shape[0]), min(clamp.integer(shape[0] - 1), clamp.input(given))));
  const auto rows = [&](size_t input) { return b.gather(use.tensor(input), indices, 0); };
  const NodeId codes = unpacked(b, rows(0), per_byte, width);
  const NodeId blocks = combine(b, Fn::kDiv, positions(b, width), b.integers({size}, {}));
  const auto by_element = [&](NodeId values) { return b.gather(values, blocks, b.rank(values) - 1); };
  Extents of_a_row = b.shape(given);
  of_a_row.resize(b.rank(codes), 1);
  const NodeId is_inside = b.reshape(combine(b, Fn::kEqual, given, indices), of_a_row);
  Formula f(b);
  const Scalar zero = use.has(3) ? f.input(by_element(unpacked(b, rows(3), per_byte, count)))
                                 : f.constant(has_own_type ? 0 : 1 << (bits_of(use) - 1));
  const Scalar steps = f.input(codes) - zero;
  const Scalar value = steps * f.input(by_element(rows(2)));
  return {f.map(select(f.input(is_inside), value, 0))};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis",
     gather_block_quantized, "4 or 8 bits, gathered along the first axis and quantised along the last",
     Foreign::kNibbles},
    {"com.microsoft.MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked", matmul_n_bits,
     "4 or 8 bits; constant weights; no `g_idx`"},
};

}  // namespace

std::span<const Operator> block_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
