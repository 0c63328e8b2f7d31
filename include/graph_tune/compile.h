// Standalone libraries: a network, its weights and its runtime behind a C header, needing only libc.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "graph_tune/build.h"
#include "graph_tune/network.h"

namespace graph_tune {

struct CompileOptions {
  // Starts every symbol and names the header. By default "net", for libnet.so.
  std::string name;
  // The command of a C++20 compiler for the target. By default c++, or TRIPLE-g++ for another architecture.
  std::string compiler;
  // Makes the library from one object that holds everything. By default the compiler links it, or `ar`
  // archives it if the path ends in ".a".
  BuildFunction build;
  // Once this returns true, compiling throws Interrupted.
  std::function<bool()> cancelled;
};

// Writes `library`, and beside it the header, whose path it returns. A failure leaves older files as they
// were. The target is the config's unless one is named, and may be one that this machine cannot run.
std::filesystem::path compile_library(const Model& model, const std::filesystem::path& library,
                                      const NetworkOptions& network = {}, const CompileOptions& options = {});

// Whether the file is machine code rather than a model.
bool is_library(const std::filesystem::path& path);

// Loads a shared library that compile_library() wrote, and so runs its code. Its name must end in .so or
// .so.N. 0 threads is its default.
Network open_library(const std::filesystem::path& path, int threads = 0);

}  // namespace graph_tune
