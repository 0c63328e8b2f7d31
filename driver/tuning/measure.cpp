#include "driver/tuning/measure.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "driver/tuning/cost_table.h"
#include "kernel_tuner/probe.h"
#include "kernel_tuner/runner/run_jobs.h"

namespace graph_tune {
namespace {

// Without a budget, the search ends when a second of it promises less than this share of the network's time.
constexpr double kLeastRate = 0.0012;
// Where the phases end, as shares of the time or the trials.
constexpr double kExploring = 0.82;
constexpr double kBaselines = 0.92;
constexpr double kMeasuringPerSolving = 6;
constexpr int64_t kTrialsToSettle = 16;

std::set<std::string> chosen_computations(const Graph& graph, const std::vector<int>& numbers) {
  const std::vector<TuningTask> listed = tasks_of(graph);
  std::set<std::string> chosen;
  for (const int number : numbers) {
    if (number < 0 || number >= std::ssize(listed))
      throw InputError(
          fmt::format("there is no task {}: the model has {}, numbered from 0", number, listed.size()));
    chosen.insert(listed[number].computation);
  }
  return chosen;
}

bool ends_by_itself(const TuneOptions& options) { return !options.budget_s && !options.trials; }

bool is_baseline(SolverKind solver) {
  return solver == SolverKind::kGreedy || solver == SolverKind::kUniform;
}

}  // namespace

std::vector<SolverKind> baselines_of(const TuneOptions& options) {
  if (options.baselines) return {SolverKind::kGreedy, SolverKind::kUniform};
  const SolverKind solver = parse_solver(options.solver);
  return is_baseline(solver) ? std::vector{solver} : std::vector<SolverKind>();
}

Measurer::Measurer(NetworkTasks& network, Monitor& monitor, std::set<std::string> settled)
    : network_(network),
      monitor_(monitor),
      options_(monitor.options()),
      settled_(std::move(settled)),
      summary_{.threads = network.platform().threads} {}

void Measurer::begin() {
  const TaskTable& tasks = network_.tasks();
  std::set<std::string> chosen = chosen_computations(network_.graph(), options_.tasks);
  std::set<std::string> doubted;
  for (const KernelTask& task : tasks) {
    const bool is_chosen = chosen.empty() || tasks.is_among(task, chosen);
    if (is_chosen && task.family->latest_ms && (options_.remeasure || tasks.is_disturbed(task)))
      doubted.insert(task.computation);
    if (task.family->searched && ends_by_itself(options_)) settled_.insert(task.computation);
  }
  network_.history().reset(doubted);
  for (const std::string& computation : doubted) settled_.erase(computation);
  // Weights come back to a step from as far away as they do in this network; packed ones are often larger.
  const size_t weights_bytes = std::clamp(2 * network_.weights_bytes(), size_t{4} << 20, size_t{128} << 20);
  const TimingOptions timing{options_.number, options_.repeat, options_.min_repeat_ms, options_.timeout_s,
                             weights_bytes};
  const auto count = [this, kinds = std::set<Record::Failure>()](const Record& trial) mutable {
    monitor_.progress.trials = ++summary_.trials;
    summary_.failures += trial.kind == Record::Kind::kFailure ? 1 : 0;
    if (trial.kind == Record::Kind::kFailure && kinds.insert(trial.failure).second)
      monitor_.warn(fmt::format("a candidate for {} failed ({}): {}", trial.computation,
                                to_string(trial.failure), trial.detail));
  };
  kernels_.emplace(network_.tasks(), network_.history(), runner_of(options_),
                   SearchOptions{network_.platform(), timing, options_.strategy, options_.seed,
                                 options_.early_stopping, settled_, std::move(chosen), count});
}

double Measurer::default_seconds() const {
  std::set<std::string> computations;
  for (const Candidate& candidate : network_.selection().candidates()) {
    const bool is_kernel = candidate.workload.stages.size() == 1 && candidate.workload.operands.size() > 1;
    if (is_kernel) computations.insert(candidate.computation);
  }
  return std::min(22 + 0.3 * static_cast<double>(computations.size()), 45.0);
}

void Measurer::start_clock(double seconds) {
  start_s_ = monitor_.seconds();
  allowed_s_ = std::max(seconds, 1e-9);
  monitor_.enter_phase("measuring");
}

double Measurer::share_spent() const {
  const auto trials = static_cast<double>(monitor_.progress.trials) /
                      static_cast<double>(options_.trials.value_or(INT64_MAX));
  return std::max((monitor_.seconds() - start_s_) / allowed_s_, trials);
}

void Measurer::run_phase(Round round, SolverKind solver, double until) {
  KernelSearch& search = kernels_.value();
  Progress& progress = monitor_.progress;
  round.should_stop = [&] {
    const double elapsed = monitor_.seconds() - start_s_;
    progress.left_s = std::max(std::min(elapsed / std::max(share_spent(), 1e-3), allowed_s_) - elapsed, 0.0);
    monitor_.report();
    return elapsed >= allowed_s_;
  };
  const Stopwatch phase;
  for (double next_solve_s = 0; !round.should_stop() && share_spent() < until;) {
    const bool solves = phase.seconds() >= next_solve_s;
    if (solves) {
      const Stopwatch watch;
      const CostTable costs(network_);
      const double optimism = std::clamp(1.5 * (1 - share_spent() / kExploring), 0.0, 1.0);
      const auto price = [&](const KernelTask& task) {
        return round.completes && !search.is_settled(task) ? costs.price(task, false)
                                                           : price_of(search.hopeful_ns(task, optimism));
      };
      const Solution solution = network_.solve(network_.prices(price), solver);
      round.uses = network_.uses_of(solution);
      next_solve_s = phase.seconds() + kMeasuringPerSolving * watch.seconds();
    }
    round.seconds = std::min(0.8, allowed_s_ * (until - share_spent()));
    round.max_trials = options_.trials.value_or(INT64_MAX) - summary_.trials;
    if (!search.run_round(round)) {
      if (solves) break;
      next_solve_s = 0;
    }
    if (is_baseline(solver)) continue;
    progress.predicted_ms = 0;
    for (const auto& [task, uses] : round.uses)
      progress.predicted_ms += uses * network_.tasks()[task].ns / 1e6;
  }
  summary_.measure_s += phase.seconds();
}

bool Measurer::search(double reserve_s) {
  if (!monitor_.may_measure()) return false;
  begin();
  History& history = network_.history();
  const double granted_s = options_.budget_s.value_or(options_.trials ? 0 : default_seconds());
  if (history.network().searched_ns >= std::llround(granted_s * 1e9)) return false;
  if (const Rates& rates = network_.tasks().space_options().rates;
      !history.network().rates && rates != Rates()) {
    Record probe = history.new_record(Record::Kind::kProbe, kRatesProbe);
    probe.detail = to_string(rates);
    history.append(probe);
  }
  if (options_.budget_s) {
    start_clock(std::max(monitor_.seconds_left() - reserve_s, granted_s / 3));
  } else {
    start_clock(options_.trials ? INFINITY : granted_s);
  }
  const SolverKind asked = parse_solver(options_.solver);
  const SolverKind solver = is_baseline(asked) ? SolverKind::kAuto : asked;
  const double least_rate = ends_by_itself(options_) ? kLeastRate : 0;
  run_phase({.least_rate = least_rate}, solver, kExploring);
  for (const SolverKind baseline : baselines_of(options_))
    run_phase({.completes = true, .least_rate = INFINITY}, baseline, kBaselines);
  run_phase({.completes = true, .least_rate = least_rate}, solver, 1);
  const auto was_hindered = [](const KernelTask& task) { return !task.best && task.history->was_hindered; };
  if (summary_.failures == 0 || std::ranges::none_of(network_.tasks(), was_hindered)) record_end(granted_s);
  return true;
}

void Measurer::complete(SolverKind solver) {
  if (!kernels_) return;
  start_clock(options_.budget_s ? monitor_.seconds_left() / 3 : default_seconds() / 4);
  run_phase({.completes = true, .least_rate = INFINITY}, solver, 1);
}

// A full search also settles its well-tried computations for other networks.
void Measurer::record_end(double granted_s) {
  History& history = network_.history();
  const auto append = [&](const std::string& key) {
    history.append(history.new_record(Record::Kind::kSearch, key, std::llround(granted_s * 1e9)));
  };
  const bool is_full = granted_s >= default_seconds() && options_.winograd &&
                       options_.desired_layout.empty() && options_.pins.empty();
  for (const KernelTask& task : network_.tasks()) {
    if (is_full && !task.family->searched && task.family->trials() >= kTrialsToSettle)
      append(task.computation);
  }
  append(history.network().search_key);
}

}  // namespace graph_tune
