// One line for each session that says how its model runs. It is told at the first request.
#pragma once

#include <string>
#include <vector>

namespace graph_tune::provider {

struct Status {
  std::string model;  // its path, or nothing if it came as bytes
  bool is_whole = false;
  size_t partitions = 0;
  size_t nodes = 0;                  // in those
  std::vector<std::string> configs;  // their names
  bool is_narrow = false;
  bool has_records = false;  // to select from, in place of a config
  bool is_cached = false;
  std::string padding;  // the mask that the user has named, if the model has that input
};

std::string to_string(const Status& status);

}  // namespace graph_tune::provider
