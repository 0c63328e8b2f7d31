// Convolution and matmul as they are defined: inputs are broadcast against vectors of output channels.
#pragma once

#include <memory>
#include <vector>

#include "algorithms/shared/contraction.h"

namespace graph_tune::direct {

std::unique_ptr<StageCode> lower_convolution(const BoundStage& stage, StepBuilder& step);
std::unique_ptr<StageCode> lower_matmul(const BoundStage& stage, StepBuilder& step);

double cycles(const TaskShare& task);

// A contraction without a window, over pixels that any number of axes enumerate.
struct Pointwise {
  struct Operand {
    Pointer origin;
    std::vector<Extent> steps;  // along each axis
  };

  std::vector<Extent> extents;
  PerTensor<Operand> operands;
  int row_axis = 0;  // the one that a chain's strips cut

  // The first of the trailing axes that every operand steps through evenly, as one line.
  int first_axis_of_line() const;
  // Sets the spec's strides between pixels.
  void set_pixel_steps(ContractSpec& spec) const;
};

std::unique_ptr<StageCode> lower_pointwise(Pointwise pointwise, Contraction contraction);

}  // namespace graph_tune::direct
