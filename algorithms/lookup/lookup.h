// Gather and Resample: copies, or weighted sums, of elements whose coordinates are read from tables.
#pragma once

#include <memory>
#include <vector>

#include "algorithms/lowering/nest.h"

namespace graph_tune::lookup {

// Coordinates along one axis of the source, read from memory.
struct Table {
  DType dtype = DType::kInt32;
  Extent source_step;
  Extent checked_extent = -1;  // unless -1: negative entries wrap, and others must be below it
  int taps = 1;
  Extent tap_step;
  bool weighted = false;

  auto fields() { return std::tie(dtype, source_step, checked_extent, taps, tap_step, weighted); }
};

// The nest's operands, and the arguments, are the result, the source, then each table's coordinates and
// weights.
struct Spec {
  static constexpr std::string_view kKind = "lookup";

  Nest nest;
  DType dtype = DType::kFloat32;
  std::vector<Table> tables;

  auto fields() { return std::tie(nest, dtype, tables); }
  void emit(emit::Builder& k) const;
};

using Arguments = std::vector<Pointer>;

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step);

}  // namespace graph_tune::lookup
