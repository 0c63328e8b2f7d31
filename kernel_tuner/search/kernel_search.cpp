#include "kernel_tuner/search/kernel_search.h"

#include <algorithm>
#include <cmath>

#include "support/hash.h"
#include "support/stopwatch.h"

namespace graph_tune {
namespace {

// Shares of a task's time that a job is hoped to save.
constexpr double kHopeOfNewComputation = 0.3;
constexpr double kHopeOfNewLayouts = 0.05;
constexpr double kHopeOfSearch = 0.06;
constexpr double kHopeLeft = 0.5;  // after a job without a gain
constexpr double kLastHope = 0.003;

constexpr double kWorthANewLayout = 1.25;  // of a settled computation
constexpr double kHeavyShare = 0.01;
constexpr double kGain = 0.985;
constexpr int kTrialsOfAJob = 8;
constexpr int kMaxFruitlessJobs = 4;

// A rough guess, which the pace corrects.
double job_seconds(const KernelTask& task) {
  const auto stages = static_cast<double>(task.workload.stages.size());
  return task.best ? 0.01 + 0.1 * stages + 40e-9 * task.ns : 0.01 + 0.04 * stages + 20e-9 * task.ns;
}

}  // namespace

KernelSearch::KernelSearch(TaskTable& tasks, History& history, RunJobs run, SearchOptions options)
    : tasks_(tasks),
      history_(history),
      run_(std::move(run)),
      options_(std::move(options)),
      proposer_(tasks, history, options_.strategy, options_.seed),
      fruitless_jobs_(tasks.size()) {
  tasks_.update();
  // Records do not say when the last gain was; about half of a search's jobs bring none.
  for (const KernelTask& task : tasks_)
    idle_[task.computation].jobs = static_cast<int>(task.family->trials() / kTrialsOfAJob / 2);
}

double KernelSearch::lag_of(const KernelTask& task) const {
  if (!task.best || task.leader == KernelTask::kNone) return 0;
  const KernelTask& leader = tasks_[task.leader];
  const Schedule& schedule = leader.best.value().schedule;
  const bool may_follow = leader.ns < task.ns * kGain &&
                          !task.history->timed.contains(short_digest(to_string(schedule))) &&
                          tasks_.allows(task, schedule);
  return may_follow ? std::max(0.0, 1 - task.estimate_ns * leader.ns / (leader.estimate_ns * task.ns)) : 0;
}

double KernelSearch::hopeful_ns(const KernelTask& task, double optimism) const {
  if (is_settled(task)) return task.best ? task.ns : task.ns * kWorthANewLayout;
  // A computation, or one pair of its layouts, that has had few trials will gain from more.
  const double youth = std::exp(-static_cast<double>(task.family->trials()) / 20);
  const double own_youth = task.best ? std::exp(-static_cast<double>(task.history->timed.size()) / 4) : 1;
  return task.ns * (1 - lag_of(task)) * (1 - optimism * (0.1 * youth + 0.05 * own_youth));
}

// A chain is built around its stages' schedules and timed beside them, so it waits until those are measured,
// and the heavy ones searched.
std::map<int, double> KernelSearch::shares_of(const Round& round) const {
  double total = 0;
  for (const auto& [number, uses] : round.uses) total += uses * tasks_[number].ns;
  std::map<int, double> shares;
  for (const auto& [number, uses] : round.uses) {
    bool waits = false;
    for (const int stage : round.completes ? std::vector<int>() : tasks_[number].stages) {
      const KernelTask& part = tasks_[stage];
      const int measured = part.leader == KernelTask::kNone ? stage : part.leader;
      const double share = uses * part.ns / total;
      const bool is_ready =
          part.leader != KernelTask::kNone && (share < kHeavyShare || part.family->trials() >= kTrialsOfAJob);
      if (is_ready || is_settled(part) || rate_of(measured, share, round) < 0) continue;
      shares[measured] += share;
      waits = true;
    }
    if (!waits) shares[number] += uses * tasks_[number].ns / total;
  }
  return shares;
}

double KernelSearch::rate_of(int number, double share, const Round& round) const {
  const KernelTask& task = tasks_[number];
  const Idleness& idle = idle_.at(task.computation);
  const bool is_done = is_settled(task) || idle.trials >= options_.early_stopping.value_or(INT32_MAX);
  const bool is_chosen = options_.chosen.empty() || tasks_.is_among(task, options_.chosen);
  if (!is_chosen || fruitless_jobs_[number] >= kMaxFruitlessJobs || (task.best && is_done)) return -1;
  double hope = task.leader == KernelTask::kNone ? kHopeOfNewComputation : kHopeOfNewLayouts;
  if (task.best) hope = kHopeOfSearch * std::pow(kHopeLeft, idle.jobs) + kLastHope / (1 + idle.jobs);
  const double rate = share * std::max(hope, lag_of(task)) / (pace_ * job_seconds(task));
  if (!task.best && round.completes) return 1 + rate;
  return rate >= round.least_rate ? rate : -1;
}

// All layouts are timed beside the computation's leader, and a new chain beside its stages, because those are
// what the solver will compare them with.
Job KernelSearch::job_for(int number, std::vector<Schedule> schedules) const {
  const KernelTask& task = tasks_[number];
  Job job{options_.platform, options_.timing, task.workload, std::move(schedules)};
  for (const int anchor : task.leader != KernelTask::kNone ? std::vector{number} : task.stages) {
    if (tasks_[anchor].leader == KernelTask::kNone) continue;
    const KernelTask& leader = tasks_[tasks_[anchor].leader];
    job.anchors.push_back({leader.workload, leader.best.value().schedule, std::llround(leader.ns)});
  }
  if (task.best) job.best_ns = std::llround(task.best->ns);
  return job;
}

void KernelSearch::record(const Job& job, const std::vector<Record>& records) {
  std::set<std::string> asked;
  for (const Schedule& schedule : job.schedules) asked.insert(to_string(schedule));
  const std::string key = computation_key(job.workload) + layout_key(job.workload);
  for (const Record& record : records) {
    history_.append(record);
    if (record.computation + record.layouts == key && asked.erase(record.schedule) > 0)
      options_.on_trial(record);
  }
}

void KernelSearch::note_outcome(const Job& job) {
  const int number = tasks_.find(job.workload);
  const KernelTask& task = tasks_[number];
  if (!task.best) ++fruitless_jobs_[number];
  if (!task.best || job.best_ns == 0) return;
  Idleness& idle = idle_[task.computation];
  const bool gained = task.ns < static_cast<double>(job.best_ns) * kGain;
  idle =
      gained ? Idleness{idle.jobs / 2, 0} : Idleness{idle.jobs + 1, idle.trials + std::ssize(job.schedules)};
}

bool KernelSearch::run_round(const Round& round) {
  const Stopwatch watch;
  std::multimap<double, int, std::greater<>> bids;  // tasks by rate
  for (const auto& [number, share] : shares_of(round)) {
    if (const double rate = rate_of(number, share, round); rate >= 0) bids.emplace(rate, number);
  }
  std::vector<Job> jobs;
  double seconds = 0;
  int64_t trials_left = round.max_trials;
  for (const auto& [rate, number] : bids) {
    if ((!jobs.empty() && seconds >= round.seconds) || trials_left <= 0) break;
    const int64_t patience =
        options_.early_stopping.value_or(INT32_MAX) - idle_[tasks_[number].computation].trials;
    std::vector<Schedule> schedules = proposer_.propose(
        number, lag_of(tasks_[number]) > 0 ? 1 : std::clamp<int64_t>(patience, 1, trials_left));
    if (schedules.empty()) {
      fruitless_jobs_[number] = kMaxFruitlessJobs;
      continue;
    }
    trials_left -= std::ssize(schedules);
    seconds += pace_ * job_seconds(tasks_[number]);
    jobs.push_back(job_for(number, std::move(schedules)));
  }
  if (jobs.empty())
    return !bids.empty() && trials_left > 0;  // a chain may have waited for an exhausted stage
  run_(jobs, {[&](size_t job, const auto& records) { record(jobs[job], records); }, round.should_stop});
  tasks_.update();
  for (const Job& job : jobs) note_outcome(job);
  pace_ = std::clamp(pace_ * std::pow(watch.seconds() / seconds, 0.25), 0.02, 3.0);
  return true;
}

}  // namespace graph_tune
