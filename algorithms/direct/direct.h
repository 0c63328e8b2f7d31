// Convolution and matmul as they are defined: inputs are broadcast against vectors of output channels.
#pragma once

#include <memory>
#include <vector>

#include "algorithms/contraction/contraction.h"

namespace graph_tune::direct {

std::unique_ptr<StageCode> lower_convolution(const BoundStage& stage, StepBuilder& step);
std::unique_ptr<StageCode> lower_matmul(const BoundStage& stage, StepBuilder& step);

double cycles(const TaskShare& task);
// Whether floats become integers on their way into the dot product, by rows or by blocks.
inline bool rounds_data(DType data, const DotProduct& dot) { return is_real(data) && !is_real(dot.data); }

// Whether along one axis each pixel of the result is made from one of the input, and never from padding.
inline bool reads_single_pixels(const WindowAxis& window, const Extent& input, const Extent& result) {
  return window.size == 1 && window.pad == 0 && (input - 1 - (result - 1) * window.stride >= 0).always();
}

// A contraction without a window, over pixels that any number of axes enumerate.
struct Pointwise {
  struct Operand {
    Pointer origin;
    std::vector<Extent> steps;  // along each axis
  };

  std::vector<Extent> extents;
  PerTensor<Operand> operands;
  int row_axis = 0;        // the one that a chain's strips cut
  int64_t row_stride = 1;  // the input's rows in one of its steps along that axis

  // The first of the trailing axes that every operand steps through evenly, as one line.
  int first_axis_of_line(bool counts_input = true) const;
  // The pixels of the axes from that one on.
  Extent pixels_from(int axis) const;
  // Where each operand has a pixel of a line that starts at `first_axis`.
  PerTensor<Pointer> pointers_at(int first_axis, const Extent& line, const Extent& pixel,
                                 const Strip& strip) const;
  // The pixels of a strip, as all axes number them.
  Interval pixels_of(const Strip& strip) const;
  // Sets the spec's strides between pixels.
  void set_pixel_steps(ContractSpec& spec) const;
};

std::unique_ptr<StageCode> lower_pointwise(Pointwise pointwise, Contraction contraction);
// For a tiling that is paired. The spec has the strides of the input before it is packed.
std::unique_ptr<StageCode> lower_paired(Pointwise pointwise, const ContractSpec& spec, const Tiling& tiling,
                                        StepBuilder& step);
// Likewise for a MatMul that rounds its data in blocks,
std::unique_ptr<StageCode> lower_rounded_blocks(Pointwise pointwise, const ContractSpec& spec,
                                                const Tiling& tiling, StepBuilder& step);
// and for one that scales its rows to `limit`.
std::unique_ptr<StageCode> lower_scaled_rows(Pointwise pointwise, const ContractSpec& spec,
                                             const Tiling& tiling, const Pointer& factors, int limit,
                                             StepBuilder& step);

}  // namespace graph_tune::direct
