// What the lowerings of the algorithms share: bound operands, the step being built, and their interface.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "algorithms/lowering/regions.h"
#include "plan/algorithm.h"
#include "plan/geometry.h"
#include "plan/kernel_spec.h"

namespace graph_tune {

// A tensor, and where it lies.
struct Bound {
  TensorType type;  // with typical extents, where they vary
  Geometry geometry;
  Pointer buffer;
  bool constant = false;  // not packed yet; `buffer.index` is the operand's number

  const Stride& stride(int axis) const { return geometry.strides[axis]; }
  Pointer at(const Extent& elements = 0) const { return buffer + (geometry.offset + elements); }
};

class StepBuilder {
 public:
  StepBuilder(Target target, Stores stores) : target_(std::move(target)), stores_(stores) {}

  const Target& target() const { return target_; }
  int lanes() const { return target_.lanes; }
  Stores stores() const { return stores_; }

  // Calls may name a kernel before its spec is complete.
  int reserve_kernel();
  void define_kernel(int number, Kernel kernel);
  int add_kernel(Kernel kernel);

  Pointer add_packing(Packing packing, DType dtype);
  // A tensor that the lowering computed itself.
  Bound add_table(const Tensor& table, const std::string& key);
  // The operand itself, or, for a constant, a packed copy in `layout`.
  Bound in_memory(const Bound& operand, const Layout& layout);
  Pointer add_scratch(const Extent& elements, DType dtype);

  // Drops empty tasks, and the kernels that repeat another or that nothing calls.
  StepCode finish(std::vector<Task> tasks) &&;

 private:
  Target target_;
  Stores stores_;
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
  Extent image;
  Interval rows;
  // Where scratch memory keeps rows. The result's row r lies at r + result_shift, and the first input's at
  // (r + input_shift) & input_mask; only a window of several rows meets a mask.
  Extent input_shift;
  int64_t input_mask = -1;
  Extent result_shift;
  Regions ahead;                    // what the next strip reads from memory
  std::optional<Interval> columns;  // of a 1-D result; all of them if unset
};

// Visits (image, rows) for a share of the rows of all images. Where only their number varies, it is a share
// of each, so that the rows are fixed.
void for_each_share_of_rows(const Extent& images, const Extent& height, Share share, Task& task,
                            const std::function<void(const Extent&, const Interval&)>& visit);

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

}  // namespace graph_tune
