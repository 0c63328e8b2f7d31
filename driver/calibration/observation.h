// What a network does on a program's requests, as far as their shapes do not tell.
#pragma once

#include "driver/model.h"
#include "graph_tune/tune.h"

namespace graph_tune {

struct Observation {
  // How often each node runs in a mean request. Empty without a branch or a loop, or without requests.
  std::vector<double> frequencies;
  // For each sample of the model's shapes, the extents that depend on values, such as the number of tokens
  // that are not padding. Each is the median over the requests that are nearest to the sample in size.
  std::vector<SymbolValues> extents;
};

// Runs some of the options' requests. Timings hold only for the extents that they were taken at, so those
// go into the records. A tuning that has no requests, or that measures nothing, takes them from there.
Observation observe(const Model::Impl& model, Records& records, const TuneOptions& options);

}  // namespace graph_tune
