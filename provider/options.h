// The provider's options, which docs/provider.md lists, and those of the session that bear on it.
#pragma once

#include "graph_tune/dynamic_network.h"
#include "provider/log.h"

namespace graph_tune::provider {

struct Options {
  DynamicOptions network;           // without configs
  std::vector<ConfigFile> configs;  // of any models
  std::string model;                // the file that the session's bytes came from
  std::string record;               // a folder
  std::string records;
  std::string records_of_parts;  // of a recording among the configs
  std::string library;
  std::optional<double> budget_s;
  uint32_t random_stream = 0;
  bool keeps_weights = false;  // the session replaces none
  bool prints_status = false;

  bool writes_compiled_model = false;  // ep.context_enable
  bool embeds_partitions = false;      // ep.context_embed_mode
  std::string compiled_path;           // ep.context_file_path
  bool forbids_cpu = false;            // session.disable_cpu_ep_fallback
  std::map<std::string, std::string> optimiser_settings;

  bool tunes() const { return !records.empty() || !library.empty() || budget_s; }
};

// As JSON: "all", those that are "paths", and those that ask for "tuning".
const std::string& option_names();

// Throws InputError on an unknown key or a bad value. Warnings go to the log.
Options options_of(const OrtSessionOptions& session, Log& log);

}  // namespace graph_tune::provider
