#include "driver/tuning/network_tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "driver/planning/planning.h"
#include "driver/range_samples.h"
#include "kernel_tuner/probe.h"
#include "kernel_tuner/records/record_text.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

SelectionOptions selection_options(const TuneOptions& options, const Platform& platform, NetworkUse use) {
  SelectionOptions selection{.target = platform.target,
                             .threads = platform.threads,
                             .encodings = std::move(use.encodings),
                             .frequencies = std::move(use.observation.frequencies)};
  if (!options.desired_layout.empty()) selection.desired_layout = parse_layout(options.desired_layout);
  for (const auto& [node, layout] : options.pins) selection.pins.push_back({node, parse_layout(layout)});
  return selection;
}

uint64_t hash_of(const Graph& graph, uint64_t hash) {
  const auto mix = [&](const std::string& text) { hash = text_hash(text + '\n', hash); };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    mix(fmt::format("{} {} {} {}", node.name, name_of(node.op), fmt::join(node.inputs, ","),
                    to_string(node.type)));
  }
  for (const Port& port : graph.outputs) mix(fmt::format("{} {}", port.name, port.node));
  return hash;
}

// Covers all that a config's validity and merit depend on, so weights' values are left out.
std::string key_of(const Graph& graph, const Selection& selection, const TuneOptions& options) {
  uint64_t hash = hash_of(graph, text_hash(fmt::format("{} {}", options.desired_layout, options.winograd)));
  const auto mix = [&](const std::string& text) { hash = text_hash(text + '\n', hash); };
  for (const Candidate& candidate : selection.candidates()) mix(candidate.computation + candidate.layouts);
  for (const auto& [node, layout] : options.pins) mix(fmt::format("{}={}", node, layout));
  return fmt::format("network #{:016x}", hash);
}

// A search that has ended stands for those that differ from it in their time alone.
std::string search_key_of(std::string key, const TuneOptions& options) {
  if (options.max_error) key += fmt::format(" error {}", *options.max_error);
  if (options.trials) key += fmt::format(" trials {}", *options.trials);
  if (options.early_stopping) key += fmt::format(" early-stopping {}", *options.early_stopping);
  if (!options.tasks.empty()) key += fmt::format(" tasks {}", fmt::join(options.tasks, ","));
  if (options.strategy != "guided" && options.strategy != "xgb") key += " tuner " + options.strategy;
  if (options.seed != 0) key += fmt::format(" seed {}", options.seed);
  return key;
}

// What a session would run. A fault may be due to made-up extents, but where none were it would end the
// check.
Price last_resort(const KernelTask& task) {
  return task.history->has_faulted && !varies(task.workload) ? Price()
                                                             : price_of(task.estimate_ns, task.untuned);
}

}  // namespace

NetworkTasks::NetworkTasks(const Graph& graph, const Records& records, const TuneOptions& options,
                           const Platform& platform, OpenShapes open, NetworkUse use)
    : graph_(graph),
      open_(std::move(open)),
      observed_(std::move(use.observation.extents)),
      samples_(dimensions_of_samples(graph, open_, observed_)),
      shares_(std::move(use.shares)),
      narrows_(!use.encodings.layers.empty()),
      platform_(platform),
      selection_(graph, selection_options(options, platform, std::move(use))),
      history_(records, platform, options.timeout_s),
      tasks_(history_, {platform.target, platform.threads, options.winograd ? kAnyInexactness : 0}) {
  numbers_.resize(selection_.candidates().size());
  std::string shapes;
  for (const SymbolValues& sample : samples_) {
    Substitution value_of = substitution_of(sample);
    for (size_t i = 0; i < numbers_.size(); ++i)
      numbers_[i].push_back(tasks_.add(sampled(selection_.candidates()[i].workload, value_of)));
    for (const auto& [number, value] : sample) shapes += fmt::format(" {}", value);
  }
  history_.read({fmt::format("graph #{:016x}", hash_of(graph, 0)),
                 search_key_of(key_of(graph, selection_, options) + shapes, options)});
  // Where the records have timings, they alone decide, so that every machine selects alike from them.
  const bool is_fresh =
      std::ranges::all_of(tasks_, [](const KernelTask& task) { return task.history->timed.empty(); });
  const bool probes = is_fresh && !options.runner && (options.library.empty() || options.budget_s != 0);
  const auto& recorded = history_.network().rates;
  tasks_.set_rates(recorded || !probes ? recorded.value_or(Rates()) : machine_rates(platform.target));
}

Price price_of(double ns, std::optional<Schedule> schedule) {
  constexpr double kLongestNs = 4e12;  // sums of costs must not overflow
  if (!std::isfinite(ns) || !schedule) return {};
  return {std::llround(std::clamp(ns, 1.0, kLongestNs)), std::move(*schedule)};
}

// Where nothing says how often each comes, every sample counts as if it took as long as the typical one.
// Otherwise that still has a part, so that rare and small requests are not made slow. The times are
// estimates, so that the weights stay as they are while timings come in.
std::vector<double> NetworkTasks::sample_weights() const {
  constexpr double kEvenPart = 0.2;
  std::vector<double> totals(samples_.size(), 1);
  for (size_t i = 0; i < numbers_.size(); ++i) {
    for (size_t sample = 0; sample < totals.size(); ++sample) {
      const double ns = tasks_[numbers_[i][sample]].estimate_ns;
      totals[sample] += std::isfinite(ns) ? ns * selection_.candidates()[i].count : 0;
    }
  }
  const double typical = totals[open_.typical()] / static_cast<double>(totals.size());
  for (double& total : totals) total = typical / total;
  for (size_t i = 0; i < shares_.size(); ++i) totals[i] = std::lerp(shares_[i], totals[i], kEvenPart);
  return totals;
}

// All share the packed weights of the typical sample's schedule. If a sample's fastest schedule packs
// them differently, the estimate chooses another. The search does not aim at schedules that share the
// weights, so the few that it has timed may be poor.
std::vector<SizedSchedule> NetworkTasks::sizes_of(size_t candidate, const std::vector<Price>& prices) const {
  const Schedule& typical = prices[open_.typical()].schedule;
  std::vector<SizedSchedule> sizes;
  for (size_t sample = 0; sample < prices.size(); ++sample) {
    const KernelTask& task = tasks_[numbers_[candidate][sample]];
    Schedule schedule = prices[sample].schedule;
    if (schedule.stages.empty() || packing_like(typical, schedule) != schedule)
      schedule = best_packed_like(task.workload, typical, tasks_.space_options());
    sizes.push_back({typical_size_of(task.workload), tasks_.allows(task, schedule) ? schedule : typical});
  }
  std::ranges::stable_sort(sizes, {}, &SizedSchedule::least);
  return by_nearest_size(std::move(sizes));
}

Price NetworkTasks::mean_price(size_t candidate, const std::vector<double>& shares,
                               const TaskPrice& price_of) const {
  std::vector<Price> own;
  double ns = 0;
  for (const int number : numbers_[candidate]) {
    const Cost cost = own.emplace_back(price_of(tasks_[number])).ns;
    ns += cost == kInfinite ? INFINITY : shares[own.size() - 1] * static_cast<double>(cost);
  }
  Price mean = graph_tune::price_of(ns, own[open_.typical()].schedule);
  if (own.size() > 1 && !mean.schedule.stages.empty()) mean.sizes = sizes_of(candidate, own);
  return mean;
}

std::vector<Price> NetworkTasks::prices(const TaskPrice& price_of) const {
  const std::vector<double> shares = sample_weights();
  const std::vector<Candidate>& candidates = selection_.candidates();
  std::vector<Price> result;
  result.reserve(candidates.size());
  const auto key = [&](size_t i) {
    return candidates[i].computation + variation_key(candidates[i].workload);
  };
  for (size_t i = 0; i < candidates.size(); ++i) result.push_back(mean_price(i, shares, price_of));
  if (std::ranges::count(result, kInfinite, &Price::ns) == 0) return result;

  std::set<std::string> can_run;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (result[i].ns < kInfinite) can_run.insert(key(i));
  }
  for (size_t i = 0; i < candidates.size(); ++i) {
    // The stages of a chain can run on their own.
    if (candidates[i].workload.stages.size() == 1 && !can_run.contains(key(i)))
      result[i] = mean_price(i, shares, last_resort);
  }
  return result;
}

std::map<int, int> NetworkTasks::uses_of(const Solution& solution) const {
  std::map<int, int> uses;
  for (size_t i = 0; i < numbers_.size(); ++i) {
    if (solution.uses[i] == 0) continue;
    for (const int number : numbers_[i]) {
      if (std::isfinite(tasks_[number].ns)) uses[number] += solution.uses[i];
    }
  }
  return uses;
}

bool NetworkTasks::is_banned(size_t candidate, const Schedule& schedule) const {
  return std::ranges::any_of(numbers_[candidate], [&](int number) {
    return !tasks_[number].history->banned.empty() && !tasks_.allows(tasks_[number], schedule);
  });
}

// Replaces a banned schedule by the next best on estimates, at the same price. If there is none, the
// candidate gets its last resort, at more than any plan without it costs.
Price NetworkTasks::without_ban(size_t candidate, Price price, const SpaceOptions& space) const {
  constexpr Cost kThousandSeconds = 1'000'000'000'000;
  if (price.ns == kInfinite || !is_banned(candidate, price.schedule)) return price;
  const KernelTask& task = tasks_[numbers_[candidate][open_.typical()]];
  for (const Schedule& other : schedule_space(task.workload, space)) {
    if (!needs_timing(other) && !is_banned(candidate, other)) return {price.ns, other};
  }
  const Price last = last_resort(task);
  return {std::max(last.ns, kThousandSeconds), last.schedule};
}

Solution NetworkTasks::untuned() const {
  SpaceOptions space = untuned_space(graph_, tasks_.space_options());
  space.best_known = nullptr;  // no timing has a say
  std::vector<Candidate> candidates = selection_.candidates();
  for (Candidate& candidate : candidates) candidate.workload = at_typical_sample(candidate.workload);
  std::vector<Price> prices = estimated_prices(graph_, candidates, space);
  for (size_t i = 0; i < prices.size(); ++i) prices[i] = without_ban(i, std::move(prices[i]), space);
  Solution solution = selection_.solve(prices, SolverKind::kAuto, 0);
  if (samples_.size() == 1) return solution;

  // Schedules by size take long to find, so only the chosen candidates get them. They change no price.
  parallel_for(prices.size(), usable_cores(), [&](size_t i) {
    const Workload& workload = selection_.candidates()[i].workload;
    if (solution.uses[i] == 0 || !varies(workload)) return;
    prices[i].sizes = sized_schedules(workload, prices[i].schedule, space, samples_[open_.typical()]);
    for (auto& [least, schedule] : prices[i].sizes) {
      if (is_banned(i, schedule)) schedule = prices[i].schedule;
    }
  });
  return selection_.solve(prices, SolverKind::kAuto, 0);
}

Config NetworkTasks::with_samples(Config config) const {
  config.samples = open_.samples;
  config.observed = observed_;
  return config;
}

Plan NetworkTasks::plan_of(const Config& config) const {
  const SpaceOptions exact{platform_.target, platform_.threads, 0, tasks_.space_options().rates};
  const Config ranged = with_samples(config);
  Plan plan = make_plan(narrows_ ? narrowed(graph_, config.precision.value()) : graph_, ranged, exact.target,
                        [&](const Workload& workload) { return default_schedule(workload, exact); });
  add_sizes(plan, tasks_.space_options(), ranged.typical_extents());
  return plan;
}

Plan NetworkTasks::at_typical_sample(Plan plan) const {
  Substitution value_of = substitution_of(samples_[open_.typical()]);
  for (Step& step : plan.steps) step = sampled(std::move(step), value_of);
  return plan;
}

Workload NetworkTasks::at_typical_sample(const Workload& workload) const {
  Substitution value_of = substitution_of(samples_[open_.typical()]);
  return sampled(workload, value_of);
}

}  // namespace graph_tune
