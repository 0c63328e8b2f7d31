// Random graphs at random prices, which force random layouts, chains and in-place concats.
// --gtest_random_seed=N draws other graphs.
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "graph/passes.h"
#include "graph_tune/error.h"
#include "tests/graph_tuner/plan_check.h"
#include "tests/graph_tuner/random_network.h"

namespace graph_tune {
namespace {

constexpr double kTolerance = 5e-4;

struct Draw {
  explicit Draw(int number, int64_t side, int operators = 8)
      : seed(GTEST_FLAG_GET(random_seed) * 10'000 + number),
        random(seed),
        source(random_network(seed, operators, side)),
        graph(optimise(source)),
        selection(graph, options()),
        prices(prices_by(selection, [&](const Workload&) { return 1 + random() % 1000; })) {}

  SelectionOptions options() const {
    SelectionOptions options{.threads = 1 + static_cast<int>(seed % 2)};
    const std::array<const char*, 3> layouts = {"NCHW8c", "NHWC", "NCHW4c"};
    if (seed % 7 < layouts.size()) options.desired_layout = parse_layout(layouts[seed % 7]);
    return options;
  }

  unsigned seed;
  std::mt19937 random;
  Graph source;
  Graph graph;
  Selection selection;
  std::vector<Price> prices;
};

void expect_objective_is_plan(const Draw& draw, const Solution& solution, const Plan& plan) {
  std::map<std::string, int> charged;
  std::map<std::string, Cost> price;
  for (size_t i = 0; i < draw.prices.size(); ++i) {
    const Candidate& candidate = draw.selection.candidates()[i];
    price[candidate.computation + candidate.layouts] = draw.prices[i].ns;
    if (solution.uses[i] > 0) charged[candidate.computation + candidate.layouts] = solution.uses[i];
  }
  std::map<std::string, int> run;
  Cost sum = 0;
  for (const Step& step : plan.steps) {
    const std::string key = computation_key(step.workload) + layout_key(step.workload);
    ++run[key];
    sum += price[key];
  }
  EXPECT_EQ(run, charged);
  EXPECT_EQ(sum, solution.cost);
  EXPECT_EQ(count_steps(plan, Step::Kind::kTransform), solution.transforms);
  EXPECT_EQ(count_steps(plan, Step::Kind::kCopy), solution.copies);
}

TEST(RandomPlans, EverySolversObjectiveIsTheSumOfItsPlansSteps) {
  for (int number = 0; number < 150; ++number) {
    const Draw draw(number, number % 4 == 0 ? 24 : 1 + number % 5);
    SCOPED_TRACE(testing::Message() << "seed " << draw.seed);
    const Solution best = draw.selection.solve(draw.prices);
    std::vector<Solution> solutions = {best};
    for (const SolverKind solver : {SolverKind::kPbqp, SolverKind::kGreedy, SolverKind::kUniform}) {
      solutions.push_back(draw.selection.solve(draw.prices, solver));
    }
    for (const Solution& solution : solutions) {
      SCOPED_TRACE(to_string(solution.solver));
      EXPECT_GE(solution.cost, best.lower_bound);
      EXPECT_LE(solution.lower_bound, best.cost);
      expect_objective_is_plan(draw, solution, unscheduled_plan(draw.graph, solution.config));
    }
  }
}

TEST(RandomPlans, PlacementsKeepEveryTensorIntact) {
  int in_place = 0;
  int copies = 0;
  for (int number = 200; number < 500; ++number) {
    const Draw draw(number, 1 + number % 4, 10);
    SCOPED_TRACE(testing::Message() << "seed " << draw.seed);
    const Solution solution = draw.selection.solve(draw.prices);
    const Config config = parse_config(to_json(solution.config));
    EXPECT_EQ(config.nodes, solution.config.nodes);
    EXPECT_LT(interpreted_error(draw.source, unscheduled_plan(draw.graph, config)), kTolerance);
    for (const NodeConfig& node : config.nodes) in_place += node.concat.empty() ? 0 : 1;
    copies += solution.copies;
  }
  EXPECT_GT(in_place, 200);
  EXPECT_GT(copies, 200);
}

TEST(RandomPlans, AnyEditOfLayoutsIsRightOrRefused) {
  const std::array<const char*, 5> layouts = {"NCHW", "NHWC", "NCHW8c", "NCHW16c", "NHCW"};
  int accepted = 0;
  for (int number = 500; number < 700; ++number) {
    Draw draw(number, 1 + number % 4);
    SCOPED_TRACE(testing::Message() << "seed " << draw.seed);
    Config config = draw.selection.solve(draw.prices).config;
    const auto edit = [&](Layout& layout) {
      if (layout.order.size() == 4 && draw.random() % 6 == 0)
        layout = parse_layout(layouts[draw.random() % layouts.size()]);
    };
    for (NodeConfig& node : config.nodes) {
      if (node.layout) edit(*node.layout);
      for (Layout& layout : node.inputs) edit(layout);
      for (TransformConfig& transform : node.transforms) edit(transform.layout);
    }
    try {
      EXPECT_LT(interpreted_error(draw.source, unscheduled_plan(draw.graph, config)), kTolerance);
      ++accepted;
    } catch (const InputError& error) {
      EXPECT_NE(std::string(error.what()).find("the config's node"), std::string::npos) << error.what();
    }
  }
  EXPECT_GT(accepted, 140);
}

TEST(RandomPlans, CompiledNetworksMatchTheReference) {
  int chains = 0;
  for (int number = 700; number < 716; ++number) {
    const Draw draw(number, number % 3 == 0 ? 24 : 3 + number % 5, 5);
    SCOPED_TRACE(testing::Message() << "seed " << draw.seed);
    const Solution solution = draw.selection.solve(draw.prices);
    const Plan plan = plan_for(draw.graph, solution.config);
    expect_objective_is_plan(draw, solution, plan);
    EXPECT_LT(compiled_error(draw.source, plan, solution.config.threads), kTolerance);
    for (const Step& step : plan.steps) chains += step.workload.stages.size() > 1 ? 1 : 0;
  }
  EXPECT_GT(chains, 0);
}

}  // namespace
}  // namespace graph_tune
