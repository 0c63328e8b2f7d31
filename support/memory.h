// Inside the library a lack of memory is a std::bad_alloc. Its public functions throw this in its place.
#pragma once

#include <new>

#include "graph_tune/error.h"

namespace graph_tune {

inline MachineError out_of_memory() { return MachineError("out of memory"); }

}  // namespace graph_tune
