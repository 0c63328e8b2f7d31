// Maps that quantise or dequantise a tensor with one scale and zero point, and do nothing else.
#pragma once

#include <optional>

#include "graph/passes/rewriter.h"

namespace graph_tune::passes {

// The numbers (q - zero) * scale, for each q of an integer type.
struct Grid {
  DType dtype = DType::kUint8;
  float scale = 1;
  float zero = 0;
  bool is_float16 = false;  // dequantised numbers are rounded to that

  bool operator==(const Grid&) const = default;
};

// The float32 term that the expression rounds to float16 and widens again, or else its result.
const Term& unrounded_result(const Expr& expr);

// `fn` is kQuantize or kDequantize. Nothing unless the node is such a Map.
std::optional<Grid> grid_of(const Graph& graph, const Node& node, Fn fn);

NodeId add_quantize(Rewriter& graph, NodeId reals, const Grid& grid);
NodeId add_dequantize(Rewriter& graph, NodeId integers, const Grid& grid);

}  // namespace graph_tune::passes
