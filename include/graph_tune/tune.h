// Tuning: measure candidate schedules, select one for each node, and check and time the result.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph_tune/machine.h"
#include "graph_tune/model.h"
#include "graph_tune/records.h"
#include "graph_tune/runner.h"

namespace graph_tune {

struct Progress {
  std::string phase;  // "calibrating", "measuring", "racing", "checking" or "timing"
  double elapsed_s = 0;
  double left_s = 0;  // of measuring, at most
  int64_t trials = 0;
  double predicted_ms = 0;  // of the best plan so far
};

// How far `outputs` lie from float32's, which are `expected`. Both are of the samples with these numbers.
using Metric =
    std::function<double(const std::vector<size_t>& samples, const std::vector<NamedTensors>& outputs,
                         const std::vector<NamedTensors>& expected)>;

struct TuneOptions {
  Machine machine;  // what it leaves open is the runner's

  // How long to search. Without a budget or a number of trials, until little is left to gain.
  std::optional<double> budget_s;  // 0 measures nothing
  std::optional<int64_t> trials;
  std::optional<int> early_stopping;  // leave a workload after this many trials without a gain

  // What to search.
  std::string strategy = "guided";  // or "xgb" (the same), "ga", "random", "gridsearch"
  uint64_t seed = 0;
  bool winograd = true;
  std::vector<int> tasks;  // numbers into list_tasks(); empty is all
  std::string library;     // path of a config library to consult and to add to

  // How a candidate is timed: the lower quartile of `repeat` samples, each the mean of `number` runs, or of
  // as many more as fill `min_repeat_ms`. With 0 the tuner chooses.
  int number = 0;
  int repeat = 0;
  double min_repeat_ms = 0;
  double timeout_s = 10;
  int parallel = 0;  // as for local_runner(), unless `runner` is set
  BuildFunction build;
  std::optional<Runner> runner;

  // Selection.
  std::string solver = "auto";  // or "dp", "pbqp", "greedy", "uniform"
  std::string desired_layout;
  std::map<std::string, std::string> pins;  // node to layout, or with `max_error` to encoding

  // Where the config is written, in one step and only after its check. "" is nowhere.
  std::string config_path;
  // What the outputs are checked on, by name. Random when empty.
  NamedTensors inputs;

  // All three are called on the calling thread. Once `cancelled` returns true, tuning throws Interrupted.
  std::function<void(const Progress&)> progress;
  Warn warn;
  std::function<bool()> cancelled;

  bool remeasure = false;  // search anew, and use the records' timings only as hints
  bool baselines = false;  // also measure the plans of "greedy" and "uniform", and time them in the race

  // Lets layers compute in int16 or int8, as far as the outputs keep within this error on `calibration`.
  // Without a metric, an output's error is the root mean square of its change over its standard deviation.
  std::optional<double> max_error;
  std::vector<NamedTensors> calibration;
  Metric metric;  // called on the calling thread

  // The most bytes that the packed weights and the arena may take together.
  std::optional<size_t> max_memory;
  // A program's own inputs, to time the config on. With `max_error` they stand in for `calibration`, but for
  // those that cannot be calibrated on. If too few are left, the model is tuned in fp32, with a warning.
  std::vector<NamedTensors> requests;
  // In place of a metric: the error is the mean Kullback-Leibler divergence of the softmax over the last axis
  // of the output "logits", or else of the first.
  bool kl_divergence = false;
};

struct SearchSummary {
  int64_t trials = 0;    // schedules measured by this call
  int64_t failures = 0;  // those of them that failed
  double measure_s = 0;
  double predicted_ms = 0;
  int threads = 1;
  bool disturbed = false;  // other programs took the cores during some timings; the next tuning repeats those
};

struct PrecisionSummary {
  double max_error = 0;
  double error = 0;                      // as verified; 0 for a plan that is all fp32
  std::map<std::string, double> shares;  // of the layers' multiplications, by encoding
  std::optional<double> speedup;         // over a session without a config, timed in turns
  double gap =
      0;  // the share of the time that the best choice of encodings within the budget could save at most
};

// A request of one of the sizes that were tuned for, in a session with the config and in one without.
struct SizeSummary {
  NamedShapes shapes;
  double tuned_ms = 0;
  double untuned_ms = 0;
  std::optional<double> error;  // with `max_error`: of the samples of about this size
};

struct TuneResult {
  std::string config;  // JSON text
  SearchSummary search;

  std::string solver;    // the one that ran: "auto" becomes "dp" or "pbqp"
  std::string winner;    // the plan in `config`: the solver's name, or "untuned"
  bool optimal = false;  // the solver's plan is the best one for these costs
  double solve_s = 0;
  double predicted_ms = 0;  // the cost that selection minimised, fixed before the race
  double lower_bound_ms = 0;
  std::optional<double> median_ms;  // none when this machine cannot run the target's code
  std::optional<double> error;      // as a share of an output's largest magnitude; none if unchecked
  // Of each plan in this call's race: the solver's name, "untuned", and the baselines if they were asked for.
  std::map<std::string, double> raced_ms;
  std::string not_raced;  // why that is empty, if it is

  int transforms = 0;
  int copies = 0;  // concat or split fields that are copied
  int measured_steps = 0;
  int estimated_steps = 0;
  std::map<std::string, int> layouts;         // number of kernels that write each
  std::optional<PrecisionSummary> precision;  // with `max_error`
  std::vector<SizeSummary> sizes;  // with several sizes or `max_error`, where this machine could time them
};

// Measures what `records` lacks, selects a plan, checks its outputs and races it against the untuned one.
TuneResult tune(const Model& model, Records& records, const TuneOptions& options = {});

// Only measures.
SearchSummary tune_kernels(const Model& model, Records& records, const TuneOptions& options = {});

// A computation of the model, which is tuned once however many nodes have it.
struct TuningTask {
  std::string computation;
  int nodes = 0;
  double flops = 0;  // of one node
};

// In the order of the graph.
std::vector<TuningTask> list_tasks(const Model& model);

}  // namespace graph_tune
