// The colours of layouts, which the drawing and the rest of the page share.
#pragma once

#include <map>
#include <string>

#include "graph_tune/explain.h"

namespace graph_tune {

struct Paint {
  std::string meaning;  // for a legend
  unsigned rgb = 0;

  // "#rrggbb". At a strength of 0 it is white.
  std::string hex(double strength = 1) const;
};

// One colour for each layout, or for each encoding where the nodes have those, and one for transforms and
// copies.
class Palette {
 public:
  explicit Palette(const std::vector<ExplainedNode>& nodes);
  Paint paint_of(const ExplainedNode& node) const;

 private:
  std::map<std::string, uint32_t> colours_;  // by meaning
};
}  // namespace graph_tune
