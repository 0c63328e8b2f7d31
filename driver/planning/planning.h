// From a model and a user's config, or none, to the plan that runs.
#pragma once

#include "driver/planning/config_fit.h"
#include "graph_tuner/config/plan_trace.h"
#include "graph_tuner/selection.h"
#include "kernel_tuner/space.h"

namespace graph_tune {

struct PlannedNetwork : TracedPlan {
  int threads = 1;
  Config config;  // the one that was given, or else the one that was chosen
};

// What each of the graph's candidates costs when nothing was measured. `revise` may change each price, and is
// called from several threads.
using RevisePrice = std::function<void(const Candidate&, Price&)>;
std::vector<Price> estimated_prices(const Graph& graph, std::span<const Candidate> candidates,
                                    const SpaceOptions& space, const RevisePrice& revise = {});

// The part of `space` that a plan on estimates may use.
SpaceOptions untuned_space(const Graph& graph, SpaceOptions space);

// The graph tuner's choice at the estimated_prices() of the untuned_space().
Config estimated_config(const Graph& graph, const SpaceOptions& space, const RevisePrice& revise = {});

// Gives schedules by size to the steps that vary and have none, by estimate. A step's own schedule is for the
// `observed` extents. Other symbols take their typical values.
void add_sizes(Plan& plan, const SpaceOptions& space, const SymbolValues& observed = {});

// The count that was asked for, or else the config's as far as this machine has the CPUs, or else the cores.
int threads_for(int asked, const std::optional<NamedConfig>& config, const Warn& warn);

struct PlanOptions {
  std::optional<NamedConfig> config;  // as fit_config() gives it for the model
  int threads = 0;                    // as threads_for() takes them
  bool winograd = true;
  Warn warn;
};

// Without a config, the graph tuner chooses on estimates.
PlannedNetwork plan_network(const Model& model, const PlanOptions& options, const Target& target);

// A user's model and options, with the config read and fitted.
std::pair<Model, PlanOptions> prepare_plan(const Model& written, const NetworkOptions& options);

}  // namespace graph_tune
