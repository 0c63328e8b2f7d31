// The numbers of one stage that its time depends on, whichever algorithm computes it.
#pragma once

#include <array>
#include <vector>

#include "plan/ranges.h"
#include "plan/workload.h"

namespace graph_tune {

using Window3 = std::array<WindowAxis, 3>;  // planes, rows, columns

// Missing outer axes get a window of one tap, and extent 1.
Window3 full_window(const Window& window);
template <class T>
std::array<T, 3> spatial_extents(const std::vector<T>& shape) {
  std::array<T, 3> extents = {1, 1, 1};
  std::copy_backward(shape.begin() + 2, shape.end(), extents.end());
  return extents;
}

struct StageFacts {
  Shape input;  // -1 where it varies
  Window3 window;
  bool pixels_vary = false;
  bool width_varies = false;
  bool windowed = false;   // tiles stay within rows
  bool is_signal = false;  // the result has one plane and one row
  int64_t images = 1;
  int64_t rows = 1;
  int64_t width = 1;
  int64_t groups = 1;
  int64_t depth = 1;     // of a group
  int64_t channels = 1;  // of a group
  double taps = 1;
  double elements = 0;  // that a map visits

  double input_bytes = 0;
  double result_bytes = 0;  // with the epilogue's operands
  double weight_bytes = 0;
  double input_element_bytes = 0;
  DType input_type = DType::kFloat32;
  DType weights_type = DType::kFloat32;
  bool may_use_bfloat16 = false;
  bool packed = true;
  double expression_cycles = 0;  // for one vector
  int passes = 1;

  int input_block = 0;
  int result_block = 0;
  int64_t run = 1;  // elements along the result's innermost loop
  // Whether vectors of channels must be transposed or gathered, or a map's operands lie across each other.
  bool input_across = false;
  bool result_across = false;
  bool weights_across = false;

  int64_t pixels() const { return images * rows * width; }
  // Whether threads and cache blocks take whole rows.
  bool goes_by_rows() const { return windowed && !is_signal; }
  // Rather than for its result's memory.
  bool waits_for_input() const { return 2.5 * input_bytes > result_bytes; }
};

std::vector<StageFacts> facts_of(const Workload& workload);

}  // namespace graph_tune
