// The provider's options. docs/provider.md lists them.
#pragma once

#include "graph_tune/dynamic_network.h"
#include "provider/ort.h"

namespace graph_tune::provider {

struct Options {
  DynamicOptions network;
  std::string model;  // the file that the configs are for, where the session was not made from it
  std::string records;
  std::string library;
  std::optional<double> budget_s;

  bool tunes() const { return !records.empty() || !library.empty() || budget_s; }
};

// Throws InputError on an unknown key or a bad value. Warnings go to the logger.
Options options_of(const OrtSessionOptions& session, const OrtLogger& logger);

}  // namespace graph_tune::provider
