// GPTQ needs the samples to round weights, so a session cannot do that again. Tuning stores such weights in a
// file beside the config.
#pragma once

#include <filesystem>

#include "graph/precision/precision.h"

namespace graph_tune {

// Not without a config's path, nor beside a device, nor where JSON cannot hold the path.
bool can_store_rounded_weights(const std::filesystem::path& config);
// Writes those that its layers use, if there are any, and names the file in `precision`. The name depends on
// the contents, so no other config loses its file. Throws InputError.
void store_rounded_weights(Precision& precision, const std::filesystem::path& config);
// Throws InputError if the file that it names is missing or has other contents.
Precision with_rounded_weights(Precision precision);

}  // namespace graph_tune
