#include "driver/tuning/memory_limit.h"

#include <fmt/format.h>

#include <cmath>

#include "algorithms/algorithms.h"
#include "compiler/constants.h"
#include "driver/tuning/cost_table.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

struct Option {
  Price price;
  double bytes = 0;
};

double packed_bytes(const Workload& workload, const Schedule& schedule, const Target& target) {
  std::vector<Placement> operands;
  operands.reserve(workload.operands.size());
  for (const Operand& operand : workload.operands)
    operands.push_back(dense_placement(operand.extents(), operand.layout));
  const Placement result = dense_placement(workload.stages.back().extents(), workload.layout);
  double bytes = 0;
  for (const Packing& packing : lower_step(workload, schedule, target, operands, result).packings)
    bytes += static_cast<double>(packing.bytes);
  return bytes;
}

// The fastest schedule, and where that enlarges the weights, those with smaller tiles or none.
std::vector<Option> options_of(const KernelTask& task, const TaskTable& tasks, const CostTable& costs) {
  const Price fastest = costs.price(task);
  if (fastest.ns == kInfinite) return {{fastest}};
  SpaceOptions space = tasks.space_options();
  std::vector<Option> options = {{fastest, packed_bytes(task.workload, fastest.schedule, space.target)}};
  if (is_exact(fastest.schedule)) return options;
  std::set<Schedule> others;
  for (const Timing& timing : tasks.timings(task, true)) others.insert(timing.schedule);
  for (space.max_inexactness = 0; space.max_inexactness <= tasks.max_inexactness();
       space.max_inexactness += 2) {
    if (const auto schedule = default_schedule(task.workload, space);
        schedule && tasks.allows(task, *schedule))
      others.insert(*schedule);
  }
  for (const Schedule& schedule : others) {
    options.push_back({price_of(costs.of(task.workload, schedule).charged_ns(), schedule),
                       packed_bytes(task.workload, schedule, space.target)});
  }
  return options;
}

}  // namespace

size_t memory_of(const NetworkTasks& network, const Config& config) {
  const Assembly assembly = assemble(network.plan_of(config), network.platform().target);
  return assembly.program.sizes.arena_bytes + packed_bytes(assembly.constants);
}

Solution solve_within(const NetworkTasks& network, SolverKind solver, size_t max_bytes) {
  constexpr int kHalvings = 14;
  const CostTable costs(network);
  Solution fastest = network.solve(costs.prices(), solver);
  if (memory_of(network, fastest.config) <= max_bytes) return fastest;

  const TaskTable& tasks = network.tasks();
  std::vector<std::vector<Option>> options(tasks.size());
  parallel_for(options.size(), usable_cores(),
               [&](size_t i) { options[i] = options_of(tasks[static_cast<int>(i)], tasks, costs); });
  const auto solve = [&](double ns_per_byte) {
    const auto charge = [&](const Option& option) {
      return static_cast<double>(option.price.ns) + ns_per_byte * option.bytes;
    };
    const auto price = [&](const KernelTask& task) {
      const Option& best = *std::ranges::min_element(options[&task - &tasks[0]], {}, charge);
      return best.price.ns == kInfinite ? best.price : price_of(charge(best), best.price.schedule);
    };
    return network.solve(network.prices(price), solver);
  };

  double low = 1e-4;
  double high = 1e3;
  Solution best = solve(high);
  if (const size_t least = memory_of(network, best.config); least > max_bytes) {
    throw InputError(fmt::format("no plan was found within --max-memory: the smallest takes {:.1f} MiB",
                                 std::ceil(static_cast<double>(least) / 0x1p20 * 10) / 10));
  }
  for (int i = 0; i < kHalvings; ++i) {
    const double middle = std::sqrt(low * high);
    Solution tried = solve(middle);
    const bool fits = memory_of(network, tried.config) <= max_bytes;
    (fits ? high : low) = middle;
    if (fits) best = std::move(tried);
  }
  best.cost = std::llround(costs.ms_of(network.plan_of(best.config)) * 1e6);
  best.lower_bound = std::min(fastest.lower_bound, best.cost);
  best.optimal = false;
  return best;
}

}  // namespace graph_tune
