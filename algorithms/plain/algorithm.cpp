// The primitives that run as the plain C++ kernels of runtime/builtins.h, on one thread.
#include <algorithm>

#include "algorithms/lowering/stage_code.h"
#include "algorithms/scheduling/task_share.h"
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

// A list of arguments, and the integers that follow it.
template <class Arguments>
struct Followed {
  Arguments arguments;
  Extents rest;

  auto fields() { return std::tie(arguments, rest); }
};

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  std::vector<Pointer> inputs;
  std::vector<Extents> shapes;
  for (const Bound& input : stage.inputs) {
    const Bound dense = step.in_memory(input, plain_layout(input.type.rank()));
    inputs.push_back(dense.at());
    shapes.push_back(dense.geometry.extents);
  }
  const Pointer result = stage.result.at();
  const auto call = [&]<class Arguments>(const char* symbol, runtime::Kernel builtin, Arguments arguments,
                                         Extents rest = {}) {
    return std::make_unique<PlainCode<Followed<Arguments>>>(
        step.add_kernel({.symbol = symbol, .builtin = builtin}),
        Followed<Arguments>{std::move(arguments), std::move(rest)});
  };
  if (const auto* integers = std::get_if<op::Integers>(&stage.op)) {
    return call("gt_integers", runtime::gt_integers,
                runtime::IntegersArguments<Pointer, Extent>{result, static_cast<int64_t>(result.dtype),
                                                            std::ssize(integers->values)},
                integers->values);
  }
  const Extents& shape = shapes[0];
  if (std::holds_alternative<op::Find>(stage.op))
    return call("gt_find", runtime::gt_find,
                runtime::FindArguments<Pointer, Extent>{inputs[0], result, shape.product()});
  if (std::holds_alternative<op::Suppress>(stage.op)) {
    return call("gt_suppress", runtime::gt_suppress,
                runtime::SuppressArguments<Pointer, Extent>{inputs[0], inputs[1], inputs[2], inputs[3],
                                                            result, step.add_scratch(shape[1], DType::kInt64),
                                                            shape[0], shapes[1][1], shape[1]});
  }

  const int rank = static_cast<int>(shape.size());
  const auto dtype = static_cast<int64_t>(inputs[0].dtype);
  const auto along = [&](int axis) {
    return runtime::AxisArguments<Extent>{shape.product(0, axis), shape[axis], shape.product(axis + 1, rank)};
  };
  if (const auto* top = std::get_if<op::TopK>(&stage.op)) {
    return call(
        "gt_top_k", runtime::gt_top_k,
        runtime::TopKArguments<Pointer, Extent>{.data = inputs[0],
                                                .result = result,
                                                .scratch = step.add_scratch(shape[top->axis], DType::kInt64),
                                                .dtype = dtype,
                                                .axis = along(top->axis),
                                                .count = stage.result.geometry.extents[top->axis],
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
  const Extents& indices = shapes[1];
  const auto depth = static_cast<int>(indices.back().fixed());
  return call("gt_scatter", runtime::gt_scatter,
              runtime::ScatterArguments<Pointer, Extent>{
                  .data = inputs[0],
                  .indices = inputs[1],
                  .updates = inputs[2],
                  .result = result,

                  .dtype = dtype,
                  .combine = static_cast<int64_t>(std::get<op::Scatter>(stage.op).combine),
                  .elements = shape.product(),
                  .tuples = indices.product(0, static_cast<int>(indices.size()) - 1),
                  .width = shape.product(depth, rank),
                  .depth = depth},
              shape);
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
