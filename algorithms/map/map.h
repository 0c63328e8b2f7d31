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

// A copy of long contiguous runs, such as that of a decoder's past keys into its present ones. The C library
// knows each CPU's fastest way. On x86 that writes whole cache lines without fetching them first, whereas
// ordinary vector stores fetch them.
struct CopySpec {
  static constexpr std::string_view kKind = "copy";
  static constexpr int64_t kShortestRunInBytes = 4096;

  std::vector<NestAxis> outer_axes;
  Extent run;
  DType dtype = DType::kFloat32;
  Stores stores = Stores::kCached;

  auto fields() { return std::tie(outer_axes, run, dtype, stores); }
  void emit(emit::Builder& k) const;
};

struct CopyArguments {
  Pointer result;
  Pointer input;
  // A thread's share of all runs, counted as if they lay back to back. So a thread copies mostly the heads of
  // a KV cache that its attention then reads.
  Interval elements;

  auto fields() { return std::tie(result, input, elements); }
};

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step);

}  // namespace graph_tune::map
