// The primitives that run as the plain C++ kernels of runtime/builtins.h, on one thread.
#include <algorithm>

#include "algorithms/shared/stage_code.h"
#include "algorithms/shared/task_share.h"
#include "graph/builder.h"
#include "runtime/builtins.h"

namespace graph_tune::plain {

namespace {

bool computes(const WorkloadStage& stage) {
  const auto is_row_major = [](const Layout& layout) {
    return layout.block == 0 && std::ranges::is_sorted(layout.order);
  };
  return is_plain_cpp(stage.op()) && is_row_major(stage.workload.layout) &&
         std::ranges::all_of(stage.workload.operands, is_row_major, &Operand::layout);
}

double cycles(const TaskShare& task) {
  return overlapped(10 * task.facts.elements * task.pixel_share + kCallCycles, task.streaming(1, 1), 0.3);
}

template <class Arguments>
class PlainCode : public StageCode {
 public:
  PlainCode(int kernel, Arguments arguments) : kernel_(kernel), arguments_(std::move(arguments)) {}

  void add_share(Share pixels, Share /*channels*/, Task& task) override {
    if (pixels.part == 0) task.call(kernel_, arguments_);
  }

 private:
  int kernel_;
  Arguments arguments_;
};

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  std::vector<Pointer> inputs;
  for (const Bound& input : stage.inputs)
    inputs.push_back(step.in_memory(input, plain_layout(input.type.rank())).at());
  const Pointer result = stage.result.at();
  const TensorType& type = stage.inputs[0].type;
  const Shape& shape = type.shape;
  const auto dtype = static_cast<int64_t>(type.dtype);
  const auto along = [&](int axis) {
    return runtime::AxisArguments<Extent>{extent_product(shape, 0, axis), shape[axis],
                                          extent_product(shape, axis + 1, type.rank())};
  };
  const auto call = [&]<class Arguments>(const char* symbol, runtime::Kernel builtin, Arguments arguments) {
    return std::make_unique<PlainCode<Arguments>>(step.add_kernel({.symbol = symbol, .builtin = builtin}),
                                                  std::move(arguments));
  };
  if (const auto* top = std::get_if<op::TopK>(&stage.op)) {
    return call(
        "gt_top_k", runtime::gt_top_k,
        runtime::TopKArguments<Pointer, Extent>{.data = inputs[0],
                                                .result = result,
                                                .scratch = step.add_scratch(shape[top->axis], DType::kInt64),
                                                .dtype = dtype,
                                                .axis = along(top->axis),
                                                .count = stage.result.type.shape[top->axis],
                                                .largest = top->largest});
  }
  if (const auto* sum = std::get_if<op::CumSum>(&stage.op)) {
    return call("gt_cum_sum", runtime::gt_cum_sum,
                runtime::CumSumArguments<Pointer, Extent>{.data = inputs[0],
                                                          .result = result,
                                                          .dtype = dtype,
                                                          .axis = along(sum->axis),
                                                          .exclusive = sum->exclusive,
                                                          .reverse = sum->reverse});
  }
  const Shape& indices = stage.inputs[1].type.shape;
  const auto depth = static_cast<int>(indices.back());
  Tensor extents({DType::kInt64, {type.rank()}});
  std::ranges::copy(shape, extents.values<int64_t>().begin());
  return call("gt_scatter", runtime::gt_scatter,
              runtime::ScatterArguments<Pointer, Extent>{
                  .data = inputs[0],
                  .indices = inputs[1],
                  .updates = inputs[2],
                  .result = result,
                  .extents = step.add_table(extents, "extents").at(),
                  .dtype = dtype,
                  .combine = static_cast<int64_t>(std::get<op::Scatter>(stage.op).combine),
                  .elements = type.elements(),
                  .tuples = extent_product(indices, 0, std::ssize(indices) - 1),
                  .width = extent_product(shape, depth, type.rank()),
                  .depth = depth});
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "plain",
      .split = Algorithm::Split::kNone,
      .generates_code = false,
      .computes = computes,
      .seeds = [](const WorkloadStage&, const StageFacts&,
                  const Target&) { return std::vector{StageSchedule(algorithm())}; },
      .pieces = [](const StageFacts&) { return int64_t{1}; },
      .cycles = cycles,
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::plain
