// The output of `bench` and `run`. Every text ends with a newline.
#pragma once

#include <optional>
#include <string>

#include "graph_tune/network.h"

namespace graph_tune {

struct Throughput {
  int streams = 1;
  double requests_per_s = 0;
};

struct Benchmark {
  Latency latency;
  int threads = 1;
  MemoryUse memory;
  std::optional<Profile> profile;
  std::optional<Throughput> throughput;
};

std::string benchmark_text(const Benchmark& benchmark);
std::string benchmark_json(const Benchmark& benchmark);

// The columns of tvmc's --print-time.
std::string time_table(const Latency& latency);

// The `count` largest values of each tensor, with their flat positions.
std::string top_values_text(const NamedTensors& tensors, int count);

}  // namespace graph_tune
