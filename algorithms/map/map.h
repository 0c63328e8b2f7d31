// Elementwise expressions, reductions and layout transforms: a nest of loops in the order of memory.
#pragma once

#include <memory>
#include <vector>

#include "algorithms/lowering/nest.h"

namespace graph_tune::map {

// After the result and the inputs, the nest has one more operand for each position that the expression reads,
// whose offset is that position.
struct Spec {
  static constexpr std::string_view kKind = "map";

  Nest nest;
  Expr expr;  // a kPosition term holds the number of its operand
  int inputs = 0;
  std::vector<Extent> repeat_steps;  // by operand

  auto fields() { return std::tie(nest, expr, inputs, repeat_steps); }
  void emit(emit::Builder& k) const;
};

struct Arguments {
  std::vector<Pointer> tensors;   // the result, then the inputs
  Extent repeats;                 // of the nest, each `repeat_steps` further on
  std::vector<Extent> positions;  // where each starts

  auto fields() { return std::tie(tensors, repeats, positions); }
};

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step);

}  // namespace graph_tune::map
