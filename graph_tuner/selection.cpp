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

  Problem priced(std::span<const Price> prices) const {
    if (prices.size() != formulation.candidates.size())
      throw std::invalid_argument("a price for each candidate");
    Problem problem = formulation.problem;
    for (const Charge& charge : formulation.charges) {
      const Cost ns = std::clamp<Cost>(prices[charge.candidate].ns, 0, kInfinite);
      Cost& cost = problem.unary[charge.variable][charge.choice];
      cost = add_costs(cost, ns == kInfinite ? ns : std::llround(charge.frequency * static_cast<double>(ns)));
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
  Assignment greedy(Problem problem) const {
    Problem without_moves = problem;
    for (const Charge& charge : formulation.charges) {
      Cost& cost = without_moves.unary[charge.variable][charge.choice];
      if (charge.kind != Step::Kind::kKernel && cost < kInfinite) cost = 0;
    }
    const Assignment kernels = best(without_moves);
    for (const NodeVariables& node : formulation.nodes) {
      if (node.kernel >= 0) force(problem, node.kernel, kernels.choices[node.kernel]);
    }
    return best(problem);
  }

  // Leaves only the kernels that `keeps` accepts, but for a node that could not run alone then.
  template <class Keeps>
  Problem held_to(Problem problem, const Keeps& keeps) const {
    for (NodeId id = 0; id < formulation.nodes.size(); ++id) {
      const std::vector<KernelChoice>& kernels = formulation.choices.nodes[id].kernels;
      if (kernels.empty()) continue;
      std::vector<Cost> costs = problem.unary[formulation.nodes[id].kernel];
      bool can_run = false;
      for (size_t k = 0; k < kernels.size(); ++k) {
        if (!keeps(kernels[k])) costs[k] = kInfinite;
        can_run |= costs[k] < kInfinite && kernels[k].fusion == kNoFusion;
      }
      if (can_run) problem.unary[formulation.nodes[id].kernel] = std::move(costs);
    }
    return problem;
  }

  // Each layer takes the encoding unless float32 is faster. Winograd's tiles go with plain int16.
  std::optional<LimitedAssignment> uniform(const Problem& problem, double error_limit) const {
    std::optional<LimitedAssignment> winner;
    for (const Encoding& encoding :
         std::span(kEncodings).first(options.encodings.layers.empty() ? 1 : kEncodings.size())) {
      const Problem encoded = held_to(problem, [&](const KernelChoice& kernel) {
        const Encoding& own = kernel.option.encoding;
        return own == kFp32 || own == encoding || (own == kInt16 && encoding.tile_h > 0);
      });
      for (int family = 0; family < kFamilies; ++family) {
        LimitedAssignment held{best(held_to(
            encoded, [&](const KernelChoice& kernel) { return (kernel.families >> family & 1) != 0; }))};
        if (held.cost >= (winner ? winner->cost : kInfinite)) continue;
        held.error = error_of(formulation.errors, held.choices);
        if (held.error <= error_limit) winner = std::move(held);
      }
    }
    return winner;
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

  Solution solution(const LimitedAssignment& assignment, const LimitedAssignment& optimum,
                    std::span<const Price> prices, SolverKind solver) const {
    Solution result{.config = config_of(formulation, assignment.choices, prices),
                    .solver = solver,
                    .cost = assignment.cost,
                    .lower_bound = optimum.lower_bound,
                    .error = assignment.error,
                    .optimal = assignment.cost == optimum.lower_bound,
                    .uses = std::vector<int>(formulation.candidates.size())};
    if (!options.encodings.layers.empty()) {
      Precision& precision = result.config.precision.emplace(
          precision_of(formulation, options.encodings, assignment.choices, prices));
      for (const auto& [ns, error] : optimum.frontier)
        precision.trade.push_back({static_cast<double>(ns) / 1e6, error});
    }
    for (const Charge& charge : formulation.charges) {
      if (assignment.choices[charge.variable] != charge.choice) continue;
      result.uses[charge.candidate] += static_cast<int>(std::ceil(charge.frequency));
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

Solution Selection::solve(std::span<const Price> prices, SolverKind solver, double error_limit) const {
  if (solver == SolverKind::kAuto) solver = state_->best_solver();
  if (solver == SolverKind::kDp && !state_->elimination) {
    throw InputError(
        fmt::format("--solver dp needs more than {} MiB of tables for this graph; use --solver pbqp",
                    state_->options.max_dp_bytes >> 20));
  }
  const Problem problem = state_->priced(prices);
  const ChoiceErrors& errors = state_->formulation.errors;
  const LimitedAssignment optimum = solve_within(problem, errors, error_limit, [&](const Problem& charged) {
    return solver == SolverKind::kPbqp ? solve_pbqp(charged) : state_->best(charged);
  });
  LimitedAssignment assignment = optimum;
  if (solver == SolverKind::kGreedy)
    assignment = solve_within(problem, errors, error_limit,
                              [&](const Problem& charged) { return state_->greedy(charged); });
  // Pins may rule out every uniform plan.
  if (solver == SolverKind::kUniform) assignment = state_->uniform(problem, error_limit).value_or(optimum);
  if (assignment.cost == kInfinite) state_->throw_infeasible(problem);
  return state_->solution(assignment, optimum, prices, solver);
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
