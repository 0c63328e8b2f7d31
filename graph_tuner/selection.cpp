#include "graph_tuner/selection.h"

#include <fmt/format.h>

#include "graph_tune/error.h"
#include "graph_tuner/dp.h"
#include "graph_tuner/formulation.h"
#include "graph_tuner/pbqp.h"
#include "graph_tuner/relaxation.h"

namespace graph_tune {
namespace {

void force(Problem& problem, int variable, int choice) {
  for (int other = 0; other < problem.choices(variable); ++other) {
    if (other != choice) problem.unary[variable][other] = kInfinite;
  }
}

}  // namespace

struct Selection::State {
  Formulation formulation;
  std::optional<Elimination> elimination;  // nothing when DP does not fit
  SelectionOptions options;

  // With `kernels_only`, every transform and copy that is possible is free.
  Problem priced(std::span<const Price> prices, bool kernels_only = false) const {
    if (prices.size() != formulation.candidates.size())
      throw std::invalid_argument("a price for each candidate");
    Problem problem = formulation.problem;
    for (const Charge& charge : formulation.charges) {
      const Cost ns = std::clamp<Cost>(prices[charge.candidate].ns, 0, kInfinite);
      if (kernels_only && charge.kind != Step::Kind::kKernel && ns < kInfinite) continue;
      Cost& cost = problem.unary[charge.variable][charge.choice];
      cost = add_costs(cost, ns);
    }
    return problem;
  }

  SolverKind best_solver() const { return elimination ? SolverKind::kDp : SolverKind::kPbqp; }
  Assignment best(const Problem& problem) const {
    return elimination ? solve_dp(problem, *elimination) : solve_pbqp(problem);
  }

  ChoiceCosts marginals(const Problem& problem) const {
    return elimination ? min_marginals(problem, *elimination)
                       : estimate_marginals(problem, best(problem).cost);
  }

  // The kernels are chosen as if transforms were free; the transforms that they need are then placed well.
  Assignment greedy(Problem problem, std::span<const Price> prices) const {
    const Assignment kernels = best(priced(prices, true));
    for (const NodeVariables& node : formulation.nodes) {
      if (node.kernel >= 0) force(problem, node.kernel, kernels.choices[node.kernel]);
    }
    return best(problem);
  }

  // A node that cannot run alone in the family's layout is left free.
  Problem held_to(Problem problem, int family) const {
    for (NodeId id = 0; id < formulation.nodes.size(); ++id) {
      const std::vector<KernelChoice>& kernels = formulation.choices.nodes[id].kernels;
      if (kernels.empty()) continue;
      std::vector<Cost> costs = problem.unary[formulation.nodes[id].kernel];
      bool can_run = false;
      for (size_t k = 0; k < kernels.size(); ++k) {
        if ((kernels[k].families >> family & 1) == 0) costs[k] = kInfinite;
        can_run |= costs[k] < kInfinite && kernels[k].fusion == kNoFusion;
      }
      if (can_run) problem.unary[formulation.nodes[id].kernel] = std::move(costs);
    }
    return problem;
  }

  Assignment uniform(const Problem& problem) const {
    Assignment winner{.cost = kInfinite};
    for (int family = 0; family < kFamilies; ++family) {
      Assignment held = best(held_to(problem, family));
      if (held.cost < winner.cost) winner = std::move(held);
    }
    // Pins may rule out every family.
    return winner.cost < kInfinite ? winner : best(problem);
  }

  [[noreturn]] void throw_infeasible(const Problem& problem) const {
    for (const NodeVariables& node : formulation.nodes) {
      if (node.kernel >= 0 && std::ranges::min(problem.unary[node.kernel]) == kInfinite) {
        throw UnsupportedError(fmt::format("no schedule of \"{}\" works", node.name));
      }
    }
    if (!options.pins.empty()) throw InputError("no plan keeps to every --pin; remove one");
    throw UnsupportedError("no plan was found in which every step has a schedule that works");
  }

  Solution solution(const Assignment& assignment, std::span<const Price> prices, SolverKind solver,
                    Cost bound) const {
    Solution result{.config = config_of(formulation, assignment.choices, prices),
                    .solver = solver,
                    .cost = assignment.cost,
                    .lower_bound = bound,
                    .optimal = assignment.cost == bound,
                    .uses = std::vector<int>(formulation.candidates.size())};
    for (const Charge& charge : formulation.charges) {
      if (assignment.choices[charge.variable] != charge.choice) continue;
      ++result.uses[charge.candidate];
      result.transforms += charge.kind == Step::Kind::kTransform ? 1 : 0;
      result.copies += charge.kind == Step::Kind::kCopy ? 1 : 0;
    }
    return result;
  }
};

Selection::Selection(const Graph& graph, const SelectionOptions& options)
    : state_(std::make_unique<State>(State{.formulation = formulate(graph, options), .options = options})) {
  state_->elimination = plan_elimination(state_->formulation.problem, options.max_dp_bytes);
}
Selection::Selection(Selection&& other) noexcept = default;
Selection& Selection::operator=(Selection&& other) noexcept = default;
Selection::~Selection() = default;

const std::vector<Candidate>& Selection::candidates() const { return state_->formulation.candidates; }

Solution Selection::solve(std::span<const Price> prices, SolverKind solver) const {
  if (solver == SolverKind::kAuto) solver = state_->best_solver();
  if (solver == SolverKind::kDp && !state_->elimination) {
    throw InputError(
        fmt::format("--solver dp needs more than {} MiB of tables for this graph; use --solver pbqp",
                    state_->options.max_dp_bytes >> 20));
  }
  const Problem problem = state_->priced(prices);
  Assignment assignment = solver == SolverKind::kPbqp ? solve_pbqp(problem) : state_->best(problem);
  const Cost bound = assignment.lower_bound;
  if (solver == SolverKind::kGreedy) assignment = state_->greedy(problem, prices);
  if (solver == SolverKind::kUniform) assignment = state_->uniform(problem);
  if (assignment.cost == kInfinite) state_->throw_infeasible(problem);
  return state_->solution(assignment, prices, solver, bound);
}

std::vector<NodeAlternatives> Selection::alternatives(std::span<const Price> prices) const {
  const Formulation& formulation = state_->formulation;
  const ChoiceCosts marginals = state_->marginals(state_->priced(prices));
  std::vector<NodeAlternatives> all;
  for (NodeId id = 0; id < formulation.nodes.size(); ++id) {
    const NodeVariables& node = formulation.nodes[id];
    if (node.kernel < 0) continue;
    all.push_back({node.name});
    const std::vector<KernelChoice>& kernels = formulation.choices.nodes[id].kernels;
    for (size_t k = 0; k < kernels.size(); ++k)
      all.back().plans.emplace_back(kernels[k].candidate, marginals[node.kernel][k]);
  }
  return all;
}

}  // namespace graph_tune
