// The file beside a config that holds the weights which only its samples could round so well.
#pragma once

#include <filesystem>

#include "graph/precision/precision.h"

namespace graph_tune {

// Writes those that its layers use, if there are any, and names the file in `precision`. The name depends on
// the contents, so no other config loses its file. Throws InputError.
void store_rounded_weights(Precision& precision, const std::filesystem::path& config);
// Throws InputError if the file that it names is missing or has other contents.
Precision with_rounded_weights(Precision precision);

}  // namespace graph_tune
