// Appends to a KV cache, in plain C++. Where the cache and the result are one buffer, only the new rows move.
#include "algorithms/lowering/stage_code.h"
#include "algorithms/scheduling/task_share.h"
#include "runtime/builtins.h"

namespace graph_tune::kv_cache {

namespace {

bool computes(const WorkloadStage& stage) {
  const Layout plain = plain_layout(4);
  return stage.as<op::Append>() != nullptr && !stage.has_blocks() && stage.workload.layout == plain &&
         stage.operand(0)->layout == plain;
}

class AppendCode : public StageCode {
 public:
  AppendCode(const BoundStage& stage, StepBuilder& step)
      : kernel_(step.add_kernel({.symbol = "gt_append", .builtin = runtime::gt_append})),
        matrices_(stage.result.geometry.extents.product(0, 2)) {
    const Bound past = step.in_memory(stage.inputs[0], plain_layout(4));
    const Bound fresh = step.in_memory(stage.inputs[1], plain_layout(4));
    const Bound starts = step.in_memory(stage.inputs[2], plain_layout(1));
    const Extents& shape = stage.result.geometry.extents;
    arguments_ = {.past = past.at(),
                  .fresh = fresh.at(),
                  .starts = starts.at(),
                  .result = stage.result.at(),
                  .heads = shape[1],
                  .past_rows = past.geometry.extents[2],
                  .fresh_rows = fresh.geometry.extents[2],
                  .rows = shape[2],
                  .width = shape[3],
                  .item_step = fresh.stride(0).step,
                  .head_step = fresh.stride(1).step,
                  .row_step = fresh.stride(2).step,
                  .column_step = fresh.stride(3).step,
                  .starts_step = starts.stride(0).step};
  }

  void add_share(Share pixels, Share /*channels*/, Task& task) override {
    const Interval own = pixels.of(matrices_);
    std::tie(arguments_.first, arguments_.end) = std::tie(own.begin, own.end);
    task.call(kernel_, arguments_);
  }

 private:
  int kernel_;
  Extent matrices_;
  runtime::AppendArguments<Pointer, Extent> arguments_;
};

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "kv_cache",
      .generates_code = false,
      .computes = computes,
      .seeds = [](const WorkloadStage&, const StageFacts&,
                  const Target&) { return std::vector{StageSchedule(algorithm())}; },
      .pieces = [](const StageFacts& facts) { return facts.images; },
      .cycles = [](const TaskShare& task) { return kCallCycles + task.streaming(1, 1); },
      .lower = [](const BoundStage& stage, StepBuilder& step) -> std::unique_ptr<StageCode> {
        return std::make_unique<AppendCode>(stage, step);
      },
  };
  return kAlgorithm;
}

}  // namespace graph_tune::kv_cache
