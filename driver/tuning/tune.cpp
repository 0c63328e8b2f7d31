// The public calls of tuning: what they refuse, and what they write.

#include <fmt/format.h>

#include <filesystem>
#include <functional>

#include "codegen/codegen.h"
#include "driver/machine.h"
#include "driver/model.h"
#include "driver/tuning/cost_table.h"
#include "driver/tuning/library_job.h"
#include "driver/tuning/measure.h"
#include "driver/tuning/phases.h"
#include "graph_tune/output.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

void require(bool holds, const char* message) {
  if (!holds) throw InputError(message);
}

void validate(const TuneOptions& options, const Records& records) {
  constexpr double kLongest = 1e9;  // seconds, whose nanoseconds fit a record
  const auto is_time = [](double seconds) { return seconds >= 0 && seconds <= kLongest; };
  require(is_time(options.budget_s.value_or(0)), "the budget must be from 0 to 1e9 seconds");
  require(is_time(options.timeout_s) && options.timeout_s > 0,
          "the timeout must be above 0 and at most 1e9 seconds");
  require(is_time(options.min_repeat_ms), "the least time of a repeat must not be negative");
  require(options.trials.value_or(0) >= 0, "the number of trials must not be negative");
  require(options.early_stopping.value_or(1) > 0, "early stopping needs at least 1 trial");
  require(options.number >= 0 && options.repeat >= 0 && options.parallel >= 0,
          "number, repeat and parallel must not be negative");
  require(!options.runner || options.runner->run, "the runner has no function to run jobs");
  require(!options.runner || (!options.build && options.parallel == 0),
          "a runner builds its own candidates; give `build` and `parallel` to the runner");
  if (std::error_code error; std::filesystem::equivalent(options.library, records.path(), error))
    throw InputError(options.library + ": the library and the records need a file each");
  require(!options.remeasure || Monitor(options).may_measure(),
          "measuring again needs a budget and trials above 0");
  require(options.max_error || (options.calibration.empty() && !options.metric && !options.kl_divergence),
          "calibration samples and a metric need an error budget: give --max-error");
  require(options.max_error.value_or(1) > 0 && options.max_error.value_or(1) <= 1e9,
          "the error budget must be a number above 0");
  require(!options.max_error || !options.calibration.empty() || !options.requests.empty(),
          "--max-error needs samples of real inputs: give --calibration");
  find_strategy(options.strategy);
  parse_solver(options.solver);
}

// A config of version 1 does not say whether it was measured, so it may have been.
bool would_lose_timings(const std::string& path, const Config& config) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return false;
  try {
    const Config old = read_config(path);
    return old.measured.value_or(old.nodes != config.nodes);
  } catch (const InputError&) {
    return false;
  }
}

// Where the records hold no timing for this model and platform, warns of the likely cause, and throws
// InputError if `config` would replace one that rests on timings.
void heed_lack_of_timings(const NetworkTasks& network, Monitor& monitor, const Config& config,
                          const std::string& path) {
  const Record* other = nullptr;
  for (const KernelTask& task : network.tasks()) {
    if (!task.history->timed.empty()) return;
    if (!task.family->hints.empty()) other = &task.family->hints.begin()->second;
  }
  if (network.tasks().size() == 0) return;
  const std::string records = path.empty() ? "the records" : path;
  if (monitor.may_measure()) {
    monitor.warn("nothing was measured, so the config rests on estimates; try a larger budget");
  } else if (other != nullptr) {
    monitor.warn(fmt::format(
        "the timings in {} are for {} with {} threads{}, not for {} with {}; estimates are used", records,
        other->target, other->threads, other->codegen != kCodegenVersion ? " and older kernels" : "",
        target_key(network.platform()), network.platform().threads));
  }
  if (!would_lose_timings(monitor.options().config_path, config)) return;
  throw InputError(
      fmt::format("there is no timing of this model for this CPU and thread count in {}, so estimates would "
                  "replace the measured config {}; check --records, or write to another file",
                  records, monitor.options().config_path));
}

void check_options(const Model& model, const Records& records, const TuneOptions& options) {
  validate(options, records);
  std::vector<std::string> keep(model.files().begin(), model.files().end());
  keep.insert(keep.end(), {records.path(), options.library});
  require_output_path(options.config_path, keep);
  fill_inputs(with_shapes_of(model, options.inputs).inputs(), options.inputs,
              FillMode::kZeros);  // checks them
}

// Takes the pins of encodings out of the options.
EncodingPins take_pins(TuneOptions& options) {
  EncodingPins pins;
  std::erase_if(options.pins, [&](const auto& pin) {
    const auto encoding = find_encoding(pin.second);
    return encoding && pins.emplace(pin.first, *encoding).second;
  });
  return pins;
}

// A program's own requests may be few or faulty, which is no error of the user's.
std::unique_ptr<ErrorBudget> calibrated(const Model& model, TuneOptions& options, const EncodingPins& pins,
                                        const Observation& observation) {
  if (!options.max_error) return nullptr;
  const bool are_requests = options.calibration.empty();
  Monitor monitor(options);
  const auto refuse = [&](const std::string& why) {
    if (!are_requests) throw InputError(why);
    monitor.warn(why + "; it is left out");
  };
  std::vector<NamedTensors>& given = are_requests ? options.requests : options.calibration;
  std::unique_ptr<ErrorBudget> budget;
  while (!budget) {
    std::optional<Samples> samples;
    try {
      budget = std::make_unique<ErrorBudget>(model, options, samples.emplace(model, given, refuse), pins,
                                             observation);
    } catch (const BadSample& bad) {
      refuse(bad.what());
      given[bad.number].clear();
    } catch (const InputError& error) {
      if (samples || !are_requests) throw;
      monitor.warn(fmt::format("{} is tuned in fp32: {}", model.name(), error.what()));
      break;
    }
  }
  // The inputs may be a request that was left out.
  if (budget && (options.inputs.empty() || std::ranges::any_of(given, &NamedTensors::empty)))
    options.inputs = given[budget->typical_sample()];
  std::erase_if(given, std::mem_fn(&NamedTensors::empty));
  return budget;
}

}  // namespace

TuneResult tune(const Model& model, Records& records, TuneOptions options, NetworkTimer& timer) {
  check_options(model, records, options);
  const EncodingPins pins = take_pins(options);
  if (options.requests.empty()) options.requests = options.calibration;
  NetworkUse use{model.impl().shares, observe(model.impl(), records, options)};
  const std::unique_ptr<ErrorBudget> budget = calibrated(model, options, pins, use.observation);
  if (budget) use.encodings = budget->encodings();
  require(budget || std::ranges::all_of(pins, [](const auto& pin) { return pin.second == kFp32; }),
          "a narrow encoding can only be pinned with --max-error");
  Monitor monitor(options);
  NetworkTasks network(model.impl().graph, records, options, platform_of(options), model.impl().open,
                       std::move(use));
  TuneResult result;
  with_library(network, monitor, model.name(), [&](std::set<std::string> settled) {
    result = run_phases(with_shapes_of(model, options.inputs), network, monitor, timer, budget.get(),
                        std::move(settled));
    const Config config = parse_config(result.config);
    heed_lack_of_timings(network, monitor, config, records.path());
    if (!options.config_path.empty()) write_config(config, options.config_path);
    if (budget) budget->rounded_files().keep(config.precision.value());
  });
  return result;
}

TuneResult tune(const Model& model, Records& records, const TuneOptions& options) try {
  NetworkTimer timer;
  return tune(model, records, options, timer);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

SearchSummary tune_kernels(const Model& model, Records& records, const TuneOptions& options) try {
  Monitor monitor(options);
  validate(options, records);
  NetworkTasks network(model.impl().graph, records, options, platform_of(options), model.impl().open,
                       {.observation = observe(model.impl(), records, options)});
  SearchSummary summary;
  with_library(network, monitor, model.name(), [&](std::set<std::string> settled) {
    Measurer measurer(network, monitor, std::move(settled));
    measurer.search(0);
    summary = measurer.summary();
    summary.disturbed = network.is_disturbed();
    network.tasks().update();
    summary.predicted_ms =
        static_cast<double>(network.solve(CostTable(network).prices(), parse_solver(options.solver)).cost) /
        1e6;
  });
  return summary;
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

std::vector<TuningTask> list_tasks(const Model& model) { return tasks_of(model.impl().graph); }

}  // namespace graph_tune
