// The public tune(). Under an error budget it studies the layers, selects and verifies their encodings, tunes
// the narrowed model as any other, and verifies that again.
#include <fmt/format.h>

#include <cmath>

#include "driver/machine.h"
#include "driver/model.h"
#include "driver/precision/plan_search.h"
#include "driver/precision/verdict.h"
#include "driver/range_samples.h"
#include "driver/tuning/phases.h"
#include "driver/tuning/size_race.h"
#include "graph/reference.h"
#include "kernel_tuner/probe.h"
#include "support/cores.h"
#include "support/hash.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

// The tuned schedules round a little differently from the default ones.
constexpr double kMargin = 0.99;
// If they miss the budget even so, the next plan has at most this share of the harm.
constexpr double kRetreat = 0.8;
constexpr int kMostInexactness = 6;  // of the float32 that the error is taken from

void require(bool holds, const char* message) {
  if (!holds) throw InputError(message);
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

void check_pins(const Study& study, const EncodingPins& pins) {
  for (const auto& [name, encoding] : pins) {
    NodeId id = 0;
    while (id < study.graph.size() && study.graph[id].name != name) ++id;
    if (id == study.graph.size())
      throw InputError(
          fmt::format("--pin names \"{}\", which is no node of the model; `explain` lists them", name));
    const auto layer = std::ranges::find(study.layers, id, &StudiedLayer::id);
    if (encoding == kFp32 ||
        (layer != study.layers.end() && std::ranges::count(layer->encodings, encoding) > 0))
      continue;
    const std::string why = why_not_encoded(study.graph, id, encoding);
    throw InputError(fmt::format("\"{}\" cannot be pinned to {}: {}", name, encoding.name,
                                 why.empty() ? "that is not offered for it" : why));
  }
}

void keep_to_pins(Study& study, const EncodingPins& pins) {
  for (size_t number = 0; number < study.layers.size(); ++number) {
    std::vector<Encoding>& encodings = study.layers[number].encodings;
    const auto pin = pins.find(study.graph[study.layers[number].id].name);
    if (pin == pins.end()) continue;
    study.trade.layers[number] = {
        study.trade.layers[number][std::ranges::find(encodings, pin->second) - encodings.begin()]};
    encodings = {pin->second};
  }
}

// For each encoding, the plan in which every layer takes it, unless fp32 is faster. Tiles go with plain
// int16.
std::vector<TradePlan> uniform_plans(const Study& study) {
  std::vector<TradePlan> plans;
  for (const Encoding& encoding : kEncodings) {
    TradeProblem held = study.trade;
    for (size_t number = 0; number < study.layers.size(); ++number) {
      for (size_t i = 1; i < held.layers[number].size(); ++i) {
        const Encoding& own = study.layers[number].encodings[i];
        if (own != encoding && (own != kInt16 || encoding.tile_h == 0))
          held.layers[number][i].ns = kInfinite / 1024;
      }
    }
    plans.push_back(trade_frontier(held).back());
  }
  std::ranges::stable_sort(plans, {}, &TradePlan::harm);
  std::vector<TradePlan> faster;
  for (const TradePlan& plan : plans) {
    if (faster.empty() || plan.ns < faster.back().ns) faster.push_back(plan);
  }
  return faster;
}

class BudgetedTuning {
 public:
  BudgetedTuning(const Model& model, Records& records, TuneOptions options, Samples samples)
      : model_(model),
        records_(records),
        options_(std::move(options)),
        pins_(take_pins(options_)),
        max_error_(options_.max_error.value_or(0)),
        samples_(std::move(samples)),
        platform_(platform_of(options_)),
        space_{platform_.target, platform_.threads, options_.winograd ? kMostInexactness : 0},
        study_(model.impl().graph, dimensions_of_samples(model.impl().graph, model.impl().open), space_) {
    check_pins(study_, pins_);
  }

  TuneResult run() && {
    monitor_.enter_phase("calibrating");
    study();
    check_pins(study_, pins_);  // no sample may have reached a pinned layer
    keep_to_pins(study_, pins_);
    const std::vector<TradePlan> frontier = trade_frontier(study_.trade);
    const SolverKind solver = parse_solver(options_.solver);
    const std::vector<TradePlan> plans = solver == SolverKind::kGreedy    ? greedy_frontier(study_.trade)
                                         : solver == SolverKind::kUniform ? uniform_plans(study_)
                                                                          : frontier;
    monitor_.enter_phase("checking");
    const std::vector<VerifiedPlan> kept =
        search_plans(plans, kMargin * max_error_, !options_.metric, [&](const TradePlan& plan) {
          return verify(workshop_.compile(narrowed(study_.graph, study_.precision_of(plan)))).worst;
        });

    TuneOptions inner = options_;
    inner.config_path.clear();
    if (solver == SolverKind::kGreedy || solver == SolverKind::kUniform) inner.solver = "auto";
    for (size_t number = kept.empty() ? 0 : kept[0].number;;) {
      if (auto result = finish(plans[number], frontier, inner)) return *std::move(result);
      if (number == 0) break;
      const double less = kRetreat * plans[number--].harm;
      while (number > 0 && plans[number].harm > less) --number;
    }
    throw InputError("the pinned encodings alone miss the error budget, so no config was written");
  }

 private:
  void study() {
    Stepper stepper(study_.graph, workshop_);
    expected_ = calibrate(study_, stepper, samples_, monitor_);
    parts_.emplace(study_.graph, expected_, samples_.all);
    const std::string subject = fmt::format("{} {} {} {}", model_.impl().fingerprint, weights_,
                                            samples_.digest, study_.byte_weights_limit);
    const Record blank = new_record(platform_, Record::Kind::kLayer, "precision #" + digest(subject));
    const Recalled recalled = options_.remeasure ? Recalled() : recall(study_, records_, blank);
    if (!recalled.harms) measure_harms(study_, stepper, workshop_, samples_, expected_, *parts_, monitor_);
    expect_the_reference();
    if (recalled.times) return;
    time_options(study_, workshop_, weighted_requests(), measures(), monitor_, space_);
    const bool keeps_times = measures() && !is_disturbed(workshop_.pool());
    if (keeps_times || !recalled.harms) record(study_, records_, blank, keeps_times);
  }

  // A fault of the passes or of the float32 kernels would otherwise be on both sides of the comparison.
  void expect_the_reference() {
    const size_t smallest = samples_.by_size[0];
    expected_[smallest] =
        evaluate(model_.impl().imported, samples_.inputs[smallest],
                 {.threads = usable_cores(), .progress = [&](double) { monitor_.report(); }});
  }

  double share_of(size_t size) const {
    const std::vector<double>& shares = model_.impl().shares;
    return shares.empty()
               ? static_cast<double>(samples_.near[size].size()) / static_cast<double>(samples_.all.size())
               : shares[size];
  }

  std::vector<WeightedRequest> weighted_requests() const {
    std::vector<WeightedRequest> requests;
    for (size_t size = 0; size < samples_.near.size(); ++size) {
      if (!samples_.near[size].empty())
        requests.emplace_back(samples_.inputs[samples_.near[size][0]], share_of(size));
    }
    return requests;
  }

  bool measures() const {
    return monitor_.may_measure() && workshop_.space().target == space_.target &&
           workshop_.space().threads == space_.threads;
  }

  double by_metric(const std::vector<Tensors>& outputs, const std::vector<size_t>& samples) const {
    const auto named = [&](const std::vector<Tensors>& all) {
      std::vector<NamedTensors> some(samples.size());
      for (size_t i = 0; i < samples.size(); ++i) {
        for (size_t port = 0; port < study_.graph.outputs.size(); ++port)
          some[i][study_.graph.outputs[port].name] = all[samples[i]][port];
      }
      return some;
    };
    const double error = options_.metric(samples, named(outputs), named(expected_));
    if (std::isnan(error)) throw InputError("the metric gave NaN");
    return error;
  }

  struct Errors {
    double worst = 0;  // on all samples, on those that set no scale, and on those of each size
    std::vector<std::optional<double>> by_size;
  };

  Errors verify(Executable executable) {
    std::vector<Tensors> outputs(expected_.size());
    std::vector<OutputParts::Differences> differences(expected_.size());
    for (const size_t sample : samples_.all) {
      monitor_.report();
      const Tensors own = executable.evaluate(samples_.inputs[sample]);
      if (options_.metric) outputs[sample] = own;
      differences[sample] = parts_.value().differences(own, expected_[sample]);
    }
    const auto error = [&](const std::vector<size_t>& samples) {
      if (options_.metric) return by_metric(outputs, samples);
      std::vector<OutputParts::Differences> some;
      for (const size_t sample : samples) some.push_back(differences[sample]);
      return parts_.value().error(some);
    };
    Errors errors{error(samples_.held_out)};
    const double of_all = error(samples_.all);
    errors.worst = std::max({errors.worst, of_all, 0.0});
    for (const std::vector<size_t>& samples : samples_.near) {
      errors.by_size.push_back(samples.empty()                         ? std::nullopt
                               : samples.size() == samples_.all.size() ? std::optional(of_all)
                                                                       : error(samples));
      errors.worst = std::max(errors.worst, errors.by_size.back().value_or(0));
    }
    return errors;
  }

  // Sets the times and errors by size, and the speed-up over all requests.
  void race(TuneResult& result, const Errors& errors) {
    result.sizes = race_by_size(model_, result.config, options_.calibration, monitor_);
    double tuned_ms = 0;
    double untuned_ms = 0;
    for (size_t size = 0; size < result.sizes.size(); ++size) {
      result.sizes[size].error = errors.by_size.at(size);
      tuned_ms += share_of(size) * result.sizes[size].tuned_ms;
      untuned_ms += share_of(size) * result.sizes[size].untuned_ms;
    }
    if (tuned_ms > 0) result.precision.value().speedup = untuned_ms / tuned_ms;
  }

  // Nothing if the tuned network misses the budget.
  std::optional<TuneResult> finish(const TradePlan& plan, const std::vector<TradePlan>& frontier,
                                   TuneOptions options) {
    Precision precision = described(study_, plan, frontier, pins_);
    precision.inputs = input_ranges(study_.graph, precision, samples_);
    const Model model = with_precision(model_, precision);
    const std::vector<size_t>& typical = samples_.near[model_.impl().open.typical()];
    if (options.inputs.empty())
      options.inputs = options.calibration[typical.empty() ? samples_.all[0] : typical[0]];
    NetworkTimer timer;
    TuneResult result = tune(model, records_, options, timer);
    Config config = parse_config(result.config);
    PrecisionSummary summary{max_error_, 0, shares_of(study_.graph, precision)};
    Errors errors;
    if (precision.is_narrow()) {
      monitor_.enter_phase("checking");
      errors = verify(workshop_.compile(workshop_.plan(model.impl().graph, config)));
      summary.error = errors.worst;
      if (summary.error > max_error_) return std::nullopt;
    }
    // The harm at which this plan's error would just reach the budget.
    const double room = summary.error > 0 ? plan.harm * std::pow(max_error_ / summary.error, 2)
                        : options.metric  ? INFINITY
                                          : max_error_ * max_error_;
    const auto ns = static_cast<double>(plan.ns);
    summary.gap = std::max(0.0, ns - least_ns(frontier, room)) /
                  std::max(ns + static_cast<double>(study_.other_ns), 1.0);
    std::tie(precision.max_error, precision.error, precision.weights) =
        std::tie(max_error_, summary.error, weights_);
    config.precision = std::move(precision);
    if (!options_.config_path.empty()) write_config(config, options_.config_path);
    result.config = to_json(config);
    result.precision = std::move(summary);
    if (!errors.by_size.empty()) race(result, errors);
    return result;
  }

  const Model& model_;
  Records& records_;
  TuneOptions options_;
  EncodingPins pins_;
  double max_error_;
  Samples samples_;
  Platform platform_;
  SpaceOptions space_;
  Study study_;
  Monitor monitor_{options_};
  Workshop workshop_{space_};
  std::string weights_ = weights_digest(model_.impl().imported);
  std::vector<Tensors> expected_;  // float32's outputs, by sample
  std::optional<OutputParts> parts_;
};

TuneResult tune_in_fp32(const Model& model, Records& records, TuneOptions options) {
  require(std::ranges::all_of(take_pins(options), [](const auto& pin) { return pin.second == kFp32; }),
          "a narrow encoding can only be pinned with --max-error");
  NetworkTimer timer;
  TuneResult result = tune(model, records, options, timer);
  Monitor monitor(options);
  if (model.impl().open.samples.size() > 1)
    result.sizes = race_by_size(model, result.config, options.requests, monitor);
  return result;
}

TuneResult tune_on_requests(const Model& model, Records& records, TuneOptions options) {
  Monitor monitor(options);
  std::optional<Samples> samples;
  try {
    samples.emplace(model, options.requests,
                    [&](const std::string& why) { monitor.warn(why + "; it is left out"); });
  } catch (const InputError& error) {
    monitor.warn(fmt::format("{} is tuned in fp32: {}", model.name(), error.what()));
    return tune_in_fp32(model, records, options);
  }
  options.calibration = options.requests;
  return BudgetedTuning(model, records, options, *std::move(samples)).run();
}

}  // namespace

TuneResult tune(const Model& model, Records& records, const TuneOptions& options) try {
  if (!options.max_error) {
    require(options.calibration.empty() && !options.metric,
            "calibration samples and a metric need an error budget: give --max-error");
    return tune_in_fp32(model, records, options);
  }
  require(*options.max_error > 0 && *options.max_error <= 1e9, "the error budget must be a number above 0");
  require(!options.calibration.empty() || !options.requests.empty(),
          "--max-error needs samples of real inputs: give --calibration");
  check_options(model, records, options);
  if (options.calibration.empty()) return tune_on_requests(model, records, options);
  Samples samples(model, options.calibration, [](const std::string& why) { throw InputError(why); });
  return BudgetedTuning(model, records, options, std::move(samples)).run();
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

}  // namespace graph_tune
