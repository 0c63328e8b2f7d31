// The kernel that turns rows of floats into integers and a scale, as graph/scaled_rows.h defines them.
#pragma once

#include "algorithms/lowering/stage_code.h"

namespace graph_tune::direct {

struct RoundRowsSpec {
  static constexpr std::string_view kKind = "round rows";

  int64_t depth = 0;
  Access input;
  DType integers = DType::kInt8;  // uint8 holds them 128 higher
  int limit = 0;

  // A rounded row has its integers in whole cache lines, and then one line that starts with its scale.
  int64_t scale_offset() const { return round_up(depth * static_cast<int64_t>(size_of(integers)), 64); }
  int64_t row_bytes() const { return scale_offset() + 64; }
  // Some rows are rotated before the first is rounded, so that none waits for its own scale.
  int64_t rows_at_once() const { return std::clamp<int64_t>(4096 / depth, 1, 8); }
  // The floats of a rotated row, and then the inverse of its scale.
  int64_t rotated_size() const { return round_up(depth, 16) + 16; }

  auto fields() { return std::tie(depth, input, integers, limit); }
  void emit(emit::Builder& k) const;
};

struct RoundRowsArguments {
  Pointer input;
  Pointer factors;
  Pointer rotated;  // scratch memory for rows_at_once()
  Pointer rounded;
  Extent rows;

  auto fields() { return std::tie(input, factors, rotated, rounded, rows); }
};

}  // namespace graph_tune::direct
