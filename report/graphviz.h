// Graphviz is run as a program, so graph_tune builds and works without it.
#pragma once

#include <string>

namespace graph_tune {

// Throws InputError when `dot` is not on the PATH, or fails.
std::string dot_to_svg(const std::string& dot);

}  // namespace graph_tune
