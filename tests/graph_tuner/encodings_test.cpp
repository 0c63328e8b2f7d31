// Layouts and encodings as one problem, at made-up times, errors and sizes.
#include <gtest/gtest.h>

#include <random>

#include "graph/passes.h"
#include "graph/passes/formula.h"
#include "graph/precision/weights.h"
#include "graph/reference.h"
#include "graph_tuner/formulation.h"
#include "tests/graph/sketch.h"
#include "tests/graph_tuner/plan_check.h"
#include "tests/graph_tuner/random_network.h"

namespace graph_tune {
namespace {

// Every layer is offered what it can take of `encodings`, with scales for noise.
EncodingOptions made_up_options(const Graph& graph, std::span<const Encoding> encodings,
                                std::mt19937& random) {
  EncodingOptions options;
  const std::vector<TensorUse> uses = tensor_uses(graph);
  std::map<std::pair<NodeId, int>, std::vector<NodeId>> readers;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id].live() && passes::epilogue_of(graph[id]) != nullptr &&
        graph[graph[id].inputs[0]].as<op::Constant>() == nullptr)
      readers[{graph[id].inputs[0], depth_axis(graph[id])}].push_back(id);
  }
  for (const auto& [data, layers] : readers) {
    ChannelRanges ranges;
    ranges.add(random_tensor(graph[data.first].type, 1), data.second);
    std::map<DataForm, int> scalings;
    for (const NodeId id : layers) {
      LayerOptions& layer = options.layers[id];
      for (const Encoding& encoding : encodings) {
        if (encoding == kFp32 || !why_not_encoded(graph, id, encoding).empty()) continue;
        layer.options.push_back({encoding, 1.0 + random() % 100});
        if (encoding.form == DataForm::kFloat32) continue;
        const auto [entry, is_new] = scalings.try_emplace(encoding.form, options.precision.scalings.size());
        if (is_new)
          options.precision.scalings.push_back(choose_scaling(graph, layers, ranges, encoding.form));
        layer.options.back().scaling = entry->second;
      }
    }
  }
  return options;
}

TEST(Encodings, TheNarrowedPlanHasExactlyTheStepsThatWereCharged) {
  int fused = 0;
  int apart = 0;
  int narrow_chains = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    const Graph graph = optimise(random_network(seed, 7, seed % 3 == 0 ? 24 : 4));
    const SelectionOptions options{.encodings = made_up_options(graph, kEncodings, random)};
    if (options.encodings.layers.empty()) continue;
    const Selection selection(graph, options);
    const std::vector<Price> prices =
        prices_by(selection, [&](const Workload&) { return 1 + random() % 1000; });
    for (const SolverKind solver :
         {SolverKind::kAuto, SolverKind::kPbqp, SolverKind::kGreedy, SolverKind::kUniform}) {
      const Solution solution = selection.solve(prices, solver, 250);
      EXPECT_LE(solution.error, 250);
      EXPECT_LE(solution.lower_bound, solution.cost);
      const Config config = parse_config(to_json(solution.config));
      std::map<std::string, int> steps;
      for (const Step& step : unscheduled_plan(narrowed(graph, config.precision.value()), config).steps) {
        ++steps[computation_key(step.workload) + layout_key(step.workload)];
        narrow_chains += step.workload.stages.size() > 1 && has_integer_data(step.workload.stages.back().op);
      }
      std::map<std::string, int> charged;
      for (size_t i = 0; i < prices.size(); ++i) {
        const Candidate& candidate = selection.candidates()[i];
        if (solution.uses[i] > 0) charged[candidate.computation + candidate.layouts] = solution.uses[i];
      }
      EXPECT_EQ(steps, charged);
      for (const Scaling& scaling : config.precision->scalings) ++(scaling.in_producer ? fused : apart);
    }
  }
  EXPECT_GT(fused, 20);
  EXPECT_GT(apart, 20);
  EXPECT_GT(narrow_chains, 0);
}

// The time and the error of every assignment that the edges allow.
class BruteForce {
 public:
  BruteForce(const Formulation& formulation, std::span<const Price> prices)
      : problem_(formulation.problem), errors_(formulation.errors), edges_(incident_edges(problem_)) {
    for (const Charge& charge : formulation.charges)
      problem_.unary[charge.variable][charge.choice] += prices[charge.candidate].ns;
    extend();
  }

  Cost least_within(double limit) const {
    Cost least = kInfinite;
    for (const auto& [error, cost] : least_) least = error <= limit ? std::min(least, cost) : least;
    return least;
  }

 private:
  void extend() {
    const int variable = static_cast<int>(choices_.size());
    if (variable == problem_.size()) {
      Cost& least = least_.try_emplace(error_of(errors_, choices_), kInfinite).first->second;
      least = std::min(least, cost_of(problem_, choices_));
      return;
    }
    for (int choice = 0; choice < problem_.choices(variable); ++choice) {
      const auto fits = [&](int number) {
        const Edge& edge = problem_.edges[number];
        const int other = other_end(edge, variable);
        return other > variable || link_from(edge, variable).at(choice, choices_[other]) == 0;
      };
      if (!std::ranges::all_of(edges_[variable], fits)) continue;
      choices_.push_back(choice);
      extend();
      choices_.pop_back();
    }
  }

  Problem problem_;
  ChoiceErrors errors_;
  std::vector<std::vector<int>> edges_;
  std::vector<int> choices_;
  std::map<double, Cost> least_;  // by error
};

// A split's tuple, whose two fields are filtered and joined again.
Graph graph_with_a_tuple() {
  Sketch s;
  const NodeId parts = s.add(op::Split{1, {8, 8}}, {s.input({1, 16, 2, 2})}, {});
  const NodeId head = s.add(op::Project{0}, {parts}, {1, 8, 2, 2});
  const NodeId tail = s.add(op::Project{1}, {parts}, {1, 8, 2, 2});
  s.output(s.concat({s.conv(s.relu(s.conv(head, 12)), 4), tail}));
  return optimise(s.graph);
}

TEST(Encodings, TheSolversMatchBruteForceWithinTheirGap) {
  const Graph graph = graph_with_a_tuple();
  int exact = 0;
  int limited = 0;
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    const SelectionOptions options{.encodings = made_up_options(graph, std::array{kInt16, kInt8}, random)};
    const Selection selection(graph, options);
    // A limit on memory adds a multiple of the weights' bytes to each time.
    const std::vector<Price> prices = prices_by(selection, [&](const Workload& workload) {
      const Cost bytes =
          workload.operands.size() > 1 ? static_cast<Cost>(workload.operands[1].type.bytes()) : 0;
      return 1 + static_cast<Cost>(random() % 1000) + seed % 4 * bytes;
    });
    const BruteForce all(formulate(graph, options), prices);
    for (const double limit : {0.0, 30.0, 70.0, 120.0, 1e9}) {
      const Cost least = all.least_within(limit);
      limited += least > all.least_within(1e9) ? 1 : 0;
      for (const SolverKind solver : {SolverKind::kDp, SolverKind::kPbqp}) {
        const Solution solution = selection.solve(prices, solver, limit);
        EXPECT_LE(solution.error, limit);
        EXPECT_LE(solution.lower_bound, least);
        EXPECT_GE(solution.cost, least);
        if (solver != SolverKind::kDp) continue;
        EXPECT_EQ(solution.cost, all.least_within(solution.error));
        exact += solution.cost == least ? 1 : 0;
      }
    }
  }
  EXPECT_GT(exact, 45);
  EXPECT_GT(limited, 15);
}

TEST(Encodings, ALayerThatRunsOftenGetsTheBudget) {
  Sketch s;
  for (const int filters : {12, 20}) s.output(s.conv(s.input({1, 16, 2, 2}), filters));
  const Graph graph = optimise(s.graph);
  std::mt19937 random(0);
  SelectionOptions options{.encodings = made_up_options(graph, std::array{kInt8}, random)};
  for (auto& [id, layer] : options.encodings.layers) layer.options.back().error = 1;
  for (const auto& [often, unused] : options.encodings.layers) {
    options.frequencies.assign(graph.size(), 1);
    options.frequencies[often] = 50;
    const Selection selection(graph, options);
    const auto price_of = [](const Workload& workload) {
      const Op& op = workload.stages[0].op;
      return limits_of(op) == nullptr ? 1 : has_integer_data(op) ? 10 : 100;
    };
    const Config config = selection.solve(prices_by(selection, price_of), SolverKind::kDp, 1.5).config;
    for (const LayerPrecision& layer : config.precision.value().layers)
      EXPECT_EQ(layer.encoding == kInt8, layer.name == graph[often].name);
  }
}

}  // namespace
}  // namespace graph_tune
