#include "kernel_tuner/search/task_table.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph_tune/error.h"
#include "kernel_tuner/records/autotvm.h"
#include "kernel_tuner/records/record_text.h"
#include "plan/step_code.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

// A workload whose schedules keep failing is left to its rivals.
constexpr size_t kSuspectBans = 3;
constexpr double kSuspectPenalty = 4;

std::string kind_of(const Workload& workload) {
  std::string kind;
  for (const Stage& stage : workload.stages) {
    kind += name_of(stage.op);
    if (const auto* conv = std::get_if<op::Conv>(&stage.op)) {
      if (conv->groups > 1) kind += " grouped";
      if (std::ranges::any_of(conv->window, [](const WindowAxis& axis) { return axis.size > 1; }))
        kind += " wide";
    }
    kind += ';';
  }
  return kind;
}

}  // namespace

TaskTable::TaskTable(History& history, const Platform& platform, int max_inexactness)
    : history_(history), options_{platform.target, platform.threads, max_inexactness} {
  options_.best_known = [this](const Workload& stage) -> std::optional<Schedule> {
    const int number = find(stage);
    if (number == KernelTask::kNone || tasks_[number].leader == KernelTask::kNone) return {};
    return likeliest(tasks_[number]);
  };
}

int TaskTable::add(const Workload& workload) {
  KernelTask task{workload, computation_key(workload), layout_key(workload), kind_of(workload)};
  const std::string key = task.computation + task.layouts;
  if (const auto found = numbers_.find(key); found != numbers_.end()) return found->second;
  for (int i = 0; workload.stages.size() > 1 && i < std::ssize(workload.stages); ++i) {
    task.stages.push_back(add(stage_workload(workload, i)));
  }
  task.family = &history_.of(task.computation);
  task.history = &task.family->workloads[task.layouts];
  history_.of(autotvm_key(workload));
  numbers_[key] = size();
  tasks_.push_back(std::move(task));
  estimated_ = false;
  return size() - 1;
}

int TaskTable::find(const Workload& workload) const {
  const auto found = numbers_.find(computation_key(workload) + layout_key(workload));
  return found == numbers_.end() ? KernelTask::kNone : found->second;
}

void TaskTable::set_max_inexactness(int max_inexactness) {
  options_.max_inexactness = max_inexactness;
  estimated_ = false;
  update();
}

void TaskTable::estimate() {
  const SpaceOptions options{options_.target, options_.threads, options_.max_inexactness};
  parallel_for(tasks_.size(), usable_cores(), [&](size_t i) {
    KernelTask& task = tasks_[i];
    task.untuned = default_schedule(task.workload, options);
    task.estimate_ns =
        task.untuned
            ? std::max(estimate_ns(task.workload, *task.untuned, options.target, options.threads), 1.0)
            : INFINITY;
    task.records_seen = -1;
  });
}

void TaskTable::update() {
  if (!std::exchange(estimated_, true)) estimate();
  for (KernelTask& task : tasks_) {
    if (std::exchange(task.records_seen, task.history->records) != task.history->records) find_best(task);
  }
  find_leaders();
  predict_costs(tasks_);
  for (KernelTask& task : tasks_) {
    if (task.best || task.history->banned.empty()) continue;
    if (task.history->banned.size() >= kSuspectBans) task.ns *= kSuspectPenalty;
    if (!likeliest(task)) task.ns = INFINITY;
  }
}

void TaskTable::find_best(KernelTask& task) const {
  task.best.reset();
  uint64_t best_hash = 0;
  for (const Trial& trial : task.history->fastest) {
    const auto ns = static_cast<double>(trial.ns);
    if (!trial.checked || (task.best && std::pair(ns, trial.hash) > std::pair(task.best->ns, best_hash)))
      continue;
    if (const auto schedule = read_schedule(task, trial.schedule)) {
      task.best = {*schedule, ns, true};
      best_hash = trial.hash;
    }
  }
  if (task.best) task.ns = task.best->ns;
}

void TaskTable::find_leaders() {
  std::map<const ComputationHistory*, int> leaders;
  for (int i = 0; i < size(); ++i) {
    if (!tasks_[i].best || !tasks_[i].untuned) continue;
    int& leader = leaders.try_emplace(tasks_[i].family, i).first->second;
    if (tasks_[i].ns < tasks_[leader].ns) leader = i;
  }
  for (KernelTask& task : tasks_) {
    const auto found = leaders.find(task.family);
    task.leader = found == leaders.end() ? KernelTask::kNone : found->second;
  }
}

bool TaskTable::allows(const KernelTask& task, const Schedule& schedule) const {
  const auto& banned = task.history->banned;
  return why_illegal(task.workload, schedule, options_.target).empty() &&
         inexactness(schedule, task.workload) <= options_.max_inexactness &&
         (banned.empty() || !banned.contains(text_hash(to_string(schedule))));
}

std::optional<Schedule> TaskTable::read_schedule(const KernelTask& task, const std::string& text) const {
  try {
    Schedule schedule = parse_schedule(text);
    return allows(task, schedule) ? std::optional(std::move(schedule)) : std::nullopt;
  } catch (const InputError&) {
    return {};  // of an algorithm that this release does not have
  }
}

std::vector<Timing> TaskTable::timings(const KernelTask& task) const {
  std::vector<Timing> timings;
  for (const Trial& trial : task.history->fastest) {
    if (const auto schedule = read_schedule(task, trial.schedule)) {
      timings.push_back({*schedule, static_cast<double>(trial.ns), trial.checked});
    }
  }
  std::ranges::sort(timings, [](const Timing& a, const Timing& b) {
    return std::tie(a.ns, a.schedule) < std::tie(b.ns, b.schedule);
  });
  return timings;
}

std::optional<Schedule> TaskTable::likeliest(const KernelTask& task) const {
  if (task.best) return task.best->schedule;
  std::optional<Schedule> own = task.untuned;
  if (std::ranges::any_of(task.stages,
                          [&](int stage) { return tasks_[stage].leader != KernelTask::kNone; })) {
    own = default_schedule(task.workload, options_);
  }
  if (const auto& led = task.leader == KernelTask::kNone ? task.best : tasks_[task.leader].best;
      led && allows(task, led->schedule)) {
    // A tile that suits the leader's layouts may be far from suiting these.
    const KernelTask& leader = tasks_[task.leader];
    const double here =
        estimate_ns(task.workload, led->schedule, options_.target, options_.threads) / task.estimate_ns;
    const double there =
        estimate_ns(leader.workload, led->schedule, options_.target, options_.threads) / leader.estimate_ns;
    if (here < 1.2 * there) return led->schedule;
  }
  if (!own || task.history->banned.empty() || allows(task, *own)) return own;
  for (const Schedule& schedule : schedule_space(task.workload, options_)) {
    if (allows(task, schedule)) return schedule;
  }
  return {};
}

}  // namespace graph_tune
