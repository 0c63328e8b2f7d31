// The colours of layouts, which the drawing and the rest of the page share.
#pragma once

#include <string>

#include "graph_tune/explain.h"

namespace graph_tune {

struct Paint {
  std::string meaning;  // for a legend
  unsigned rgb = 0;

  // "#rrggbb". At a strength of 0 it is white.
  std::string hex(double strength = 1) const;
};

// One colour for each family of layouts, or of encodings where the nodes have those, and one for transforms
// and copies.
Paint paint_of(const ExplainedNode& node);

}  // namespace graph_tune
