// A recording is a folder with a program's own requests, which a session or the provider has written, and the
// records and configs that tuning adds.
#pragma once

#include <filesystem>
#include <vector>

#include "graph_tune/model.h"

namespace graph_tune {

struct RecordedModel {
  std::filesystem::path path;           // empty if it came as bytes
  std::string digest;                   // of its files
  bool is_whole = true;                 // false if the provider ran it in parts, whose requests are not kept
  int threads = 0;                      // 0 for all cores
  std::string padding;                  // as in LoadOptions
  std::filesystem::path config;         // where its config lies, once it is tuned
  std::filesystem::path records;        // and the timings
  std::map<NamedShapes, double> usage;  // how many requests had each set of shapes
  std::vector<std::filesystem::path> requests;  // a sample of them, as .npz files

  // Whether the file has this model's bytes.
  bool is_in(const std::filesystem::path& file) const;
};

// None for a folder that is no recording. Throws InputError.
std::vector<RecordedModel> read_recording(const std::filesystem::path& folder);

}  // namespace graph_tune
