// The descriptor, the estimate and the lowering.
#include <bit>

#include "algorithms/attention/attention.h"
#include "algorithms/scheduling/knobs.h"
#include "algorithms/scheduling/task_share.h"
#include "codegen/bfloat16.h"

namespace graph_tune::attention {

namespace {

int most_vectors(const Target& target) { return target.registers / 8; }

// In `facts`, the groups are keys, the depth is a query's, and the channels are a value's.
double cycles(const TaskShare& task) {
  constexpr double kSoftmaxCycles = 10;
  constexpr double kGatherCycles = 12;
  const StageFacts& facts = task.facts;
  const int lanes = task.target.lanes;
  const double features = real(facts.depth + facts.channels);
  const double softmax = kSoftmaxCycles + facts.expression_cycles;
  const double tile = (task.schedule[kVectors] == most_vectors(task.target) ? 0.55 : 0.65) *
                      (facts.may_use_bfloat16 && emit::multiplies_bfloat16(task.target) ? 0.6 : 1);
  const double of_a_key =
      facts.rows > Spec::few(lanes)
          ? real(task.vectors(facts.rows)) * (tile * features + softmax)
          : real(facts.rows) *
                (3 + (features * (facts.weights_across ? kGatherCycles : 1) + softmax) / lanes);
  const double of_a_matrix =
      of_a_key * real(facts.groups) +
      real(facts.rows) * features / lanes * (facts.input_across || facts.result_across ? 5 : 4);
  return kCallCycles + task.pixel_share * real(facts.images) * of_a_matrix + 0.3 * task.streaming(1, 1);
}

// A group of heads is cut into as few parts as the registers allow. The last part may be smaller.
int heads_together(const Spec& spec, const Target& target) {
  if (spec.packs_keys() || spec.batch.empty() || !spec.batch.back().is_fixed()) return 1;
  const auto is_shared = [&](Role role) { return spec.tensors[role].batch_steps.back() == 0; };
  const int64_t group = spec.batch.back().fixed();
  if (group <= 1 || !is_shared(kKeys) || !is_shared(kValues)) return 1;
  const int most = target.registers >= 32 ? 4 : 3;
  return static_cast<int>(ceil_div(group, ceil_div(group, most)));
}

// Whether the rows lie back to back.
bool is_contiguous(const Bound& matrices) {
  const int last = matrices.type.rank() - 1;
  return matrices.stride(last).step == 1 && matrices.stride(last - 1).step == matrices.geometry.extents[last];
}

class AttentionCode : public StageCode {
 public:
  AttentionCode(const BoundStage& stage, StepBuilder& step) {
    const auto& attention = std::get<op::Attention>(stage.op);
    Spec spec{attention.scores, attention.empty, attention.packing};
    std::vector<Bound> inputs;
    for (const Bound& input : stage.inputs)
      inputs.push_back(step.in_memory(input, plain_layout(input.type.rank())));
    const Extents& result = stage.result.geometry.extents;
    spec.batch.assign(result.begin(), result.end() - 2);
    spec.queries = result.end()[-2];
    spec.keys = inputs[1].geometry.extents.end()[-2];
    spec.depth = inputs[0].geometry.extents.back().fixed();
    spec.width = result.back().fixed();
    spec.vectors = stage.schedule[kVectors];
    spec.in_bfloat16 = attention.rounds && emit::multiplies_bfloat16(step.target());
    arguments_.pairs = arguments_.ends = arguments_.positions = stage.result.at();
    if (spec.packs_keys()) {
      const Bound& ends = inputs.end()[-2];
      spec.batch[0] = ends.geometry.extents[0];
      std::tie(arguments_.ends, spec.ends_step) = std::pair(ends.at(), ends.stride(0).step);
      std::tie(arguments_.positions, spec.positions_step) =
          std::pair(inputs.back().at(), inputs.back().stride(0).step);
      inputs.erase(inputs.end() - 2, inputs.end());
    }
    if (attention.has_past) {
      if (std::ranges::all_of(std::array{inputs[1], inputs[2], inputs.end()[-2], inputs.back()},
                              is_contiguous))
        spec.past_keys = inputs.back().geometry.extents.end()[-2];
      if (!spec.reads_past()) inputs.erase(inputs.end() - 2, inputs.end());
    }
    inputs.insert(inputs.begin(), stage.result);
    for (const Bound& tensor : inputs) {
      Matrices& matrices = spec.tensors.emplace_back(Matrices{tensor.type.dtype});
      const int rank = tensor.type.rank();
      for (int axis = 0; axis < rank - 2; ++axis) matrices.batch_steps.push_back(tensor.stride(axis).step);
      matrices.row = tensor.stride(rank - 2).step;
      matrices.column = tensor.stride(rank - 1).step;
      arguments_.tensors.push_back(tensor.at());
    }
    spec.heads_together = heads_together(spec, step.target());
    const int64_t block = int64_t{spec.vectors} * step.lanes();
    arguments_.block = step.add_scratch(BlockRows(spec).count * block, DType::kFloat32);
    arguments_.row =
        step.add_scratch(spec.row_of_scores(step.lanes()) * spec.heads_together, DType::kFloat32);
    if (spec.in_bfloat16)
      arguments_.pairs = step.add_scratch(
          kKeysOfABlock * round_up(std::max(spec.depth, spec.width), step.lanes()), DType::kFloat32);
    const auto scratch_for_copy = [&](Role role) {
      Matrices& matrices = spec.tensors[role];
      const Condition are_many = spec.queries >= spec.queries_worth_a_copy(step.lanes());
      matrices.may_be_copied = !spec.in_bfloat16 && !are_many.never() && matrices.column == 1 &&
                               matrices.row != spec.row_length(role);
      if (!matrices.may_be_copied) return stage.result.at();
      return step.add_scratch(are_many.indicator() * spec.keys * spec.row_step_of_copy(role, step.lanes()),
                              DType::kFloat32);
    };
    arguments_.keys = scratch_for_copy(kKeys);
    arguments_.values = scratch_for_copy(kValues);
    arguments_.pieces_of_a_matrix = spec.packs_queries() ? 1 : ceil_div(spec.queries, block);
    pieces_ = Extents(spec.batch.begin(), spec.batch.end()).product() * arguments_.pieces_of_a_matrix;
    kernel_ = step.add_kernel(make_kernel(std::move(spec)));
  }

  void add_share(Share pixels, Share /*channels*/, Task& task) override {
    arguments_.pieces = pixels.of(pieces_);
    task.unless_empty(arguments_.pieces, [&] { task.call(kernel_, arguments_); });
  }

 private:
  Arguments arguments_;
  Extent pieces_;
  int kernel_ = 0;
};

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  return std::make_unique<AttentionCode>(stage, step);
}

}  // namespace

const Algorithm& algorithm() {
  static const Algorithm kAlgorithm{
      .name = "attention",
      .knobs = {&kVectors},
      .computes =
          [](const WorkloadStage& stage) {
            return stage.as<op::Attention>() != nullptr && !stage.has_blocks();
          },
      .why_illegal =
          [](const WorkloadStage&, const StageSchedule& schedule, const Target& target) {
            const auto vectors = static_cast<unsigned>(schedule[kVectors]);
            return std::string(std::has_single_bit(vectors) && schedule[kVectors] <= most_vectors(target)
                                   ? ""
                                   : "its vectors must be a power of two that fits the registers");
          },
      .seeds =
          [](const WorkloadStage&, const StageFacts&, const Target& target) {
            const StageSchedule blank(algorithm());
            return std::vector{blank.with(kVectors, most_vectors(target)),
                               blank.with(kVectors, most_vectors(target) / 2)};
          },
      .pieces = [](const StageFacts& facts) { return facts.images * ceil_div(facts.rows, 64); },
      .cycles = cycles,
      .lower = lower,
  };
  return kAlgorithm;
}

}  // namespace graph_tune::attention
