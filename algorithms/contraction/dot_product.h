// A dot product is the arithmetic of the contraction kernel: its types, its packed weights, its instructions
// and their rate. The kernel's loops, the search and the estimates know no more of it than this value.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>

#include "plan/algorithm.h"

namespace graph_tune {

struct WeightPacker;  // contraction.h
namespace emit {
struct DotTile;  // these two are in dot_tile.h
struct Turn;
}  // namespace emit

// The sums of a tile stay in registers. So does its shorter side, while the longer one streams past it.
template <int kTemporaries>
int operand_registers(int pixels, int vectors) {
  return std::min(pixels, vectors) + 1 + kTemporaries;
}

struct DotProduct {
  // The values of the knobs `dot` and `paired` that select it. Records and configs store them.
  int number = 0;
  int paired = 0;
  // Whether it gives the sums of this convolution or matmul.
  bool (*computes)(const WorkloadStage&, const Target&) = nullptr;

  // The types that it multiplies, and sums in.
  DType data = DType::kFloat32;
  DType weights = DType::kFloat32;
  DType sums = DType::kFloat32;
  int depth = 1;         // input channels that each lane sums at a time
  int granule = 1;       // a turn of the innermost loop, and the padded input channels, are multiples of it
  bool spreads = false;  // whether it takes the knob `spread`
  Blocks blocks;         // of weights that come in blocks, which take a dot product of their own

  // Packing. A row has one element for each output channel of a panel.
  enum class Widening : uint8_t { kWhenPacked, kByKnob, kWhenRead };
  Widening widening = Widening::kByKnob;  // of narrower weights; the knob is `narrow`
  int rows = depth;                       // that hold `depth` input channels
  int header_rows = 0;                    // before the weights of each tap
  bool has_factors = false;  // before all weights lies an element for each input channel, in whole vectors
  void (*pack)(const WeightPacker&) = nullptr;  // null for WeightPacker::copy_taps() alone

  // Instructions. Only `add_turn` is required. With `finish`, sums start at 0, and it must add the bias.
  void (*start_tap)(const emit::DotTile&) = nullptr;
  void (*add_turn)(const emit::DotTile&, const emit::Turn&) = nullptr;
  void (*finish)(const emit::DotTile&, int64_t vector) = nullptr;
  int (*registers)(int pixels, int vectors) = operand_registers<0>;  // beside the sums

  // Rate: the vector instructions that add to one vector of sums, and those of them that multiply.
  double instructions = 1;
  double multiplications = 1;
  double unpacking = 0;  // cycles for each vector of weights, whatever the pixels
  // Where those do not tell: the cycles in which a tile sums `depth` input channels with so many loads.
  double (*cycles)(double pixels, double vectors, double loads) = nullptr;
  double finish_cycles = 0;  // for one vector

  bool sums_floats() const { return sums == DType::kFloat32; }
  // The rest follows from these, the data's type and the target.
  auto fields() { return std::tie(number, paired); }
};

// Makes a dot product for data of one type on one target.
using MakeDotProduct = DotProduct (*)(DType data, const Target&);
// The table, in order of preference.
std::span<const MakeDotProduct> all_dot_products();
// The one that the schedule's knobs select.
std::optional<DotProduct> find_dot_product(const StageSchedule& schedule, DType data, const Target& target);

}  // namespace graph_tune
