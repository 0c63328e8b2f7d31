// GPTQ needs the samples to round weights, so a session cannot do that again. Tuning stores such weights in a
// file beside the config.
#pragma once

#include <filesystem>

#include "graph/precision/precision.h"

namespace graph_tune {

// False if the config is written nowhere, or to a device or a pipe. Also false if its path is not UTF-8,
// since the config's JSON must name the file.
bool can_store_rounded_weights(const std::filesystem::path& config);

// The files that one tuning writes beside its config. Plans need theirs to be raced, so at its end this
// removes those that it has made and was not told to keep.
class RoundedFiles {
 public:
  explicit RoundedFiles(std::filesystem::path config) : config_(std::move(config)) {}
  RoundedFiles(const RoundedFiles&) = delete;
  RoundedFiles& operator=(const RoundedFiles&) = delete;
  ~RoundedFiles();

  // Writes the weights that its layers use, if there are any, and names the file in `precision`. The name
  // depends on the contents, so no other config loses its file. Throws InputError.
  void store(Precision& precision);
  void keep(const Precision& precision) { is_new_.erase(precision.rounded_file); }

 private:
  std::filesystem::path config_;
  std::map<std::string, bool> is_new_;  // by the paths that were written
};

// Throws InputError if the file that it names is missing or has other contents.
Precision with_rounded_weights(Precision precision);

}  // namespace graph_tune
