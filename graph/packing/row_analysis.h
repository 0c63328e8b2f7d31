// Which nodes of a transformer can run on the real tokens of a padded batch alone. A key that the mask hides
// has a weight of exactly 0, and every other step works row by row, so no real token depends on a padded one.
// The rows to keep are found at run time, from the masks of attention and from what else reads the rows.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace graph_tune::packing {

// The axes of a tensor that count the items of a batch, and the positions in an item. They are the same axis
// where it has all positions of one item after the other.
struct TokenAxes {
  int item = 0;
  int position = 0;

  bool is_merged() const { return item == position; }
  bool operator==(const TokenAxes&) const = default;
};

// Some of a tensor's rows: those for which `test` holds. Its operands broadcast to that tensor.
struct Rows {
  Expr test;
  std::vector<NodeId> operands;
  TokenAxes axes;
  int rank = 0;

  bool operator==(const Rows&) const = default;
};

struct RowAnalysis {
  Extent items;
  Extent length;
  std::vector<std::optional<TokenAxes>> packed;  // by node; nothing where its result keeps all rows
  std::vector<bool> reads_packed;                // it takes packed rows as they are
  std::vector<Rows> visible;                     // the keys that each mask leaves
  std::vector<Rows> read;                        // what nodes that keep all rows need of packed ones,
  std::vector<Extent> read_positions;            // and the positions that they need of every item
  std::vector<Rows> scores;  // of each attention, where `test` gives floats, and operand 0 is the product
};

// For each node, whether it is a MatMul or depends on one.
std::vector<bool> follows_products(const Graph& graph);

// Nothing if no attention can be packed. The graph has no control flow.
std::optional<RowAnalysis> analyse_rows(const Graph& graph);

}  // namespace graph_tune::packing
