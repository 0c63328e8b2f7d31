// The errors that graph_tune throws. Any other exception is a fault of graph_tune itself.
#pragma once

#include <stdexcept>

namespace graph_tune {

// Wrong usage or a bad file. The message names the file, node or flag, and what to do.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A valid model that needs something graph_tune lacks. The message names all of it.
struct UnsupportedError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// This machine denies what the work needs, such as memory, or the right to run generated code.
struct MachineError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The caller cancelled the work. Every finished measurement has been kept.
struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

}  // namespace graph_tune
