// A tensor is a variable too: its home, and the copies made from it in other layouts and encodings. So a
// transform or a conversion is charged once, however many readers share it.
#pragma once

#include <map>
#include <vector>

#include "graph_tuner/choices.h"
#include "graph_tuner/transforms.h"

namespace graph_tune {

struct TensorState {
  int home = 0;
  Transforms transforms;
  std::vector<int> candidates;     // of each transform
  std::map<int, int> conversions;  // with the candidate of each
};

// Only states whose copies some readers could all use. A state comes after those with fewer of its copies.
std::vector<TensorState> tensor_states(const Graph& graph, const Choices& choices, NodeId id,
                                       Catalogue& catalogue);

// Whether a view can have the alias while its input is in this state.
bool allows(const TensorState& input, const Alias& alias);

}  // namespace graph_tune
