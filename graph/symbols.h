// What a graph's symbols and control flow mean for those who walk it.
#pragma once

#include <span>

#include "graph/graph.h"

namespace graph_tune {

// Which axes of a model's inputs stay open, and the shapes that it is compiled and tuned for.
struct OpenShapes {
  static constexpr int64_t kOpen = -1;

  std::map<std::string, Shape> shapes;
  std::vector<std::map<std::string, Shape>> samples;  // none where all is fixed

  // What formats are offered for.
  size_t typical() const { return samples.size() / 2; }
  bool operator==(const OpenShapes&) const = default;
};

// With kOpen for each extent that varies.
TensorType open_type(const ValueType& type);

// Whether no extent varies, and there is no control flow.
bool is_fixed(const Graph& graph);
// The node after the last one that sets a symbol in mid-run, or ends a branch or a loop. 0 if there is none.
NodeId end_of_control_flow(const Graph& graph);
inline bool has_control_flow(const Graph& graph) { return end_of_control_flow(graph) > 0; }

// For each node, the number of its innermost region; 0 outside all.
std::vector<int> regions_of(const Graph& graph);

// The values of symbols, by their numbers.
using SymbolValues = std::map<int, int64_t>;

// Those of the open dimensions, for inputs of these shapes. Nothing unless they have the graph's ranks and
// fixed extents, and agree wherever the graph takes extents to be related.
std::optional<SymbolValues> dimensions_of(std::span<const Extents> inputs, std::span<const Shape> shapes);
std::vector<Extents> input_shapes_of(const Graph& graph);

// A symbol without a value gets its typical one.
Substitution substitution_of(SymbolValues values);
Op substituted(Op op, Substitution& substitution);

// A decoder adds a few positions to a cache that comes in as an input, and most of its runs add one. These
// are the dimensions of such a run, if the graph is a decoder.
std::optional<SymbolValues> decoding_sample(const Graph& graph);

// Throws InputError if the graph cannot take these open dimensions, as far as that shows without running it.
void check_requirements(const Graph& graph, const SymbolValues& values);

// The same nodes under the same names, for one set of shapes. The graph must have no control flow. Throws
// InputError if it cannot take them.
Graph fixed_at(const Graph& graph, const SymbolValues& values);

}  // namespace graph_tune
