#include "driver/tuning/phases.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "codegen/targets.h"
#include "driver/model.h"
#include "driver/tuning/cost_table.h"
#include "driver/tuning/measure.h"
#include "driver/tuning/memory_limit.h"
#include "graph/dtype.h"
#include "support/cores.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

constexpr double kProfileSeconds = 1.5;
constexpr double kRaceSeconds = 2.5;
constexpr double kTimingSeconds = 0.4;
constexpr double kNotableError = 1e-4;
constexpr const char* kUntuned = "untuned";

class Phases {
 public:
  Phases(const Model& model, NetworkTasks& network, Monitor& monitor, NetworkTimer& timer,
         ErrorBudget* budget, std::set<std::string> settled)
      : model_(model),
        network_(network),
        monitor_(monitor),
        options_(monitor.options()),
        timer_(timer),
        budget_(budget),
        measurer_(network, monitor, std::move(settled)) {}

  TuneResult run() && {
    prepare_testbed();  // inputs that the model refuses are found out before the measuring
    if (budget_ != nullptr) {
      network_.tasks().update();
      select(SolverKind::kAuto);  // so that the measuring is near the plan that will keep to the budget
      monitor_.restart_clock();   // like the calibration, that is no part of the time for measuring
    }
    const double finishing_s = 3 + static_cast<double>(network_.weights_bytes()) / 20e6;
    const bool searched = measurer_.search(std::min(finishing_s, 0.3 * options_.budget_s.value_or(INFINITY)));
    const int limit = network_.tasks().max_inexactness();
    solve_and_check(limit, searched);
    // Once a tuning has ended with a config, the records decide alone, so that the same command writes it
    // again.
    const bool is_open =
        monitor_.may_measure() && (searched || !network_.history().network().lost.contains(key()));
    if (const auto baselines = baselines_of(options_);
        !searched && !baselines.empty() && (is_open || options_.baselines)) {
      for (const SolverKind baseline : baselines) measurer_.complete(baseline);
      solve_and_check(limit, is_open);
    }
    if (is_open && why_no_race().empty() && profile()) solve_and_check(limit, true);
    race(is_open);
    result_.search = measurer_.summary();
    result_.search.predicted_ms = result_.predicted_ms;
    result_.search.disturbed = disturbed_ || network_.is_disturbed();
    return std::move(result_);
  }

 private:
  void prepare_testbed() {
    if (const Target& target = network_.platform().target; !host_can_run(target)) {
      why_no_testbed_ = "this machine cannot run the target's code";
      return monitor_.warn(
          fmt::format("this machine cannot run code for {}, so the config is neither checked nor timed here",
                      target.cpu));
    }
    monitor_.progress.phase = "checking";
    const auto prepare = [&](const NamedTensors& named) {
      const std::vector<Tensor> inputs = in_order(model_.inputs(), named);
      // Under a budget, plans are verified on its samples instead.
      if (budget_ != nullptr) return void(testbed_.emplace(network_, monitor_, timer_, inputs));
      testbed_.emplace(network_, monitor_, timer_, inputs,
                       ReferenceOutputs(model_.impl().imported, monitor_, inputs));
    };
    std::string refusal;
    for (const FillMode mode : {FillMode::kRandom, FillMode::kZeros, FillMode::kOnes}) {
      try {
        return prepare(inputs_with_settings(mode));
      } catch (const InputError& error) {
        if (mode == FillMode::kOnes && !options_.inputs.empty()) throw;
        refusal = error.what();
      }
    }
    check_requirements(network_.graph(), model_.impl().dimensions(model_.impl().shapes));
    why_no_testbed_ = "the model refuses made-up inputs";
    monitor_.warn(
        fmt::format("{} ({}), so the config is neither checked nor timed, and has only direct algorithms; "
                    "pass real ones with --inputs",
                    why_no_testbed_, refusal));
    network_.tasks().set_max_inexactness(0);
  }

  // What was not given is noise, but for the inputs that may be indices, sizes or scales, and that a model
  // does not take at random. Those are filled by `mode`. A lone integer is never left to chance, since a
  // count of 0 would leave nothing to check.
  NamedTensors inputs_with_settings(FillMode mode) const {
    constexpr int64_t kLongestSetting = 8;
    NamedTensors inputs = fill_inputs(model_.inputs(), options_.inputs, FillMode::kRandom, options_.seed);
    std::erase_if(inputs, [&](const auto& input) {
      const TensorType& type = input.second.type();
      const bool is_setting = is_real(type.dtype)
                                  ? mode == FillMode::kOnes && type.elements() <= kLongestSetting
                                  : mode != FillMode::kRandom || type.elements() == 1;
      return is_setting && !options_.inputs.contains(input.first);
    });
    return fill_inputs(model_.inputs(), std::move(inputs), mode == FillMode::kZeros ? mode : FillMode::kOnes);
  }

  Solution solve(SolverKind solver) const {
    if (options_.max_memory) return solve_within(network_, solver, *options_.max_memory);
    return network_.solve(CostTable(network_).prices(), solver);
  }

  Solution select(SolverKind solver) {
    if (budget_ == nullptr) return solve(solver);
    return budget_->search([&](double error_limit) {
      network_.set_error_limit(error_limit);
      return solve(solver);
    });
  }

  // Why the solution fails its check, or "".
  std::string finding() {
    if (budget_ != nullptr && !budget_->is_kept_by(solution_.config)) {
      const ErrorBudget::Errors& errors = budget_->verify(solution_.config);
      return fmt::format("the error is {:.3g}", errors.worst) +
             (errors.with_margin > errors.worst
                  ? fmt::format(", or {:.3g} with the margin for harder requests", errors.with_margin)
                  : "");
    }
    if (!testbed_ || testbed_->passes(plans_[0], solution_.config)) return "";
    return fmt::format("an output is off by {:.1e} of its largest value", plans_[0].error.value_or(0));
  }

  // Drops the least exact schedules until the check passes.
  void solve_and_check(int limit, bool may_measure) {
    const SolverKind solver = parse_solver(options_.solver);
    network_.tasks().set_max_inexactness(limit);
    for (;;) {
      monitor_.enter_phase("checking");
      const Stopwatch watch;
      solution_ = select(solver);
      result_.solve_s = watch.seconds();
      const Stopwatch compiling;
      plans_.clear();
      if (testbed_) plans_.push_back(testbed_->compile(solution_.config));
      compile_s_ = compiling.seconds();
      const std::string finding = this->finding();
      if (finding.empty()) return;
      if (solution_.error > 0)
        throw InputError(fmt::format(
            "the pinned encodings alone miss the error budget, so no config was written: {}", finding));
      const Plan plan = network_.plan_of(solution_.config);
      const Step* worst = least_exact_step(plan);
      // An output that is rounding noise, or random, misses any budget.
      if (worst == nullptr && budget_ != nullptr)
        return monitor_.warn(fmt::format("{} even in fp32, so the config is all fp32", finding));
      if (worst == nullptr)
        throw std::runtime_error("the tuned network failed its check, so no config was written: " + finding);
      const int side = inexactness(worst->schedule, worst->workload);
      monitor_.warn(fmt::format("{}; solving again without {} tiles of side {}", finding,
                                inexact_algorithm(worst->schedule), side));
      network_.tasks().set_max_inexactness(side - 1);
      if (may_measure) measurer_.complete(solver);
    }
  }

  std::string key() const { return "config #" + digest(to_json(solution_.config)); }

  std::string why_no_race() const {
    const Platform& platform = network_.platform();
    if (!testbed_) return why_no_testbed_;
    if (!monitor_.may_measure()) return "nothing was to be measured";
    if (options_.runner && (platform.host != host_target() || platform.threads > usable_cores()))
      return "the timings are of another kind of machine";
    // The shortest race compiles one more plan, and makes a dozen runs.
    if (monitor_.seconds_left() < compile_s_ + 12e-9 * static_cast<double>(solution_.cost))
      return "the budget had no room for it";
    return "";
  }

  // Records the time of each step inside the network, unless the machine was disturbed.
  bool profile() {
    // Its steps must have the sizes of the tasks.
    const OpenShapes& open = network_.open();
    if (has_control_flow(network_.graph()) ||
        (!open.samples.empty() && open.samples[open.typical()] != model_.impl().shapes))
      return false;
    monitor_.enter_phase("racing");
    const std::vector<double> ns =
        testbed_.value().profile(plans_[0], std::min(kProfileSeconds, monitor_.seconds_left() / 5));
    disturbed_ = testbed_.value().is_disturbed();
    if (disturbed_) return false;
    std::map<std::tuple<std::string, std::string, std::string>, std::vector<double>> steps;
    const Plan plan = network_.at_typical_sample(plans_[0].plan);
    for (size_t i = 0; i < ns.size(); ++i) {
      const Step& step = plan.steps[i];
      steps[{computation_key(step.workload), layout_key(step.workload), to_string(step.schedule)}].push_back(
          ns[i]);
    }
    History& history = network_.history();
    for (const auto& [key, times] : steps) {
      const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
      Record record = history.new_record(Record::Kind::kStep, "", std::max<int64_t>(std::llround(mean), 1));
      std::tie(record.computation, record.layouts, record.schedule) = key;
      record.detail = history.network().key;
      history.append(record);
    }
    return true;
  }

  // The untuned plan replaces the solver's if it clearly wins now, or did when the tuning ended.
  void race(bool is_open) {
    History& history = network_.history();
    const std::string own = to_string(solution_.solver);
    auto untuned = [this, found = std::optional<Solution>()]() mutable -> const Solution& {
      return found ? *found : found.emplace(network_.untuned());
    };
    const bool may_lose =
        parse_solver(options_.solver) == SolverKind::kAuto &&
        (!options_.max_memory || memory_of(network_, untuned().config) <= *options_.max_memory);
    bool lost = may_lose && history.network().lost.contains(key()) && history.network().lost.at(key());
    result_.not_raced = why_no_race();
    if (result_.not_raced.empty() && !testbed_.value().holds_many_plans())
      result_.not_raced = "the weights pass 512 MiB";
    const bool races = result_.not_raced.empty();

    std::vector<std::pair<std::string, Solution>> entries = {{own, solution_}};
    if (races || lost) entries.emplace_back(kUntuned, untuned());
    for (const SolverKind baseline : baselines_of(options_)) {
      if (races && baseline != solution_.solver) entries.emplace_back(to_string(baseline), solve(baseline));
    }
    if (testbed_) {
      for (size_t i = 1; i < entries.size(); ++i)
        plans_.push_back(testbed_->compile(entries[i].second.config));
      monitor_.enter_phase(races ? "racing" : "timing");
      const std::vector<Estimate> ms = testbed_->race(
          plans_, races ? std::min(kRaceSeconds, monitor_.seconds_left() / 2) : kTimingSeconds);
      disturbed_ |= testbed_->is_disturbed();
      result_.sizes = time_sizes(solution_.config);
      // A race on one sample says too little about the others.
      lost |= races && is_open && may_lose && !disturbed_ &&
              (network_.open().samples.size() > 1 ? loses_to_untuned(result_.sizes, network_.sample_weights())
                                                  : ms[1].cautious() < kClearWin * ms[0].value);
      lost = lost && testbed_->passes(plans_[1], entries[1].second.config) &&
             (budget_ == nullptr || budget_->is_kept_by(entries[1].second.config));
      if (lost) result_.sizes = time_sizes(entries[1].second.config);
      for (size_t i = 0; races && i < entries.size(); ++i) result_.raced_ms[entries[i].first] = ms[i].value;
      result_.median_ms = ms[lost ? 1 : 0].value;
      result_.error = plans_[lost ? 1 : 0].error;
    }
    result_.winner = lost ? kUntuned : own;
    describe(entries[lost ? 1 : 0].second);
    if (!is_open || disturbed_) return;
    Record record = history.new_record(Record::Kind::kRace, history.network().key,
                                       std::llround(result_.median_ms.value_or(0) * 1e6));
    record.layouts = key();
    record.detail = result_.winner;
    history.append(record);
  }

  Config finished(const Config& selected) {
    Config config = network_.with_samples(selected);
    config.padding = model_.impl().padding();
    config.model = model_.impl().fingerprint;
    config.rounding_limit = network_.tasks().max_inexactness();
    if (budget_ != nullptr) result_.precision = budget_->finish(config, network_.sample_weights());
    return config;
  }

  std::vector<SizeSummary> time_sizes(const Config& config) {
    if (budget_ == nullptr && network_.open().samples.size() <= 1) return {};
    return race_by_size(model_, finished(config), monitor_);
  }

  void describe_precision(const Config& config, PrecisionSummary& summary) {
    for (size_t i = 0; i < result_.sizes.size(); ++i)
      result_.sizes[i].error = budget_->verify(config).by_size.at(i);
    summary.speedup = mean_speedup(result_.sizes, model_.impl().shares);
    summary.gap = solution_.cost > 0 ? 1 - result_.lower_bound_ms / result_.predicted_ms : 0;
  }

  void describe(const Solution& winner) {
    const CostTable costs(network_);
    const Plan plan = network_.at_typical_sample(network_.plan_of(winner.config));
    for (const Step& step : plan.steps) {
      ++(costs.of(step.workload, step.schedule).is_measured() ? result_.measured_steps
                                                              : result_.estimated_steps);
      if (step.kind == Step::Kind::kKernel) ++result_.layouts[to_string(step.workload.layout)];
    }
    result_.solver = to_string(solution_.solver);
    result_.optimal = solution_.optimal;
    result_.predicted_ms = static_cast<double>(solution_.cost) / 1e6;
    result_.lower_bound_ms = static_cast<double>(solution_.lower_bound) / 1e6;
    result_.transforms = winner.transforms;
    result_.copies = winner.copies;
    Config config = finished(winner.config);
    if (result_.precision) describe_precision(config, *result_.precision);
    config.measured = result_.measured_steps > 0;
    result_.config = to_json(config);
    if (result_.error <= kNotableError) return;
    monitor_.warn(fmt::format(
        "an output is off by {:.1e} of its largest value with direct algorithms too: the model is "
        "sensitive to rounding on these inputs{}",
        result_.error.value_or(0), advice_on_inputs(options_)));
  }

  const Model& model_;
  NetworkTasks& network_;
  Monitor& monitor_;
  const TuneOptions& options_;
  NetworkTimer& timer_;
  ErrorBudget* budget_;
  Measurer measurer_;
  std::optional<Testbed> testbed_;
  std::string why_no_testbed_;
  Solution solution_;
  std::vector<CompiledPlan> plans_;  // the solution's first
  double compile_s_ = 0;
  bool disturbed_ = false;  // in the profile or the race
  TuneResult result_;
};

}  // namespace

TuneResult run_phases(const Model& model, NetworkTasks& network, Monitor& monitor, NetworkTimer& timer,
                      ErrorBudget* budget, std::set<std::string> settled) {
  return Phases(model, network, monitor, timer, budget, std::move(settled)).run();
}

}  // namespace graph_tune
