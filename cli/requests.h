// The real inputs that tuning is given: .npz files, folders of them, and recordings.
#pragma once

#include <optional>

#include "cli/command.h"
#include "graph_tune/recording.h"

namespace graph_tune::cli {

struct Requests {
  std::vector<NamedTensors> feeds;
  std::map<NamedShapes, double> usage;  // as LoadOptions takes it; empty unless they came from a folder
  std::optional<RecordedModel> recorded;
};

NamedShapes shapes_in(const NamedTensors& feed);
bool is_folder(const std::string& path);

// Throws InputError if the folder is no recording.
std::vector<RecordedModel> recorded_models(const std::string& folder);

// A folder's .npz files, or a recording's requests for MODEL.
Requests requests_in(const Arguments& arguments, const std::string& folder);
Requests requests_of(const RecordedModel& model);

// Each array of the file has one more leading axis than its input.
std::vector<NamedTensors> samples_in(const std::string& file);

}  // namespace graph_tune::cli
