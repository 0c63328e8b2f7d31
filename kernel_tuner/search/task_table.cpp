#include "kernel_tuner/search/task_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "algorithms/algorithms.h"
#include "graph_tune/error.h"
#include "kernel_tuner/records/autotvm.h"
#include "support/cores.h"
#include "support/hash.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

std::string kind_of(const Workload& workload) {
  std::string kind;
  for (const Stage& stage : workload.stages) {
    // It waits for its weights, whatever its arithmetic.
    if (std::holds_alternative<op::MatMul>(stage.op) && stage.type.elements() == stage.type.shape.back()) {
      kind += "one row;";
      continue;
    }
    kind += name_of(stage.op);
    if (const auto* conv = std::get_if<op::Conv>(&stage.op)) {
      if (conv->groups > 1) kind += " grouped";
      if (std::ranges::any_of(conv->window, [](const WindowAxis& axis) { return axis.size > 1; }))
        kind += " wide";
    }
    if (has_integer_data(stage.op))
      kind += fmt::format(" {}{}", limits_of(stage.op)->weights > 128 ? "words" : "bytes",
                          may_round(stage.op) ? " tiled" : "");
    if (has_block_weights(stage.op)) kind += " blocks";
    kind += ';';
  }
  return kind;
}

}  // namespace

TaskTable::TaskTable(History& history, SpaceOptions options)
    : history_(history), options_(std::move(options)) {
  options_.best_known = [this](const Workload& stage, int lanes) -> std::optional<Schedule> {
    const int number = find(stage);
    if (number == KernelTask::kNone || tasks_[number].leader == KernelTask::kNone) return {};
    if (auto best = likeliest(tasks_[number]); best && best->lanes == lanes) return best;
    for (const Timing& timing : timings(tasks_[tasks_[number].leader])) {
      if (timing.schedule.lanes == lanes && allows(tasks_[number], timing.schedule)) return timing.schedule;
    }
    return {};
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
  if (std::exchange(options_.max_inexactness, max_inexactness) != max_inexactness) estimated_ = false;
  update();
}

void TaskTable::estimate() {
  const SpaceOptions options{options_.target, options_.threads, options_.max_inexactness, options_.rates};
  parallel_for(tasks_.size(), usable_cores(), [&](size_t i) {
    KernelTask& task = tasks_[i];
    task.untuned = default_schedule(task.workload, options);
    task.estimate_ns =
        task.untuned ? std::max(estimate_ns(task.workload, *task.untuned, options), 1.0) : INFINITY;
  });
}

void TaskTable::update() {
  if (!std::exchange(estimated_, true)) estimate();
  find_bests();
  predict_unmeasured();
}

void TaskTable::find_bests() {
  std::map<const ComputationHistory*, int> leaders;
  for (int i = 0; i < size(); ++i) {
    const std::vector<Timing> checked = timings(tasks_[i], true);
    const auto charged = [](const Timing& timing) { return timing.ns * (1 + margin_of(timing.schedule)); };
    tasks_[i].best = checked.empty() ? std::nullopt : std::optional(std::ranges::min(checked, {}, charged));
    if (const std::optional<Timing>& best = tasks_[i].best) tasks_[i].ns = best->ns;
    if (checked.empty() || !tasks_[i].untuned) continue;
    int& leader = leaders.try_emplace(tasks_[i].family, i).first->second;
    if (tasks_[i].ns < tasks_[leader].ns) leader = i;
  }
  for (KernelTask& task : tasks_) {
    const auto found = leaders.find(task.family);
    task.leader = found == leaders.end() ? KernelTask::kNone : found->second;
  }
}

// An estimate is taken to be as wrong as that of the task's leader, or else of its stages, or else of the
// leaders of its kind, or of all.
void TaskTable::predict_unmeasured() {
  const auto error_of = [&](const std::vector<int>& numbers, double otherwise) {
    double ns = 0;
    double estimate = 0;
    for (const int number : numbers) {
      ns += tasks_[number].ns;
      estimate += tasks_[number].estimate_ns;
    }
    return std::isnormal(estimate) ? ns / estimate : otherwise;
  };
  std::vector<int> leaders;
  std::map<std::string_view, std::vector<int>> by_kind;
  for (int i = 0; i < size(); ++i) {
    if (tasks_[i].leader != i) continue;
    leaders.push_back(i);
    by_kind[tasks_[i].kind].push_back(i);
  }
  const double overall = error_of(leaders, 1);
  std::map<std::string_view, double> of_kind;
  for (const auto& [kind, numbers] : by_kind) of_kind[kind] = error_of(numbers, overall);
  for (KernelTask& task : tasks_) {  // stages come before their chains
    if (task.best) continue;
    task.ns =
        task.estimate_ns * error_of(task.leader != KernelTask::kNone ? std::vector{task.leader} : task.stages,
                                    of_kind.try_emplace(task.kind, overall).first->second);
    if (!task.history->banned.empty() && !likeliest(task)) task.ns = INFINITY;
  }
}

bool TaskTable::is_among(const KernelTask& task, const std::set<std::string>& computations) const {
  const auto is_listed = [&](int stage) { return computations.contains(tasks_[stage].computation); };
  return computations.contains(task.computation) ||
         (!task.stages.empty() && std::ranges::all_of(task.stages, is_listed));
}

bool TaskTable::allows(const KernelTask& task, const Schedule& schedule) const {
  const auto& banned = task.history->banned;
  return why_illegal(task.workload, schedule, options_.target).empty() &&
         inexactness(schedule, task.workload) <= options_.max_inexactness &&
         (banned.empty() || !banned.contains(short_digest(to_string(schedule))));
}

std::optional<Schedule> TaskTable::read_schedule(const KernelTask& task, const std::string& text) const {
  try {
    Schedule schedule = parse_schedule(text);
    return allows(task, schedule) ? std::optional(std::move(schedule)) : std::nullopt;
  } catch (const InputError&) {
    return {};  // of an algorithm that this release does not have
  }
}

std::vector<Timing> TaskTable::timings(const KernelTask& task, bool only_checked) const {
  std::vector<Timing> timings;
  for (const Trial& trial : task.history->fastest) {
    const auto schedule = trial.checked || !only_checked ? read_schedule(task, trial.schedule) : std::nullopt;
    if (schedule) timings.push_back({*schedule, static_cast<double>(trial.ns), trial.checked});
  }
  std::ranges::sort(timings, [](const Timing& a, const Timing& b) {
    return std::tie(a.ns, a.schedule) < std::tie(b.ns, b.schedule);
  });
  return timings;
}

std::optional<Schedule> TaskTable::likeliest(const KernelTask& task) const {
  if (task.best) return task.best->schedule;
  if (const auto& led = task.leader == KernelTask::kNone ? task.best : tasks_[task.leader].best;
      led && allows(task, led->schedule)) {
    // A tile that suits the leader's layouts may be far from suiting these.
    const auto misfit = [&](const KernelTask& of) {
      return estimate_ns(of.workload, led->schedule, options_) / of.estimate_ns;
    };
    if (misfit(task) < 1.2 * misfit(tasks_[task.leader])) return led->schedule;
  }
  const auto is_measured = [&](int stage) { return tasks_[stage].leader != KernelTask::kNone; };
  std::optional<Schedule> own = std::ranges::any_of(task.stages, is_measured)
                                    ? default_schedule(task.workload, options_)
                                    : task.untuned;
  if (!own || task.history->banned.empty() || allows(task, *own)) return own;
  for (const Schedule& schedule : schedule_space(task.workload, options_)) {
    if (!needs_timing(schedule) && allows(task, schedule)) return schedule;
  }
  return {};
}

}  // namespace graph_tune
