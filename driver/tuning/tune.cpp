// The main form: measure, solve, race, check, write, time.
#include "graph_tune/tune.h"

#include <fmt/format.h>

#include <cmath>

#include "codegen/targets.h"
#include "driver/model.h"
#include "driver/tuning/lack_of_timings.h"
#include "driver/tuning/library_job.h"
#include "driver/tuning/measure.h"
#include "driver/tuning/outcome.h"
#include "driver/tuning/race.h"
#include "driver/tuning/rehearsal.h"
#include "graph/dtype.h"
#include "graph_tune/output.h"
#include "runtime/scan.h"
#include "support/cores.h"

namespace graph_tune {
namespace {

constexpr double kRehearsalSeconds = 6;
constexpr double kRaceSeconds = 7;
constexpr double kTimingSeconds = 0.4;
constexpr double kNotableError = 1e-4;

// What follows the search: the rehearsal, compiling the finalists, and their race.
double finishing_seconds(const Session& session) {
  const double wanted = 3.5 + static_cast<double>(session.weights_bytes) / 12e6;
  return std::min(wanted, 0.35 * session.options.budget_s.value_or(INFINITY));
}

// A winner of the race may have other schedules than those that the prices are for.
void describe_plan(Session& session, const std::vector<Price>& prices, const Finalist& winner,
                   TuneResult& result) {
  const Solution& solution = winner.solution;
  Config config = solution.config;
  config.rounding_limit = session.tasks.max_inexactness();
  result.config = to_json(config);
  result.winner = winner.name;
  result.transforms = solution.transforms;
  result.copies = solution.copies;
  const StepTimes step_times = stored_step_times(session);
  Cost predicted = 0;
  for (const Step& step : plan_of(session, solution.config).steps) {
    const StepCost cost = cost_of_step(session, prices, step_times, step.workload, step.schedule);
    predicted += std::llround(cost.ns);
    ++(cost.measured ? result.measured_steps : result.estimated_steps);
    if (step.kind == Step::Kind::kKernel) ++result.layouts[to_string(step.workload.layout)];
  }
  result.predicted_ms = static_cast<double>(predicted) / 1e6;
}

bool has_window(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* conv = graph[id].as<op::Conv>();
    if (conv != nullptr &&
        std::ranges::any_of(conv->window, [](const WindowAxis& axis) { return axis.size > 1; }))
      return true;
  }
  return false;
}

class Tuning {
 public:
  Tuning(Session& session, std::set<std::string> settled)
      : session_(session), measurer_(session, std::move(settled)) {}

  TuneResult run(const Model& model) {
    heed_outliers();
    // Inputs that the model refuses are found out before the measuring.
    if (host_can_run(session_.platform.target)) {
      session_.progress.phase = "checking";
      prepare_ground(model);
    } else {
      session_.warn(
          fmt::format("this machine cannot run code for {}, so the config is neither checked nor timed here",
                      session_.platform.target.cpu));
    }
    measurer_.search(finishing_seconds(session_));
    session_.enter_phase("checking");
    if (!reuse_outcome()) select();
    deliver(model);
    result_.search = measurer_.summary();
    result_.search.measure_s += race_s_;
    result_.search.predicted_ms = result_.predicted_ms;
    if (ground_ && compiled_) time_result(*ground_, *compiled_);
    return result_;
  }

 private:
  // Random integers may be indices out of range, as into a table of one row; zeros never are.
  void prepare_ground(const Model& model) {
    const TuneOptions& options = session_.options;
    NamedTensors inputs = fill_inputs(model.inputs(), options.inputs, FillMode::kRandom, options.seed);
    try {
      enter_ground(in_order(model.inputs(), inputs));
    } catch (const InputError&) {
      std::erase_if(inputs, [&](const auto& input) {
        return !is_real(input.second.dtype()) && !options.inputs.contains(input.first);
      });
      enter_ground(in_order(model.inputs(), fill_inputs(model.inputs(), inputs, FillMode::kZeros)));
    }
  }

  void enter_ground(const std::vector<Tensor>& inputs) {
    ground_.emplace(session_, inputs, ReferenceOutputs(session_, inputs));
  }

  // Requests like the user's inputs would not run on Winograd, so it is not worth tuning for.
  void heed_outliers() {
    if (session_.tasks.max_inexactness() == 0 || !has_window(session_.graph)) return;
    runtime::ThreadPool pool(1);
    for (const auto& [name, tensor] : session_.options.inputs) {
      if (tensor.dtype() != DType::kFloat32 ||
          !runtime::has_outlier(tensor.data(), runtime::Scan::kFloat32, tensor.type().elements(), pool)) {
        continue;
      }
      session_.warn(fmt::format(
          "input \"{}\" has huge or non-finite values, which Winograd would spread, so it is left out",
          name));
      return session_.tasks.set_max_inexactness(0);
    }
  }

  void deliver(const Model& model) {
    Config config = parse_config(result_.config);
    config.model = model.impl().fingerprint;
    config.rounding_limit = session_.tasks.max_inexactness();
    config.measured = result_.measured_steps > 0;
    result_.config = to_json(config);
    const std::string& path = session_.options.config_path;
    heed_lack_of_timings(session_, config, measurer_.may_measure());
    if (!path.empty()) write_config(config, path);
  }

  bool check(const Config& config) {
    if (!ground_) return true;
    const Stopwatch watch;
    compiled_ = ground_->compile(config);
    compile_s_ = watch.seconds();
    return ground_->passes(*compiled_, config);
  }

  bool reuse_outcome() {
    const auto stored = stored_outcome(session_);
    if (!stored) return false;
    Config config = parse_config(stored->config);
    const int used = inexactness_of(plan_of(session_, config));
    if (used > session_.tasks.max_inexactness() || !check(config)) return false;
    session_.tasks.set_max_inexactness(
        std::min(session_.tasks.max_inexactness(), config.rounding_limit.value_or(used)));
    result_ = *stored;
    return true;
  }

  // Drops the least exact algorithm until the check passes.
  Solution solve_and_check(std::vector<Price>& prices) {
    for (;;) {
      prices = measurer_.final_prices();
      const Stopwatch watch;
      Solution solution = session_.selection.solve(prices, session_.solver);
      result_.solve_s = watch.seconds();
      if (check(solution.config)) return solution;
      const int inexactness = inexactness_of(compiled_->plan);
      const std::string finding =
          fmt::format("an output is off by {:.1e} of its largest value", compiled_->error.value_or(0));
      if (inexactness == 0)
        throw std::runtime_error("the tuned network failed its check, so no config was written: " + finding);
      session_.warn(fmt::format("{}; solving again without Winograd tiles of side {}", finding, inexactness));
      session_.tasks.set_max_inexactness(inexactness - 1);
      measurer_.complete();
      session_.enter_phase("checking");
    }
  }

  // Only where the timings hold: with a runner of the user's, this machine may be of another kind.
  bool can_race() const {
    const Platform& platform = session_.platform;
    return measurer_.may_measure() && (!session_.options.runner || (platform.host == host_target() &&
                                                                    platform.threads <= usable_cores()));
  }

  double seconds_left() const {
    return session_.options.budget_s.value_or(INFINITY) - session_.watch.seconds() - kTimingSeconds;
  }

  // Whether the budget has room for the shortest rehearsal or race: one more plan, and a dozen runs.
  bool affords_a_heat(const Solution& solution) const {
    return ground_ && compiled_ && can_race() &&
           seconds_left() > compile_s_ + 12e-9 * static_cast<double>(solution.cost);
  }

  // Solves again on step times. The plan stays as it is if the new one rounds worse.
  void rehearse_and_solve(Solution& solution, std::vector<Price>& prices) {
    const double seconds =
        ground_->holds_many_plans() ? std::min(0.4 * seconds_left(), kRehearsalSeconds) : 0;
    store_step_times(session_, rehearse(session_, *ground_, *compiled_, measurer_.lone_prices(),
                                        measurer_.steering_solver(), seconds));
    prices = measurer_.final_prices();
    Solution better = session_.selection.solve(prices, session_.solver);
    if (better.config.nodes != solution.config.nodes) {
      CompiledPlan compiled = ground_->compile(better.config);
      if (!is_as_exact(compiled, *compiled_)) return;
      compiled_ = std::move(compiled);
    }
    solution = std::move(better);
  }

  // The step times are some seconds older than the race, which is enough for a shared machine to change its
  // pace.
  void catch_up_with(const RaceResult& raced, std::vector<Price>& prices) {
    StepTimes times = stored_step_times(session_);
    double expected_ns = 0;
    for (const Step& step : raced.gauge.steps)
      expected_ns += cost_of_step(session_, prices, times, step.workload, step.schedule).ns;
    if (times.empty() || expected_ns <= 0 || raced.gauge_ns <= 0) return;
    const double pace = raced.gauge_ns / expected_ns;
    for (auto& [task, schedules] : times) {
      for (auto& [schedule, ns] : schedules) ns *= pace;
    }
    store_step_times(session_, times);
    prices = measurer_.final_prices();
    result_.lower_bound_ms =
        static_cast<double>(session_.selection.solve(prices, session_.solver).lower_bound) / 1e6;
  }

  void select() {
    std::vector<Price> prices;
    Solution solution = solve_and_check(prices);
    const Solution unrehearsed = solution;
    const Stopwatch watch;
    if (affords_a_heat(solution)) {
      session_.enter_phase("racing");
      if (!has_current_step_times(session_)) rehearse_and_solve(solution, prices);
    }
    result_.solver = to_string(solution.solver);
    result_.optimal = solution.optimal;
    result_.lower_bound_ms = static_cast<double>(solution.lower_bound) / 1e6;
    Finalist winner{result_.solver, std::move(solution)};
    if (affords_a_heat(winner.solution)) {
      RaceResult raced = race(session_, *ground_, prices, std::move(winner), std::move(*compiled_),
                              unrehearsed, std::min(seconds_left(), kRaceSeconds));
      catch_up_with(raced, prices);
      winner = std::move(raced.winner);
      compiled_ = std::move(raced.compiled);
      result_.raced_ms = raced.ms;
      result_.median_ms = raced.ms.at(winner.name);
    }
    race_s_ = measurer_.may_measure() ? watch.seconds() : 0;
    describe_plan(session_, prices, winner, result_);
    // A winner of the race may have a schedule that no price is for.
    result_.lower_bound_ms = std::min(result_.lower_bound_ms, result_.predicted_ms);
    if (measurer_.may_measure()) store_outcome(session_, result_);
  }

  void time_result(TrialGround& ground, CompiledPlan& compiled) {
    session_.enter_phase("timing");
    // A race has timed it for longer than this would, and at the same pace as its rivals.
    if (!result_.median_ms) {
      const double seconds =
          std::min(kTimingSeconds, 0.1 + session_.options.budget_s.value_or(INFINITY) / 20);
      const bool is_slow = ground.time(compiled, seconds / 5, 1) > seconds * 1e3 / 2;
      result_.median_ms = ground.time(compiled, seconds, is_slow ? 1 : 5);
    }
    result_.error = compiled.error;
    if (compiled.error > kNotableError) {
      session_.warn(fmt::format(
          "an output is off by {:.1e} of its largest value with direct algorithms too: the model is "
          "sensitive to rounding on these inputs{}",
          compiled.error.value_or(0), advice_on_inputs(session_.options)));
    }
  }

  Session& session_;
  Measurer measurer_;
  std::optional<TrialGround> ground_;
  std::optional<CompiledPlan> compiled_;
  TuneResult result_;
  double compile_s_ = 0;  // of the last plan that was checked
  double race_s_ = 0;
};

}  // namespace

TuneResult tune(const Model& model, Records& records, const TuneOptions& options) {
  validate(options);
  std::vector<std::string> keep(model.files().begin(), model.files().end());
  keep.insert(keep.end(), {records.path(), options.library});
  require_output_path(options.config_path, keep);
  fill_inputs(model.inputs(), options.inputs, FillMode::kZeros);  // checks them
  Session session(model, records, options);
  TuneResult result;
  with_library(session, model.name(), [&](std::set<std::string> settled) {
    result = Tuning(session, std::move(settled)).run(model);
  });
  return result;
}

SearchSummary tune_kernels(const Model& model, Records& records, const TuneOptions& options) {
  validate(options);
  Session session(model, records, options);
  SearchSummary summary;
  with_library(session, model.name(), [&](std::set<std::string> settled) {
    Measurer measurer(session, std::move(settled));
    measurer.search(0);
    summary = measurer.summary();
    summary.predicted_ms =
        static_cast<double>(session.selection.solve(measurer.final_prices(), session.solver).cost) / 1e6;
  });
  return summary;
}

std::vector<TuningTask> list_tasks(const Model& model) { return tasks_of(model.impl().graph); }

}  // namespace graph_tune
