// What each step of a network costs. Selection, the prediction and `explain` all read it here.
//
// A schedule is timed alone, with stand-in weights and its code in the cache. As a step of a network it meets
// cold code, and operands that another core wrote. So the steps that were profiled there scale the costs of
// the others.
#pragma once

#include <cmath>
#include <map>

#include "driver/tuning/network_tasks.h"

namespace graph_tune {

struct StepCost {
  enum class Source : uint8_t { kEstimate, kTiming, kProfile };

  double ns = INFINITY;
  double uncertainty = 0;  // as a share of `ns`
  Source source = Source::kEstimate;

  // What selection minimises. A choice must beat one that is better known by the difference in uncertainty.
  double charged_ns() const { return ns * (1 + uncertainty); }
  bool is_measured() const { return source != Source::kEstimate; }
};

// Holds until the tasks are next updated.
class CostTable {
 public:
  explicit CostTable(const NetworkTasks& network);

  // For selection.
  std::vector<Price> prices() const {
    return network_.prices([&](const KernelTask& task) { return price(task); });
  }

  // The workload must be a task's.
  StepCost of(const Workload& workload, const Schedule& schedule) const;
  double ms_of(const Plan& plan) const;
  // At the task's cheapest schedule. An unmeasured task has one only if `needs_schedule`, as that takes time.
  Price price(const KernelTask& task, bool needs_schedule = true) const;

 private:
  struct Slowdown {
    double in_network = 0;
    double alone = 0;
  };

  double slowdown_of(const KernelTask& task) const;
  StepCost estimated(const KernelTask& task, double ns) const;
  // The schedules with a profile or a checked timing.
  std::map<Schedule, StepCost> measured(const KernelTask& task) const;

  const NetworkTasks& network_;
  const TaskTable& tasks_;
  std::map<std::string, Slowdown> slowdowns_;  // by computation, by kind, and of all under ""
  bool has_timings_ = false;
};

}  // namespace graph_tune
