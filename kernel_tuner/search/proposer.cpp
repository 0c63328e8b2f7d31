#include "kernel_tuner/search/proposer.h"

#include <algorithm>

#include "kernel_tuner/records/autotvm.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

constexpr size_t kBatch = 8;
constexpr size_t kMaxHints = 2;
constexpr size_t kMaxAlgorithms = 4;
constexpr double kNearEstimate = 1.5;
constexpr double kWorthRetiming = 0.97;
constexpr size_t kMaxSpaces = 128;

// Those of the task's own layouts first, then the fastest.
std::vector<Record> best_hints(const ComputationHistory& history, const KernelTask& task) {
  std::vector<Record> hints;
  hints.reserve(history.hints.size());
  for (const auto& [layouts, hint] : history.hints) hints.push_back(hint);
  std::ranges::stable_sort(
      hints, {}, [&](const Record& hint) { return std::pair(hint.layouts != task.layouts, hint.ns); });
  hints.resize(std::min(hints.size(), kMaxHints));
  return hints;
}

}  // namespace

Proposer::Proposer(const TaskTable& tasks, History& history, const std::string& strategy, uint64_t seed)
    : tasks_(tasks), history_(history), strategy_(find_strategy(strategy)), random_(seed) {}

// That of a chain follows its stages' best schedules, so it is not kept.
const std::vector<Schedule>& Proposer::space_of(int number) {
  if (spaces_.size() >= kMaxSpaces) spaces_.clear();
  std::vector<Schedule>& space = spaces_[number];
  if (space.empty() || !tasks_[number].stages.empty())
    space = schedule_space(tasks_[number].workload, tasks_.space_options());
  return space;
}

std::vector<Schedule> Proposer::seeds(int number, const std::vector<Timing>& timings) {
  const KernelTask& task = tasks_[number];
  std::vector<Schedule> seeds;
  const auto add = [&](const std::optional<Schedule>& schedule) {
    if (schedule && tasks_.allows(task, *schedule)) seeds.push_back(*schedule);
  };
  if (task.leader == KernelTask::kNone) {
    for (const Record& hint : best_hints(history_.of(autotvm_key(task.workload)), task))
      add(nearest_to_autotvm(hint.schedule, space_of(number), tasks_.space_options().target));
    for (const Record& hint : best_hints(*task.family, task)) add(tasks_.read_schedule(task, hint.schedule));
  }
  add(tasks_.likeliest(task));
  if (!task.best) return seeds;
  // The leaders of this computation, and of those that differ from it only in their epilogues.
  for (int i = 0; i < tasks_.size(); ++i) {
    if (tasks_[i].leader == i && summary_of(tasks_[i].computation) == summary_of(task.computation))
      add(tasks_.likeliest(tasks_[i]));
  }
  if (!task.stages.empty()) add(default_schedule(task.workload, tasks_.space_options()));
  if (!task.stages.empty()) return seeds;
  // The estimate is weakest between algorithms, so the best of each that comes near gets a trial.
  std::vector<Schedule> heads;
  for (const Schedule& schedule : space_of(number)) {
    const auto is_alike = [&](const Schedule& other) { return shares_variant(schedule, other); };
    if (std::ranges::any_of(heads, is_alike)) continue;
    if (heads.size() == kMaxAlgorithms ||
        estimate_ns(task.workload, schedule, tasks_.space_options()) > task.estimate_ns * kNearEstimate)
      break;
    heads.push_back(schedule);
    if (std::ranges::none_of(timings, is_alike, &Timing::schedule)) add(schedule);
  }
  return seeds;
}

std::vector<Schedule> Proposer::propose(int number, size_t limit) {
  const KernelTask& task = tasks_[number];
  const std::vector<Timing> timings = tasks_.timings(task);
  std::unordered_set<uint64_t>& proposed = proposed_[number];
  const auto is_untried = [&](const Schedule& schedule) {
    const uint64_t hash = short_digest(to_string(schedule));
    return !task.history->timed.contains(hash) && !task.history->banned.contains(hash) &&
           !proposed.contains(hash);
  };
  std::vector<Schedule> picks;
  const auto pick = [&](const Schedule& schedule) {
    if (picks.size() < limit && (proposed.insert(short_digest(to_string(schedule))).second || !task.best))
      picks.push_back(schedule);
  };
  // The fastest was never checked if a faster one has since been ruled out.
  if (!timings.empty() &&
      (!task.best || timings[0].ns * (1 + margin_of(timings[0].schedule)) < task.best->ns * kWorthRetiming))
    pick(timings[0].schedule);
  for (const Schedule& schedule : seeds(number, timings)) {
    if (is_untried(schedule)) pick(schedule);
  }
  const size_t wanted = std::min(task.best ? kBatch : 1, limit);
  if (picks.size() >= wanted) return picks;
  std::vector<const Schedule*> untried;
  for (const Schedule& schedule : space_of(number)) {
    if (is_untried(schedule)) untried.push_back(&schedule);
  }
  if (untried.empty()) return picks;
  for (const Schedule* schedule :
       strategy_({task, timings, untried, tasks_.space_options(), random_}, wanted - picks.size()))
    pick(*schedule);
  return picks;
}

}  // namespace graph_tune
