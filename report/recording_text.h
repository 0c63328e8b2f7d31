// What a recording holds, for a person and as JSON.
#pragma once

#include <span>
#include <string>

#include "graph_tune/recording.h"

namespace graph_tune {

std::string recording_text(std::span<const RecordedModel> models);
std::string recording_json(std::span<const RecordedModel> models);

// As in `ids [1,9], mask [1,9]`, with the first few inputs.
std::string shapes_text(const NamedShapes& shapes);

}  // namespace graph_tune
