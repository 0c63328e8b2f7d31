// A network's selection problem, with a task for each of its candidates at each sample of its shapes, and
// what the records say of them.
#pragma once

#include <functional>

#include "driver/calibration/observation.h"
#include "graph_tune/tune.h"
#include "graph_tuner/selection.h"
#include "kernel_tuner/search/task_table.h"

namespace graph_tune {

// What is known of a network's requests, and what may be narrowed for them. Each may be empty.
struct NetworkUse {
  std::vector<double> shares;  // of the requests, that each sample of the shapes stands for
  Observation observation;
  EncodingOptions encodings;
};

class NetworkTasks {
 public:
  using TaskPrice = std::function<Price(const KernelTask&)>;

  // Reads the records, but estimates nothing until the tasks are updated.
  NetworkTasks(const Graph& graph, const Records& records, const TuneOptions& options,
               const Platform& platform, OpenShapes open = {}, NetworkUse use = {});

  const Graph& graph() const { return graph_; }
  const Platform& platform() const { return platform_; }
  const Selection& selection() const { return selection_; }
  History& history() { return history_; }
  const History& history() const { return history_; }
  TaskTable& tasks() { return tasks_; }
  const TaskTable& tasks() const { return tasks_; }
  size_t weights_bytes() const { return graph_tune::weights_bytes(graph_); }
  // How much each sample of the shapes counts in a price.
  std::vector<double> sample_weights() const;
  bool is_disturbed() const {
    return std::ranges::any_of(tasks_, [](const KernelTask& task) { return task.family->disturbed; });
  }

  // For each candidate: the weighted mean over the samples. Where bans leave a computation no schedule in any
  // layouts, the made-up operands are the likelier cause. It then keeps its untuned schedules, and the check
  // of the whole network judges them.
  std::vector<Price> prices(const TaskPrice& price_of) const;
  // Within the limit on error that was last set.
  Solution solve(std::span<const Price> prices, SolverKind solver) const {
    return selection_.solve(prices, solver, error_limit_);
  }
  void set_error_limit(double limit) { error_limit_ = limit; }
  // The steps of a solution that run each task, but for tasks that have no schedule left to measure.
  std::map<int, int> uses_of(const Solution& solution) const;
  // The choice on the estimates that a session without a config uses. It keeps to this tuning's pins and
  // rounding limit, and has a banned schedule only where there is no other.
  Solution untuned() const;
  // Narrows the graph if encodings were offered, and fills the config's gaps with exact default schedules.
  Plan plan_of(const Config& config) const;
  // The steps as they run on the typical sample, so that their workloads are tasks.
  Plan at_typical_sample(Plan plan) const;
  Workload at_typical_sample(const Workload& workload) const;
  const OpenShapes& open() const { return open_; }
  // The config, with the shapes and the observed extents that it was selected for.
  Config with_samples(Config config) const;

 private:
  // Whether the records ban it at any sample.
  bool is_banned(size_t candidate, const Schedule& schedule) const;
  Price without_ban(size_t candidate, Price price, const SpaceOptions& space) const;
  Price mean_price(size_t candidate, const std::vector<double>& shares, const TaskPrice& price_of) const;
  std::vector<SizedSchedule> sizes_of(size_t candidate, const std::vector<Price>& prices) const;

  const Graph& graph_;
  OpenShapes open_;
  std::vector<SymbolValues> observed_;
  std::vector<SymbolValues> samples_;  // at least one
  std::vector<double> shares_;
  bool narrows_;
  double error_limit_ = 0;
  Platform platform_;
  Selection selection_;
  History history_;
  TaskTable tasks_;
  std::vector<std::vector<int>> numbers_;  // of each candidate's tasks, by sample
};

// Infinite without a schedule.
Price price_of(double ns, std::optional<Schedule> schedule = Schedule());

}  // namespace graph_tune
