// Spends measuring time where a network stands to gain most: on a task's share of the network's time, times
// the hope that more trials will improve it, over the time that they take.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kernel_tuner/runner/local_runner.h"
#include "kernel_tuner/search/proposer.h"

namespace graph_tune {

struct SearchOptions {
  Platform platform;
  TimingOptions timing;
  std::string strategy = "guided";
  uint64_t seed = 0;
  std::optional<int> early_stopping;
  std::set<std::string> settled;  // computations that were tuned before; only new layouts are measured
  std::set<std::string> chosen;   // unless empty, no other computations are measured
  std::function<void(const Record&)> on_trial;
};

struct Round {
  std::map<int, int> uses;  // the steps of a plan that run each task
  bool completes = false;   // every task that is still unmeasured gets its turn
  double least_rate = 0;    // share of the plan's time that a second of measuring must promise to save
  double seconds = 1;       // about how long to take
  int64_t max_trials = INT64_MAX;
  std::function<bool()> should_stop;
};

class KernelSearch {
 public:
  KernelSearch(TaskTable& tasks, History& history, RunJobs run, SearchOptions options);

  // Measures, records, and updates the tasks. False when nothing was worth measuring.
  bool run_round(const Round& round);

  // The task's cost in a solve that looks for what to measure. With `optimism` from 1 down to 0 it is as much
  // lower as measuring might make it, so that near rivals get their turn.
  double hopeful_ns(const KernelTask& task, double optimism) const;
  bool is_settled(const KernelTask& task) const { return tasks_.is_among(task, options_.settled); }

 private:
  struct Idleness {
    int jobs = 0;        // since the computation last gained
    int64_t trials = 0;  // likewise
  };

  // The share of its time that the task should save with its leader's schedule, if it has not tried that.
  double lag_of(const KernelTask& task) const;
  std::map<int, double> shares_of(const Round& round) const;
  // The share of the plan's time that a second of measuring the task promises to save; negative to leave it.
  double rate_of(int number, double share, const Round& round) const;
  Job job_for(int number, std::vector<Schedule> schedules) const;
  void record(const Job& job, const std::vector<Record>& records);
  void note_outcome(const Job& job);

  TaskTable& tasks_;
  History& history_;
  RunJobs run_;
  SearchOptions options_;
  Proposer proposer_;
  std::map<std::string, Idleness> idle_;  // by computation
  std::vector<int> fruitless_jobs_;       // that left a task unmeasured, or found nothing to try
  double pace_ = 1;                       // the time that rounds take, over what they were expected to
};

}  // namespace graph_tune
