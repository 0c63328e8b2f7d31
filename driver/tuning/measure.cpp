#include "driver/tuning/measure.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "driver/tuning/step_times.h"

namespace graph_tune {
namespace {

// Without a budget, the search ends when a second of it promises less than this share of the network's time.
constexpr double kLeastRate = 0.0012;
// Where the phases end, as shares of the time or the trials.
constexpr double kExploring = 0.78;
constexpr double kCompleting = 0.88;
constexpr double kBaselines = 0.96;
constexpr double kMeasuringPerSolving = 6;
constexpr int64_t kTrialsToSettle = 16;
constexpr double kDoubtOfUnrehearsed = 1.03;

RunJobs through(const Runner& runner) {
  return [runner](const std::vector<Job>& jobs, const JobEvents& events) {
    std::vector<std::string> texts;
    texts.reserve(jobs.size());
    for (const Job& job : jobs) texts.push_back(serialise(job));
    const std::vector<std::string> results = runner.run(texts);
    if (results.size() != jobs.size()) {
      throw InputError(
          fmt::format("the runner returned {} results for {} jobs", results.size(), jobs.size()));
    }
    for (size_t i = 0; i < jobs.size(); ++i) {
      std::vector<Record> records = split_records(results[i]);
      for (size_t k = 0; results[i].empty() && k < jobs[i].schedules.size(); ++k) {
        records.push_back(
            failure_record(jobs[i], jobs[i].schedules[k], Record::Failure::kLost, "the runner lost the job"));
      }
      events.records(i, records);
    }
  };
}

RunJobs runner_of(const TuneOptions& options) {
  if (options.runner) return through(*options.runner);
  return [local = std::make_shared<LocalRunner>(options.build, options.parallel)](
             std::vector<Job> jobs, const JobEvents& events) { local->run(std::move(jobs), events); };
}

// Everything but the chosen tasks, and the chains that are made of them.
std::set<std::string> excluded_computations(const Session& session) {
  if (session.options.tasks.empty()) return {};
  const std::vector<TuningTask> listed = tasks_of(session.graph);
  std::set<std::string> chosen;
  for (const int number : session.options.tasks) {
    if (number < 0 || number >= std::ssize(listed)) {
      throw InputError(
          fmt::format("there is no task {}: the model has {}, numbered from 0", number, listed.size()));
    }
    chosen.insert(listed[number].computation);
  }
  std::set<std::string> excluded;
  const auto is_chosen = [&](int number) { return chosen.contains(session.tasks[number].computation); };
  for (int i = 0; i < session.tasks.size(); ++i) {
    const KernelTask& task = session.tasks[i];
    if (task.stages.empty() ? !is_chosen(i) : !std::ranges::all_of(task.stages, is_chosen))
      excluded.insert(task.computation);
  }
  return excluded;
}

bool ends_by_itself(const TuneOptions& options) { return !options.budget_s && !options.trials; }

}  // namespace

Measurer::Measurer(Session& session, std::set<std::string> settled)
    : session_(session), settled_(std::move(settled)) {}

bool Measurer::may_measure() const { return session_.options.budget_s != 0 && session_.options.trials != 0; }

KernelSearch& Measurer::kernels() {
  if (kernels_) return *kernels_;
  const TuneOptions& options = session_.options;
  for (int i = 0; ends_by_itself(options) && i < session_.tasks.size(); ++i) {
    if (session_.tasks[i].family->searched_ns >= 0) settled_.insert(session_.tasks[i].computation);
  }
  // Weights come back to a step from as far away as they do in this network; packed ones are often larger.
  const size_t weights_bytes = std::clamp(2 * session_.weights_bytes, size_t{4} << 20, size_t{128} << 20);
  const TimingOptions timing{options.number, options.repeat, options.min_repeat_ms, options.timeout_s,
                             weights_bytes};
  return kernels_.emplace(session_.tasks, session_.history, session_.records, runner_of(options),
                          SearchOptions{session_.platform, timing, options.strategy, options.seed,
                                        options.early_stopping, settled_, excluded_computations(session_)});
}

double Measurer::default_seconds() const {
  std::set<std::string> computations;
  for (const Candidate& candidate : session_.selection.candidates()) {
    const bool is_kernel = candidate.workload.stages.size() == 1 && candidate.workload.operands.size() > 1;
    if (is_kernel) computations.insert(candidate.computation);
  }
  return std::min(26 + 0.4 * static_cast<double>(computations.size()), 70.0);
}

void Measurer::start_clock(double seconds) {
  start_s_ = session_.watch.seconds();
  allowed_s_ = std::max(seconds, 1e-9);
  session_.enter_phase("measuring");
}

double Measurer::share_spent() const {
  const auto trials = static_cast<double>(session_.progress.trials) /
                      static_cast<double>(session_.options.trials.value_or(INT64_MAX));
  return std::max((session_.watch.seconds() - start_s_) / allowed_s_, trials);
}

void Measurer::run_phase(Round::Aim aim, SolverKind solver, double until) {
  KernelSearch& search = kernels();
  Progress& progress = session_.progress;
  Round round{.aim = aim, .least_rate = ends_by_itself(session_.options) ? kLeastRate : 0};
  round.should_stop = [&] {
    progress.trials = search.trials();
    const double elapsed = session_.watch.seconds() - start_s_;
    progress.left_s = std::max(elapsed / std::max(share_spent(), 1e-3) - elapsed, 0.0);
    if (std::isfinite(allowed_s_))
      progress.left_s = std::min(progress.left_s, std::max(allowed_s_ - elapsed, 0.0));
    session_.report();
    return elapsed >= allowed_s_;
  };
  double next_solve_s = 0;
  while (!round.should_stop() && share_spent() < until) {
    const bool solves = session_.watch.seconds() >= next_solve_s;
    if (solves) {
      const Stopwatch watch;
      const double optimism = std::clamp(1.5 * (1 - share_spent() / kExploring), 0.0, 1.0);
      const auto cost_of = [&](const KernelTask& task) {
        return aim == Round::Aim::kExplore ? search.hopeful_ns(task, optimism) : search.cautious_ns(task);
      };
      round.uses = session_.uses_of(session_.selection.solve(session_.prices(cost_of), solver));
      next_solve_s = session_.watch.seconds() + kMeasuringPerSolving * watch.seconds();
    }
    round.seconds = std::min(0.8, allowed_s_ * (until - share_spent()));
    round.max_trials = session_.options.trials.value_or(INT64_MAX) - search.trials();
    if (!search.run_round(round)) {
      if (solves) break;
      next_solve_s = 0;
    }
    if (aim == Round::Aim::kCost) continue;
    progress.predicted_ms = 0;
    for (const auto& [task, uses] : round.uses) progress.predicted_ms += uses * session_.tasks[task].ns / 1e6;
  }
  progress.trials = search.trials();
}

void Measurer::search(double reserve_s) {
  const TuneOptions& options = session_.options;
  const double granted_s = options.budget_s.value_or(options.trials ? 0 : default_seconds());
  if (!may_measure() || session_.history.of(session_.search_key).searched_ns >= std::llround(granted_s * 1e9))
    return;
  kernels();
  if (options.budget_s) {
    start_clock(std::max(granted_s - reserve_s - session_.watch.seconds(), granted_s / 3));
  } else {
    start_clock(options.trials ? INFINITY : granted_s);
  }
  const SolverKind solver = steering_solver();
  run_phase(Round::Aim::kExplore, solver, kExploring);
  run_phase(Round::Aim::kComplete, solver, kCompleting);
  run_phase(Round::Aim::kCost, SolverKind::kGreedy, kBaselines);
  run_phase(Round::Aim::kCost, SolverKind::kUniform, kBaselines);
  run_phase(Round::Aim::kComplete, solver, 1);
  spent_s_ += session_.watch.seconds() - start_s_;
  warn_of_failures();
  if (!kernels().was_hindered()) record_end(granted_s);
}

void Measurer::complete() {
  if (!may_measure()) return;
  const auto& budget_s = session_.options.budget_s;
  start_clock(budget_s ? (*budget_s - session_.watch.seconds()) / 2 : default_seconds() / 4);
  run_phase(Round::Aim::kComplete, session_.solver, 1);
  spent_s_ += session_.watch.seconds() - start_s_;
}

// A full search also settles its well-tried computations for other networks.
void Measurer::record_end(double granted_s) {
  const auto append = [&](const std::string& computation) {
    Record record = new_record(session_.platform, Record::Kind::kSearch, computation);
    record.ns = std::llround(granted_s * 1e9);
    session_.append(record);
  };
  const TuneOptions& options = session_.options;
  const bool is_full = granted_s >= default_seconds() && options.winograd && options.desired_layout.empty() &&
                       options.pins.empty();
  for (int i = 0; is_full && i < session_.tasks.size(); ++i) {
    const KernelTask& task = session_.tasks[i];
    if (task.family->searched_ns < 0 && task.family->trials() >= kTrialsToSettle) append(task.computation);
  }
  append(session_.search_key);
}

void Measurer::warn_of_failures() const {
  for (const auto& [failure, record] : kernels_->first_failures()) {
    session_.warn(fmt::format("some candidates failed ({}), the first for {}: {}", to_string(failure),
                              record.computation, record.detail));
  }
}

SolverKind Measurer::steering_solver() const {
  const bool is_baseline = session_.solver == SolverKind::kGreedy || session_.solver == SolverKind::kUniform;
  return is_baseline ? SolverKind::kAuto : session_.solver;
}

std::vector<Price> Measurer::final_prices() {
  std::vector<Price> prices = lone_prices();
  return in_network(session_, std::move(prices), stored_step_times(session_), kDoubtOfUnrehearsed);
}

std::vector<Price> Measurer::lone_prices() {
  const KernelSearch& search = kernels();
  // Where nothing was to be measured, caution would only inflate the prediction.
  return session_.prices(
      [&](const KernelTask& task) {
        return task.leader == KernelTask::kNone && !may_measure() ? task.ns : search.cautious_ns(task);
      },
      [&](const KernelTask& task) { return session_.tasks.likeliest(task); });
}

SearchSummary Measurer::summary() const {
  return {kernels_ ? kernels_->trials() : 0, kernels_ ? kernels_->failures() : 0, spent_s_,
          session_.progress.predicted_ms, session_.platform.threads};
}

}  // namespace graph_tune
