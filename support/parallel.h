// A parallel loop for work ahead of a run, such as generating code and packing weights.
#pragma once

#include <cstddef>
#include <functional>

namespace graph_tune {

// Calls body(0) to body(count - 1) on up to `threads` threads. The first exception ends it, and is rethrown.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& body);

}  // namespace graph_tune
