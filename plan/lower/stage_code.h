// What the lowerings of the algorithms share: bound operands, the step being built, and their interface.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plan/kernel_spec.h"
#include "plan/lower/regions.h"

namespace graph_tune {

// A tensor, and where it lies.
struct Bound {
  TensorType type;
  Placement placement;
  Pointer buffer;
  bool constant = false;  // not packed yet; `buffer.index` is the operand's number

  // 0 along an axis of extent 1, which so broadcasts.
  Stride stride(int axis) const;
  Pointer at(int64_t elements = 0) const;
};

// `pointer` moved on by that many floats.
Pointer advanced(Pointer pointer, int64_t floats);

class StepBuilder {
 public:
  explicit StepBuilder(Target target) : target_(std::move(target)) {}

  int lanes() const { return target_.lanes; }

  // Calls may name a kernel before its spec is complete.
  int reserve_kernel();
  void define_kernel(int number, Kernel kernel);
  int add_kernel(KernelSpec spec);

  Pointer add_packing(Packing packing);
  // A tensor that the lowering computed itself.
  Bound add_table(const Tensor& table, const std::string& key);
  // The operand itself, or, for a constant, a packed copy in `layout`.
  Bound in_memory(const Bound& operand, const Layout& layout);
  Pointer add_scratch(int64_t bytes);

  // Drops empty tasks, and the kernels that repeat another or that nothing calls.
  StepCode finish(std::vector<Task> tasks) &&;

 private:
  Target target_;
  StepCode code_;
};

// One stage of a workload with its operands bound.
struct BoundStage {
  const Op& op;
  std::vector<Bound> inputs;
  Bound result;
  Layout layout;  // of the result
  StageSchedule schedule;
  // In a chain: the number of leading axes that count images, and the axis that strips cut.
  int image_axes = 0;
  int row_axis = -1;
};

// Some rows of one image of a chain's stage.
struct Strip {
  int64_t image = 0;
  Range rows;
  // Where scratch memory keeps rows. The result's row r lies at r + result_shift, and the first input's at
  // (r + input_shift) & input_mask; only a window of several rows meets a mask.
  int64_t input_shift = 0;
  int64_t input_mask = -1;
  int64_t result_shift = 0;
  Regions ahead;  // what the next strip reads from memory
};

// Writes the calls that compute parts of one stage.
class StageCode {
 public:
  virtual ~StageCode() = default;
  virtual void add_share(Share pixels, Share channels, Task& task) = 0;
  // Only for the stages that plan/chains.h allows in a chain.
  virtual void add_strip(const Strip& strip, Task& task);
  // Defines the kernels, once all calls are known.
  virtual void finish() {}
};

std::unique_ptr<StageCode> lower_direct(const BoundStage& stage, StepBuilder& step);
std::unique_ptr<StageCode> lower_matmul(const BoundStage& stage, StepBuilder& step);
std::unique_ptr<StageCode> lower_winograd(const BoundStage& stage, StepBuilder& step);
std::unique_ptr<StageCode> lower_depthwise(const BoundStage& stage, StepBuilder& step);
std::unique_ptr<StageCode> lower_map(const BoundStage& stage, StepBuilder& step);
std::unique_ptr<StageCode> lower_lookup(const BoundStage& stage, StepBuilder& step);
std::unique_ptr<StageCode> lower_plain(const BoundStage& stage, StepBuilder& step);

// By the stage's algorithm.
std::unique_ptr<StageCode> lower_stage(const BoundStage& stage, StepBuilder& step);

}  // namespace graph_tune
