// The files of a recording. docs/recording.md has the format.
#pragma once

#include "graph_tune/network.h"
#include "graph_tune/recording.h"

namespace graph_tune {

// Those of the model with this name.
struct RecordingFiles {
  RecordingFiles(const std::filesystem::path& folder, const std::string& name);

  std::filesystem::path entry;
  std::filesystem::path config;
  std::filesystem::path requests;  // a folder
};

// The records from which the provider selects for models that run in parts, since no config describes those.
constexpr const char* kRecordsOfParts = "parts.jsonl";

// Both leave out the config, the records and the requests. Reading throws InputError.
RecordedModel read_entry(const std::filesystem::path& path);
std::string entry_text(const RecordedModel& model);

// Of its own file and those of its external data. For one file it is that of the bytes. Throws InputError.
std::string digest_of_model(const std::filesystem::path& path);

// In the order of their names.
std::vector<std::filesystem::path> files_ending_in(const std::filesystem::path& folder,
                                                   std::string_view suffix);

// Throws InputError.
std::vector<ConfigFile> configs_in(const std::filesystem::path& folder);

}  // namespace graph_tune
