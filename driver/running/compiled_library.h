// Loads a library that compile_library() wrote, to be run through its C interface
// (compiler/templates/header.h.in).
#pragma once

#include "compiler/executable.h"

namespace graph_tune {

struct CompiledLibrary {
  Executable executable;
  int threads = 1;
  std::vector<TensorInfo> sample;  // the inputs, with extents that the library takes
};

// 0 threads is its default. Throws InputError.
CompiledLibrary load_compiled_library(const std::filesystem::path& path, int threads);

}  // namespace graph_tune
