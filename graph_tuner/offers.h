// The few layouts that are worth considering for each tensor.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "graph_tuner/selection.h"
#include "plan/tensor_uses.h"

namespace graph_tune {

struct Offer {
  std::vector<Layout> layouts;  // canonical and distinct; the first is plain
  bool spatial = false;         // its axes are those of some convolution's or pooling's images
  std::optional<Layout> pinned;
  std::optional<Layout> desired;
};

// Throws InputError on a pin that names no node with a result of that rank.
std::vector<Offer> offer_layouts(const Graph& graph, const std::vector<TensorUse>& uses,
                                 const SelectionOptions& options);

// Plain, channels-last and blocked: what the uniform baseline tries in turn.
constexpr int kFamilies = 3;
// A cache line of channels, whatever the vectors: blocks of half a line measure a tenth slower.
constexpr int kChannelBlock = 16;
std::array<Layout, kFamilies> family_layouts(const Extents& shape, int block);

// The layout, as a tensor of this shape has it. The families carry over to any rank.
Layout layout_like(const Extents& shape, const Layout& layout);

template <class T>
bool contains(const std::vector<T>& items, const T& item) {
  return std::ranges::find(items, item) != items.end();
}

// Returns the item's index.
template <class T>
int add_once(std::vector<T>& items, const T& item) {
  const auto index = std::ranges::find(items, item) - items.begin();
  if (index == items.size()) items.push_back(item);
  return static_cast<int>(index);
}

}  // namespace graph_tune
