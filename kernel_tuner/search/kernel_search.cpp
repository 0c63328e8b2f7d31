#include "kernel_tuner/search/kernel_search.h"

#include <algorithm>
#include <cmath>

#include "kernel_tuner/records/record_text.h"
#include "support/stopwatch.h"

namespace graph_tune {
namespace {

// Shares of a task's time that a job is hoped to save.
constexpr double kHopeOfNewComputation = 0.3;
constexpr double kHopeOfNewLayouts = 0.05;
constexpr double kHopeOfSearch = 0.06;
constexpr double kHopeLeft = 0.5;  // after a job without a gain
constexpr double kLastHope = 0.003;

constexpr double kGain = 0.985;
constexpr double kHeavyShare = 0.01;  // such a task has each algorithm surveyed
constexpr int kTrialsOfAJob = 8;
constexpr int kMaxFruitlessJobs = 4;
constexpr double kRateSpread = 5;  // within a round, lest good bids wait for poor ones

// A rough guess, which the pace corrects.
double job_seconds(const KernelTask& task, Effort effort) {
  const double compilations = effort == Effort::kGlance ? 1 : 2.5;
  const double runs = effort == Effort::kSearch ? 40 : 20 * compilations;
  return 0.01 + 0.04 * compilations * static_cast<double>(task.workload.stages.size()) +
         runs * task.ns * 1e-9;
}

}  // namespace

KernelSearch::KernelSearch(TaskTable& tasks, History& history, Records& records, RunJobs run,
                           SearchOptions options)
    : tasks_(tasks),
      history_(history),
      records_(records),
      run_(std::move(run)),
      options_(std::move(options)),
      proposer_(tasks, history, options_.strategy, options_.seed) {
  tasks_.update();
  for (int i = 0; i < tasks_.size(); ++i) {
    proposer_.observe(i);
    // Records do not say when the last gain was; about half of a search's jobs bring none.
    progress_[tasks_[i].computation].idle_jobs =
        static_cast<int>(tasks_[i].family->trials() / kTrialsOfAJob / 2);
  }
}

bool KernelSearch::is_settled(const KernelTask& task) const {
  const auto is_listed = [&](int stage) { return options_.settled.contains(tasks_[stage].computation); };
  return options_.settled.contains(task.computation) ||
         (!task.stages.empty() && std::ranges::all_of(task.stages, is_listed));
}

bool KernelSearch::is_open(int number) const {
  const auto fruitless = fruitless_jobs_.find(number);
  return std::isfinite(tasks_[number].ns) && !exhausted_.contains(number) &&
         !options_.excluded.contains(tasks_[number].computation) &&
         (fruitless == fruitless_jobs_.end() || fruitless->second < kMaxFruitlessJobs);
}

bool KernelSearch::was_hindered() const {
  return std::ranges::any_of(fruitless_jobs_, [&](const auto& entry) {
    const KernelTask& task = tasks_[entry.first];
    return !task.best && task.history->records > std::ssize(task.history->banned);
  });
}

bool KernelSearch::lags(const KernelTask& task) const {
  if (!task.best || task.leader == KernelTask::kNone) return false;
  const Timing& led = *tasks_[task.leader].best;
  return led.ns < task.ns * kGain && !task.history->timed.contains(text_hash(to_string(led.schedule))) &&
         tasks_.allows(task, led.schedule);
}

double KernelSearch::cautious_ns(const KernelTask& task) const {
  if (task.best) return task.ns;
  return task.ns * (is_settled(task) ? 1.25 : 1.1);
}

double KernelSearch::hopeful_ns(const KernelTask& task, double optimism) const {
  if (is_settled(task)) return cautious_ns(task);
  // A computation that has had few trials will gain from more, and so will layouts that lack its leader's.
  const double youth = std::exp(-static_cast<double>(task.family->trials()) / 20);
  const double own_youth = task.best ? std::exp(-static_cast<double>(task.history->timed.size()) / 4) : 1;
  const double ns = lags(task) ? std::min(task.ns, tasks_.ns_like_leader(task)) : task.ns;
  return ns * (1 - optimism * (0.1 * youth + 0.05 * own_youth));
}

// A chain is built around its stages' schedules, so a heavy one waits until those have had some search.
std::map<int, double> KernelSearch::shares_of(const Round& round) const {
  double total = 0;
  for (const auto& [number, uses] : round.uses)
    total += std::isfinite(tasks_[number].ns) ? uses * tasks_[number].ns : 0;
  std::map<int, double> shares;
  for (const auto& [number, uses] : round.uses) {
    const KernelTask& task = tasks_[number];
    const double share = uses * task.ns / total;
    bool waits = false;
    for (const int stage : task.stages) {
      const KernelTask& part = tasks_[stage];
      const double part_share = uses * part.ns / total;
      const bool is_ready = part.leader != KernelTask::kNone &&
                            (part_share < kHeavyShare || part.family->trials() >= kTrialsOfAJob);
      if (round.aim != Round::Aim::kExplore || is_ready || !is_open(stage) || is_settled(part)) continue;
      const int measured = part.leader == KernelTask::kNone ? stage : part.leader;
      if (!bid_for(measured, part_share, round)) continue;
      shares[measured] += part_share;
      waits = true;
    }
    if (!waits) shares[number] += share;
  }
  return shares;
}

std::optional<KernelSearch::Bid> KernelSearch::bid_for(int number, double share, const Round& round) const {
  const KernelTask& task = tasks_[number];
  if (!is_open(number) || (is_settled(task) && (task.best || round.aim == Round::Aim::kCost))) return {};
  Bid bid{number, Effort::kGlance};
  double hope = kHopeOfNewLayouts;
  if (task.best) {
    const Progress& progress = progress_.at(task.computation);
    if (round.aim == Round::Aim::kCost || progress.idle_trials >= options_.early_stopping.value_or(INT32_MAX))
      return {};
    bid.effort = Effort::kSearch;
    hope = kHopeOfSearch * std::pow(kHopeLeft, progress.idle_jobs) + kLastHope / (1 + progress.idle_jobs);
    if (lags(task)) {
      bid.effort = Effort::kGlance;
      hope = std::max(hope, 1 - tasks_.ns_like_leader(task) / task.ns);
    }
  } else if (task.leader == KernelTask::kNone) {
    if (share >= kHeavyShare && round.aim == Round::Aim::kExplore) bid.effort = Effort::kSurvey;
    hope = kHopeOfNewComputation;
  }
  bid.seconds = pace_ * job_seconds(task, bid.effort);
  bid.rate = share * hope / bid.seconds;
  const bool is_owed = !task.best && round.aim != Round::Aim::kExplore;
  if (is_owed) bid.rate += 1;
  return is_owed || bid.rate >= round.least_rate ? std::optional(bid) : std::nullopt;
}

// All layouts are timed beside the computation's leader, and a new chain beside its stages, because those are
// what the solver will compare them with.
Job KernelSearch::job_for(int number, std::vector<Schedule> schedules) const {
  const KernelTask& task = tasks_[number];
  Job job{options_.platform, options_.timing, task.workload, std::move(schedules)};
  std::vector<int> anchors = {task.leader == KernelTask::kNone && task.best ? number : task.leader};
  if (anchors[0] == KernelTask::kNone) {
    anchors.clear();
    for (const int stage : task.stages) anchors.push_back(tasks_[stage].leader);
  }
  for (const int anchor : anchors) {
    if (anchor == KernelTask::kNone) continue;
    if (const auto& best = tasks_[anchor].best)
      job.anchors.push_back({tasks_[anchor].workload, best->schedule, std::llround(best->ns)});
  }
  if (task.best) job.best_ns = std::llround(task.best->ns);
  return job;
}

void KernelSearch::record(const Job& job, const std::vector<Record>& records) {
  std::set<std::string> asked;
  for (const Schedule& schedule : job.schedules) asked.insert(to_string(schedule));
  const std::string key = computation_key(job.workload) + layout_key(job.workload);
  for (const Record& record : records) {
    records_.append(record);
    history_.add(record);
    if (record.computation + record.layouts != key || asked.erase(record.schedule) == 0) continue;
    ++trials_;
    if (record.kind != Record::Kind::kFailure) continue;
    ++failures_;
    first_failures_.try_emplace(record.failure, record);
  }
}

void KernelSearch::run_jobs(const std::vector<int>& numbers, const std::vector<Job>& jobs,
                            const Round& round) {
  run_(jobs, {[&](size_t job, const auto& records) { record(jobs[job], records); }, round.should_stop});
  tasks_.update();
  for (size_t i = 0; i < jobs.size(); ++i) {
    const KernelTask& task = tasks_[numbers[i]];
    proposer_.observe(numbers[i]);
    if (!task.best) ++fruitless_jobs_[numbers[i]];
    if (!task.best || jobs[i].best_ns == 0) continue;
    const bool gained = task.ns < static_cast<double>(jobs[i].best_ns) * kGain;
    Progress& progress = progress_[task.computation];
    const bool is_glance = jobs[i].schedules.size() == 1;
    if (!is_glance) progress.idle_jobs = gained ? progress.idle_jobs / 2 : progress.idle_jobs + 1;
    progress.idle_trials = gained ? 0 : progress.idle_trials + std::ssize(jobs[i].schedules);
  }
}

bool KernelSearch::run_round(const Round& round) {
  const Stopwatch watch;
  std::vector<Bid> bids;
  for (const auto& [number, share] : shares_of(round)) {
    if (const auto bid = bid_for(number, share, round)) bids.push_back(*bid);
  }
  std::ranges::stable_sort(bids, std::greater(), &Bid::rate);

  std::vector<int> numbers;
  std::vector<Job> jobs;
  double seconds = 0;
  int64_t trials_left = round.max_trials;
  for (const Bid& bid : bids) {
    // A few jobs are needed to keep all cores compiling.
    const bool is_poor = jobs.size() >= 3 && bid.rate * kRateSpread < bids.front().rate;
    if ((!jobs.empty() && seconds >= round.seconds) || is_poor || trials_left <= 0) break;
    const KernelTask& task = tasks_[bid.task];
    const int64_t patience =
        options_.early_stopping.value_or(INT32_MAX) - progress_[task.computation].idle_trials;
    std::vector<Schedule> schedules =
        proposer_.propose(bid.task, bid.effort, std::clamp<int64_t>(patience, 1, trials_left));
    if (schedules.empty()) {
      exhausted_.insert(bid.task);
      continue;
    }
    trials_left -= std::ssize(schedules);
    seconds += bid.seconds;
    numbers.push_back(bid.task);
    jobs.push_back(job_for(bid.task, std::move(schedules)));
  }
  if (jobs.empty())
    return !bids.empty() && trials_left > 0;  // a chain may have waited for an exhausted stage
  run_jobs(numbers, jobs, round);
  pace_ = std::clamp(pace_ * std::pow(watch.seconds() / seconds, 0.25), 0.02, 3.0);
  return true;
}

}  // namespace graph_tune
