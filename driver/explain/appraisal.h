// A config's plan beside the costs that the tuner would have from some records, without measuring.
#pragma once

#include "driver/planning/config_fit.h"
#include "driver/tuning/cost_table.h"
#include "graph_tune/explain.h"
#include "graph_tune/report.h"
#include "graph_tuner/config/plan_trace.h"

namespace graph_tune {

struct Appraisal {
  Appraisal(const Model& written, const ConfigFile& file, Records known, const Warn& warn)
      : Appraisal(written, fit_config(written, parse_config_file(file), warn), std::move(known), warn) {}
  Appraisal(const Model& written, const FittedModel& fitted, Records known, const Warn& warn);

  Model model;  // in the config's precision
  Config config;
  Records records;
  NetworkTasks network;
  TracedPlan traced;
  Plan untuned;     // the float32 plan without a config, if this one is narrowed
  CostTable costs;  // of any step in those two, or in a plan that was solved from the network's selection
  std::vector<Price> prices;
};

Explanation explain(const Model& model, const Appraisal& appraisal);

// Why step number `step`, a transform or a copy, is in the plan.
std::string reason_for_move(const Graph& graph, const TracedPlan& traced, int step);

std::vector<ExplainedNode> nodes_of(const Graph& graph, const TracedPlan& traced);

// Replays the records' timings in their order. Empty when none is of this model.
std::vector<Milestone> milestones_of(const Appraisal& appraisal);

}  // namespace graph_tune
