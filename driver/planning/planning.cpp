#include "driver/planning/planning.h"

#include <fmt/format.h>

#include <cmath>

#include "driver/machine.h"
#include "driver/model.h"
#include "kernel_tuner/probe.h"
#include "plan/chains.h"
#include "runtime/cpus.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

void warn_of_differences(const NamedConfig& config, const Target& target,
                         const std::vector<std::string>& replaced, const Warn& warn) {
  const std::string& name = config.name;
  if (config.target.cpu != target.cpu) {
    warn(fmt::format("{} was tuned for {}, not {}; tune again for full speed", name, config.target.cpu,
                     target.cpu));
  }
  if (replaced.empty()) return;
  const std::string more = replaced.size() > 1 ? fmt::format(" (and {} more)", replaced.size() - 1) : "";
  warn(fmt::format("{}: {}{}", name, replaced[0], more));
}

bool multiplies_matrices(const Workload& workload) {
  return std::ranges::any_of(workload.stages,
                             [](const Stage& stage) { return std::holds_alternative<op::MatMul>(stage.op); });
}

// Requests that are smaller than the typical one, and how many of them come for each typical one.
struct SmallRequests {
  SymbolValues dimensions;
  double count = 0;
};

// A decoder answers a prompt with single tokens. Another transformer gets short queries too, on which a
// matmul waits for its weights.
std::optional<SmallRequests> small_requests(const Workload& workload,
                                            const std::optional<SymbolValues>& decoding) {
  constexpr double kTokensOfAnAnswer = 20;
  constexpr int64_t kShorter = 4;
  if (decoding) return SmallRequests{*decoding, kTokensOfAnAnswer};
  if (!varies(workload) || !multiplies_matrices(workload)) return std::nullopt;
  SmallRequests queries{.count = kShorter};
  for (const auto& [number, symbol] : size_of(workload).symbols())
    queries.dimensions[number] = std::max({symbol->typical / kShorter, symbol->least, int64_t{1}});
  return queries;
}

// Of both sizes, with the weights packed for whichever gains more by it.
Price price_with(const SmallRequests& requests, const Workload& typical, const Schedule& for_typical,
                 const SpaceOptions& space) {
  Substitution value_of = substitution_of(requests.dimensions);
  const Workload small = sampled(typical, value_of);
  const auto price = [&](const Schedule& own) {
    const double small_ns = estimate_ns(small, best_packed_like(small, own, space), space);
    return Price{std::llround(estimate_ns(typical, own, space) + requests.count * small_ns), own};
  };
  const Schedule for_small = default_schedule(small, space).value_or(for_typical);
  return std::ranges::min({price(for_typical), price(best_packed_like(typical, for_small, space))}, {},
                          &Price::ns);
}

// An estimate is for one size. Scores that reach memory would take far more at others, so a chain that avoids
// that is always worth more.
Cost price_of_growth(const Workload& workload) {
  constexpr Cost kSecond = 1'000'000'000;
  return multiplies_matrices(workload) && grows_as_a_square(workload.stages.back().extents()) ? kSecond : 0;
}

// Nothing checks the rounding of a plan without a config. Tiles of side 10 have put a vocoder off by 1e-3,
// and those of 9 pay only where they just cover an image.
int unchecked_limit(const Graph& graph) { return is_fixed(graph) ? 9 : 8; }

}  // namespace

void add_sizes(Plan& plan, const SpaceOptions& space, const SymbolValues& observed) {
  std::map<std::string, std::vector<Step*>> by_key;
  for (Step& step : plan.steps) {
    const Workload& workload = step.workload;
    if (step.sizes.empty() && varies(workload))
      by_key[computation_key(workload) + layout_key(workload) + variation_key(workload) +
             to_string(step.schedule)]
          .push_back(&step);
  }
  std::vector<std::vector<Step*>> groups;
  groups.reserve(by_key.size());
  for (auto& [key, steps] : by_key) groups.push_back(std::move(steps));
  parallel_for(groups.size(), usable_cores(), [&](size_t i) {
    const auto sizes = sized_schedules(groups[i][0]->workload, groups[i][0]->schedule, space, observed);
    for (Step* step : groups[i]) step->sizes = sizes;
  });
}

std::vector<Price> estimated_prices(const Graph& graph, std::span<const Candidate> candidates,
                                    const SpaceOptions& space, const RevisePrice& revise) {
  const std::optional<SymbolValues> decoding = decoding_sample(graph);
  std::vector<Price> prices(candidates.size());
  parallel_for(prices.size(), usable_cores(), [&](size_t i) {
    const Workload& workload = candidates[i].workload;
    if (const auto schedule = default_schedule(workload, space)) {
      prices[i] = {std::llround(estimate_ns(workload, *schedule, space)), *schedule};
      if (const auto small = small_requests(workload, decoding))
        prices[i] = price_with(*small, workload, *schedule, space);
      if (revise) revise(candidates[i], prices[i]);
      if (prices[i].ns != kInfinite) prices[i].ns += price_of_growth(workload);
    }
  });
  return prices;
}

SpaceOptions untuned_space(const Graph& graph, SpaceOptions space) {
  // A decoder's weights are most of its memory, and only a prompt would gain from their inexact forms.
  if (decoding_sample(graph)) space.max_inexactness = 0;
  return space;
}

Config estimated_config(const Graph& graph, const SpaceOptions& space, const RevisePrice& revise) {
  const Selection selection(graph, {.target = space.target, .threads = space.threads});
  const SpaceOptions untuned = untuned_space(graph, space);
  Config config = selection.solve(estimated_prices(graph, selection.candidates(), untuned, revise)).config;
  config.rounding_limit = untuned.max_inexactness;
  return config;
}

ConfigFile ConfigFile::read(const std::filesystem::path& path) { return {to_json(read_config(path)), path}; }

NamedShapes ConfigFile::input_shapes() const {
  if (text.empty()) return {};
  const OpenShapes open = parse_config_file(*this).shapes();
  return open.samples.empty() ? open.shapes : open.samples[open.typical()];
}

int threads_for(int asked, const std::optional<NamedConfig>& config, const Warn& warn) {
  if (asked != 0 || !config) return threads_of({.threads = asked});
  const int tuned = threads_of({.threads = config->threads});
  const int usable = runtime::usable_cpus();
  if (tuned > usable && warn) {
    warn(fmt::format("{} was tuned for {} threads, but only {} may run here; tune again for full speed",
                     config->name, tuned, usable));
  }
  return std::min(tuned, usable);
}

std::pair<Model, PlanOptions> prepare_plan(const Model& written, const NetworkOptions& options) {
  PlanOptions prepared{
      .threads = options.machine.threads, .winograd = options.winograd, .warn = options.warn};
  if (options.config.text.empty()) return {written, prepared};
  FittedModel fitted = fit_config(written, parse_config_file(options.config), options.warn);
  prepared.config = std::move(fitted.config);
  return {std::move(fitted.model), std::move(prepared)};
}

PlannedNetwork plan_network(const Model& model, const PlanOptions& options, const Target& target) {
  const Graph& graph = model.impl().graph;
  const int limit = options.config ? options.config->rounding_limit.value() : unchecked_limit(graph);
  const SpaceOptions space{target, threads_for(options.threads, options.config, options.warn),
                           options.winograd ? limit : 0, options.config ? Rates() : machine_rates(target)};
  const NamedConfig config =
      options.config ? *options.config : NamedConfig{estimated_config(graph, space), "config"};

  const auto fallback = [&](const Workload& workload) { return default_schedule(workload, space); };
  std::vector<std::string> replaced;
  TracedPlan traced;
  try {
    traced = trace_plan(graph, config, target, fallback, &replaced);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", config.name, error.what()));
  }
  for (const Step& step : traced.plan.steps) {
    if (inexactness(step.schedule, step.workload) > space.max_inexactness) {
      throw InputError(fmt::format("{}: \"{}\" uses {}; tune again with --no-winograd", config.name,
                                   step.name, inexact_algorithm(step.schedule)));
    }
  }
  if (options.warn) warn_of_differences(config, target, replaced, options.warn);
  add_sizes(traced.plan, space, config.typical_extents());
  return {std::move(traced), space.threads, config};
}

}  // namespace graph_tune
