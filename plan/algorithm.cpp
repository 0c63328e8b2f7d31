#include "plan/algorithm.h"

namespace graph_tune {

const Operand* WorkloadStage::operand(int input) const {
  const int number = workload.stages[index].inputs[input];
  return number == Stage::kPrevious ? nullptr : &workload.operands[number];
}

const TensorType& WorkloadStage::input_type(int input) const {
  return operand(input) != nullptr ? operand(input)->type : workload.stages[index - 1].type;
}

int WorkloadStage::block(int input) const {
  return operand(input) != nullptr ? operand(input)->layout.block : 0;
}

int WorkloadStage::result_block() const {
  return index + 1 == std::ssize(workload.stages) ? workload.layout.block : 0;
}

bool WorkloadStage::has_blocks() const {
  for (int input = 0; input < std::ssize(workload.stages[index].inputs); ++input) {
    if (block(input) > 0) return true;
  }
  return result_block() > 0;
}

}  // namespace graph_tune
