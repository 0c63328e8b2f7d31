// The table of algorithms. A line names a folder, which defines NAME::algorithm().
#include <algorithm>

#include "algorithms/algorithms.h"

#define FOR_EACH_ALGORITHM(LINE) \
  LINE(direct)                   \
  LINE(winograd)                 \
  LINE(depthwise)                \
  LINE(map)                      \
  LINE(lookup)                   \
  LINE(plain)                    \
  LINE(attention)                \
  LINE(kv_cache)

namespace graph_tune {

#define DECLARE(name)           \
  namespace name {              \
  const Algorithm& algorithm(); \
  }
FOR_EACH_ALGORITHM(DECLARE)

const std::vector<const Algorithm*>& all_algorithms() {
#define LIST(name) &name::algorithm(),
  static const std::vector<const Algorithm*> kAlgorithms = {FOR_EACH_ALGORITHM(LIST)};
  return kAlgorithms;
}

const std::vector<const Knob*>& all_knobs() {
  static const std::vector<const Knob*> kKnobs = [] {
    std::vector<const Knob*> knobs;
    for (const Algorithm* algorithm : all_algorithms()) {
      for (const Knob* knob : algorithm->knobs) {
        if (std::ranges::count(knobs, knob) == 0) knobs.push_back(knob);
      }
    }
    return knobs;
  }();
  return kKnobs;
}

}  // namespace graph_tune
