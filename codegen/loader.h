// Brings kernels into this process.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "codegen/object_cache.h"

namespace graph_tune {

// The address of a symbol, or null. The code stays loaded for as long as a copy of the function lives.
using LoadedCode = std::function<void*(const std::string& symbol)>;

// Links objects for the host with ORC. Sets are independent: two may define the same symbol. Thread-safe.
// Throws MachineError.
LoadedCode load_objects(std::span<const ObjectCode> objects);

// Opens shared libraries, such as a build function makes. Throws InputError with the system's reason.
LoadedCode load_libraries(std::span<const std::filesystem::path> libraries);

}  // namespace graph_tune
