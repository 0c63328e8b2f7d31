// The workloads that a network may run, each with its best schedule and its cost: measured where the records
// have it, and otherwise an estimate that is calibrated by what they do have.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernel_tuner/search/history.h"
#include "kernel_tuner/space.h"

namespace graph_tune {

struct Timing {
  Schedule schedule;
  double ns = 0;
  bool checked = false;
};

// The share by which a schedule must beat the others. One that needs a timing may lose under another load.
inline double margin_of(const Schedule& schedule) { return needs_timing(schedule) ? 0.04 : 0; }

struct KernelTask {
  static constexpr int kNone = -1;

  Workload workload;
  std::string computation;
  std::string layouts;
  std::string kind;                      // equal for computations that run on the same sort of kernel
  std::vector<int> stages;               // of a chain, as tasks
  ComputationHistory* family = nullptr;  // of the computation in all its layouts
  WorkloadHistory* history = nullptr;

  // These are kept up by TaskTable::update().
  std::optional<Schedule> untuned;
  double estimate_ns = 0;  // of `untuned`
  std::optional<Timing> best;
  int leader = kNone;  // the fastest measured task of the same computation
  double ns = 0;       // of `best`, or else predicted; infinite when no schedule is left
};

class TaskTable {
 public:
  TaskTable(History& history, SpaceOptions options);
  TaskTable(const TaskTable&) = delete;
  TaskTable& operator=(const TaskTable&) = delete;

  // Returns the workload's number, and has the history keep its records. Adds a chain's stages too.
  int add(const Workload& workload);
  int find(const Workload& workload) const;  // or KernelTask::kNone
  auto begin() const { return tasks_.begin(); }
  auto end() const { return tasks_.end(); }
  int size() const { return static_cast<int>(tasks_.size()); }
  const KernelTask& operator[](int number) const { return tasks_[number]; }

  // Catches up with the history. The first call estimates every task.
  void update();
  void set_max_inexactness(int max_inexactness);
  void set_rates(const Rates& rates) { options_.rates = rates; }  // before the first update
  int max_inexactness() const { return options_.max_inexactness; }
  const SpaceOptions& space_options() const { return options_; }

  // Whether the task's computation is one of these, or all of its stages' are.
  bool is_among(const KernelTask& task, const std::set<std::string>& computations) const;
  // A chain is timed by its ratio to its stages, so their disturbance is its own.
  bool is_disturbed(const KernelTask& task) const {
    return task.family->disturbed ||
           std::ranges::any_of(task.stages, [&](int stage) { return tasks_[stage].family->disturbed; });
  }
  // Whether the schedule is legal, exact enough and not banned.
  bool allows(const KernelTask& task, const Schedule& schedule) const;
  // The schedule of a record, if the task allows it.
  std::optional<Schedule> read_schedule(const KernelTask& task, const std::string& text) const;
  // The task's timed schedules that it allows, the fastest first.
  std::vector<Timing> timings(const KernelTask& task, bool only_checked = false) const;
  // The best schedule, or else the likeliest: the leader's, or a chain's around its stages' best.
  std::optional<Schedule> likeliest(const KernelTask& task) const;

 private:
  void estimate();
  void find_bests();
  void predict_unmeasured();

  History& history_;
  SpaceOptions options_;
  std::vector<KernelTask> tasks_;
  std::map<std::string, int> numbers_;
  bool estimated_ = false;
};

}  // namespace graph_tune
