// The dot product of packed pixels and paired weights, as algorithms/contraction/pairs.h describes them. It
// takes one matrix of constant weights, without a window.
#include "algorithms/contraction/pairs.h"

#include <llvm/IR/InlineAsm.h>

#include "algorithms/contraction/contraction.h"
#include "algorithms/contraction/dot_tile.h"
#include "codegen/vectors.h"

namespace graph_tune::dots {
namespace {

using namespace emit;

void pack(const WeightPacker& packer) {
  std::vector<PairedPanel> panels;
  for (const PackedTap& tap : packer.copy_taps())
    panels.push_back({reinterpret_cast<float*>(tap.rows), tap.width});
  pair_weights(panels, packer.spec.depth.fixed(), packer.lanes, reinterpret_cast<float*>(packer.packed),
               packer.spec.sections_read(packer.spec.vectors));
}

// One of the numbers that end a packed pixel.
Value number_of(const DotTile& tile, int64_t pixel, int number) {
  const int64_t data = round_up(tile.spec.depth.fixed(), tile.k.lanes());
  return broadcast(tile.k, tile.tap.input + (pixel * tile.pixel_step + (data + number)));
}

void start_from_corrections(const DotTile& tile) {
  Values corrections;
  for (int64_t v = 0; v < std::ssize(tile.sums); ++v)
    corrections.push_back(tile.load_weights(tile.tap.weights + kCorrectionsRow * tile.row_step, v));
  for (int64_t p = 0; p < tile.tap.pixels.end; ++p) {
    const Value own = number_of(tile, p, kPixelsCorrection);
    for (size_t v = 0; v < corrections.size(); ++v)
      tile.sums[v][p].set(tile.k.ir().CreateFSub(corrections[v], own));
  }
}

// Where a factor dies, LLVM may give its register to the sum, and then moves and spills the sums to get them
// back. An empty instruction that still reads the factors prevents it.
Value add_in_place(Builder& k, Value sum, Value a, Value b) {
  sum = k.fma(a, b, sum);
  if (!k.target().has(k.lanes() == 16 ? "avx512f" : "avx")) return sum;
  llvm::Type* vector = sum->getType();
  auto* type = llvm::FunctionType::get(vector, {vector, vector, vector}, false);
  llvm::CallInst* call = k.ir().CreateCall(llvm::InlineAsm::get(type, "", "=v,0,v,v", false), {sum, a, b});
  call->setDoesNotAccessMemory();
  return call;
}

void add_pair(const DotTile& tile, Address input, Address weights, Range pixels) {
  Values firsts;
  Values seconds;
  for (int64_t v = 0; v < std::ssize(tile.sums); ++v) {
    firsts.push_back(tile.load_weights(weights, v));
    seconds.push_back(tile.load_weights(weights + tile.row_step, v));
  }
  for (int64_t p = pixels.begin; p < pixels.end; ++p) {
    Value left = tile.load_data(input + p * tile.pixel_step);
    Value right = tile.load_data(input + (p * tile.pixel_step + 1));
    for (size_t v = 0; v < firsts.size(); ++v) {
      left = tile.k.ir().CreateFAdd(left, seconds[v]);
      right = tile.k.ir().CreateFAdd(right, firsts[v]);
      tile.sums[v][p].set(add_in_place(tile.k, tile.sums[v][p].get(), left, right));
    }
  }
}

void add_turn(const DotTile& tile, const Turn& turn) {
  for (int64_t c = 0; c < turn.channels; c += kPairedStep) {
    add_pair(tile, turn.input + c, turn.weights + c * tile.row_step, turn.pixels);
    tile.multiply({turn.input + (c + 2), turn.weights + (c + 2) * tile.row_step, 2, turn.pixels},
                  [&](Value sum, Value data, Value weights) { return tile.k.fma(data, weights, sum); });
  }
}

// Undoes the scales of one vector's sums, and adds the bias.
void unscale(const DotTile& tile, int64_t v) {
  Builder& k = tile.k;
  const Value scales = tile.load_weights(tile.tap.weights + kScalesRow * tile.row_step, v);
  const Value bias = tile.outs[v].bias(tile.lanes[v]);
  for (int64_t p = 0; p < std::ssize(tile.sums[v]); ++p) {
    const Value scale = k.ir().CreateFMul(scales, number_of(tile, p, kPixelsScale));
    tile.sums[v][p].set(k.fma(tile.sums[v][p].get(), scale, bias));
  }
}

}  // namespace

DotProduct pairs(DType /*data*/, const Target& /*target*/) {
  return {.paired = 1,
          .computes = [](const WorkloadStage& stage, const Target&) { return !has_integer_data(stage.op()); },
          .granule = kPairedStep,
          .widening = DotProduct::Widening::kWhenPacked,
          .header_rows = kLeadingRows,
          .has_factors = true,
          .pack = pack,
          .start_tap = start_from_corrections,
          .add_turn = add_turn,
          .finish = unscale,
          // The weights of two input channels, and two factors.
          .registers = [](int /*pixels*/, int vectors) { return 2 * vectors + 2; },
          .cycles = [](double pixels, double vectors,
                       double loads) { return std::max({0.395 * pixels * vectors, loads / 1.85, 3.3}); },
          .finish_cycles = 1.2};
}

}  // namespace graph_tune::dots
