// How many threads to use.
#pragma once

namespace graph_tune {

// The physical cores within the calling thread's affinity mask, or its container's CPU quota if that is less.
int usable_cores();

}  // namespace graph_tune
