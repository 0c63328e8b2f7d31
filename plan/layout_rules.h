// How layouts follow from shapes, placements and views. Selection and lowering both use these, and so agree.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "plan/layout.h"

namespace graph_tune {

// The one spelling of all the layouts that axes of extent 1 make alike; plain if the rank is another.
// Channels that fit in one block are channels-last.
Layout canonical_layout(const Extents& shape, const Layout& layout);

// A tensor as it lies in memory. It may be loose: strided, reversed or broadcast.
struct Version {
  Layout layout;  // the order of its strides
  Placement placement;
  bool dense = false;
};

// Axes of extent 1 get the stride that they would have in a dense tensor.
Version version_at(const Extents& shape, Placement placement);
Version dense_version(const Extents& shape, const Layout& layout);

// What the view node makes of a version of its input, if strides can say it.
std::optional<Version> viewed(const Graph& graph, NodeId view, const Version& input);

// The layout of a view's input that gives its result this layout. For a Reshape or a Transpose and a
// layout without blocks, the two dense tensors are the same bytes, whatever the symbols.
std::optional<Layout> layout_before(const Graph& graph, NodeId view, const Layout& result);

// Where each field lies in a version of the concat; nothing when a field would straddle blocks.
std::optional<std::vector<Version>> slots_of(const Graph& graph, NodeId concat, const Version& whole);

}  // namespace graph_tune
