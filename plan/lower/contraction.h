// Calls and packed weights of the contraction kernel, which convolution, matmul and Winograd share.
#pragma once

#include <vector>

#include "plan/lower/stage_code.h"

namespace graph_tune {

// A spec with the schedule's register tile; the caller fills in the rest.
ContractSpec tiled_spec(const StageSchedule& schedule);

// Where constant weights lie in their row-major tensor.
struct WeightSource {
  int operand = 0;
  int64_t groups = 1;
  int64_t group_step = 0;
  int64_t channel_step = 0;
  int64_t depth_step = 0;
  std::vector<int64_t> taps = {0};  // offsets, in the order that the kernel meets them
};

// Floats that one group of packed weights takes.
int64_t packed_group_size(const ContractSpec& spec, size_t taps, int lanes);
Packing pack_weights(const WeightSource& source, const ContractSpec& spec, int lanes);

// The part of the output channels that one call computes.
struct Channels {
  Range groups;
  Range panels;
};

class Contraction {
 public:
  // `group_steps` has each pointer's stride between groups.
  Contraction(ContractSpec spec, int64_t groups, std::vector<int64_t> group_steps, StepBuilder& step);

  int64_t panels() const;
  const ContractSpec& spec() const { return spec_; }
  // Splits groups where there are several, else panels.
  Channels channels(Share share) const;
  void set_group_step(int pointer, int64_t step) { group_steps_[pointer] = step; }

  // One call for each block of the schedule's `channel_block` panels. Each prefetches `ahead` meanwhile.
  void add_line(const std::vector<Pointer>& pointers, int64_t pixels, const Channels& channels,
                const StageSchedule& schedule, const Regions& ahead, Task& task);
  // `integers` are the SlideArguments and the first plane.
  void add_rows(const std::vector<Pointer>& pointers, const std::vector<int64_t>& integers,
                const Channels& channels, const StageSchedule& schedule, const Regions& ahead, Task& task);

  void finish();

 private:
  void add_calls(std::vector<Pointer> pointers, const std::vector<int64_t>& integers, int64_t units,
                 int64_t tiles_per_unit, const Channels& channels, const StageSchedule& schedule,
                 const Regions& ahead, Task& task);
  std::vector<Prefetch> pace(const Regions& regions, int64_t tiles);

  ContractSpec spec_;
  int64_t groups_;
  std::vector<int64_t> group_steps_;
  StepBuilder& step_;
  int kernel_;
};

// A contraction without a window, over pixels that any number of axes enumerate.
struct Pointwise {
  struct Operand {
    Pointer origin;
    std::vector<int64_t> steps;  // along each axis
  };
  Shape extents;
  std::vector<Operand> operands;  // in the order of the kernel's pointers
  int row_axis = 0;               // the one that a chain's strips cut

  // The first of the trailing axes that every operand steps through evenly, as one line.
  int first_axis_of_line() const;
};

// Sets the spec's pixel strides from the operands.
std::unique_ptr<StageCode> lower_pointwise(Pointwise pointwise, ContractSpec spec, int64_t groups,
                                           std::vector<int64_t> group_steps, const StageSchedule& schedule,
                                           StepBuilder& step);

}  // namespace graph_tune
