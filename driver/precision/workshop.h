// Compiles graphs for this machine with default schedules, on one pool of threads.
#pragma once

#include "compiler/executable.h"
#include "graph_tuner/config/config.h"
#include "kernel_tuner/space.h"

namespace graph_tune {

class Workshop {
 public:
  // `wanted` is what is tuned for. Where this machine cannot run that, its own target stands in, which rounds
  // alike.
  explicit Workshop(const SpaceOptions& wanted);

  const SpaceOptions& space() const { return space_; }
  runtime::ThreadPool& pool() { return *pool_; }

  Plan plan(const Graph& graph, const Config& config) const;
  Plan untuned_plan(const Graph& graph, bool with_chains = true) const;
  Executable compile(const Plan& plan) const;
  Executable compile(const Graph& graph) const { return compile(untuned_plan(graph)); }

 private:
  SpaceOptions space_;
  std::shared_ptr<runtime::ThreadPool> pool_;
};

}  // namespace graph_tune
