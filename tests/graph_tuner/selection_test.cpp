// Small graphs at made-up prices, whose best plans are known.
#include <gmock/gmock.h>

#include <map>

#include "graph_tune/error.h"
#include "tests/graph/sketch.h"
#include "tests/graph_tuner/plan_check.h"

namespace graph_tune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Cost kSlow = 100;

// A convolution is known by its number of filters. What is not listed costs kSlow; a move costs `move`.
PriceOf tariff(Cost move, std::map<std::pair<int64_t, std::string>, Cost> listed = {}) {
  return [move, listed = std::move(listed)](const Workload& workload) {
    if (workload.operands.size() == 1) return move;
    const auto found = listed.find({workload.type().shape[1], layout_key(workload)});
    return found == listed.end() ? kSlow : found->second;
  };
}

Solution solve(const Graph& graph, const PriceOf& price_of, SolverKind solver = SolverKind::kAuto,
               const SelectionOptions& options = {}) {
  const Selection selection(graph, options);
  return selection.solve(prices_by(selection, price_of), solver);
}

std::vector<std::string> layouts_of(const Solution& solution) {
  std::vector<std::string> layouts;
  for (const NodeConfig& node : solution.config.nodes) {
    if (node.layout) layouts.push_back(to_string(*node.layout));
  }
  return layouts;
}

// Its convolutions have 31 to 34 filters, and give "v2", "v4", "v6" and "v8".
Graph four_convolutions() {
  Sketch s;
  NodeId x = s.input({1, 20, 4, 4});
  for (int filters = 31; filters <= 34; ++filters) x = s.conv(x, filters);
  s.output(x);
  return s.graph;
}

PriceOf mixed_tariff() {
  return tariff(5, {{{31, "NCHW>NCHW"}, 10},
                    {{32, "NCHW>NCHW"}, 12},
                    {{32, "NHWC>NHWC"}, 10},
                    {{33, "NCHW>NCHW"}, 10},
                    {{34, "NHWC>NHWC"}, 10}});
}

TEST(Selection, MixedLayoutsBeatBothBaselines) {
  const Solution best = solve(four_convolutions(), mixed_tariff());
  EXPECT_EQ(best.solver, SolverKind::kDp);
  EXPECT_TRUE(best.optimal);
  EXPECT_EQ(best.cost, 10 + 12 + 10 + 5 + 10 + 5);
  EXPECT_THAT(layouts_of(best), ElementsAre("NCHW", "NCHW", "NCHW", "NHWC"));
  EXPECT_EQ(solve(four_convolutions(), mixed_tariff(), SolverKind::kPbqp).cost, best.cost);

  const Solution greedy = solve(four_convolutions(), mixed_tariff(), SolverKind::kGreedy);
  EXPECT_EQ(greedy.cost, 4 * 10 + 4 * 5);
  EXPECT_FALSE(greedy.optimal);
  EXPECT_EQ(greedy.lower_bound, best.cost);
  EXPECT_EQ(solve(four_convolutions(), mixed_tariff(), SolverKind::kUniform).cost, 10 + 12 + 10 + kSlow);
}

TEST(Selection, ATransformPaysOnlyWhenEnoughReadersShareIt) {
  const auto solve_for = [](int readers) {
    Sketch s;
    const NodeId x = s.input({1, 20, 4, 4});
    for (int i = 0; i < readers; ++i) s.output(s.conv(x, 32));
    return solve(s.graph, tariff(10, {{{32, "NCHW>NCHW"}, 20}, {{32, "NHWC>NCHW"}, 16}}));
  };
  EXPECT_EQ(solve_for(2).transforms, 0);
  EXPECT_EQ(solve_for(2).cost, 2 * 20);
  EXPECT_EQ(solve_for(3).transforms, 1);
  EXPECT_EQ(solve_for(3).cost, 10 + 3 * 16);
}

TEST(Selection, AFieldIsCopiedWhenThatBeatsWritingItInPlace) {
  Sketch s;
  const NodeId x = s.input({1, 20, 4, 4});
  s.output(s.concat({s.conv(x, 31), s.conv(x, 32)}));
  const auto solve_for = [&](Cost move) {
    return solve(s.graph, tariff(move, {{{31, "NCHW>NHWC"}, 10}, {{32, "NCHW>NCHW"}, 10}}));
  };
  EXPECT_EQ(solve_for(89).copies, 1);
  EXPECT_EQ(solve_for(89).cost, 10 + 10 + 89);
  EXPECT_EQ(solve_for(91).copies, 0);
  EXPECT_EQ(solve_for(91).cost, 10 + kSlow);
}

// Moves are dear, so the solver keeps only those that the graph cannot do without.
void expect_moves(const Graph& graph, int copies, int transforms) {
  const Solution solution = solve(graph, tariff(10'000));
  EXPECT_EQ(solution.copies, copies);
  EXPECT_EQ(solution.transforms, transforms);
  EXPECT_LT(compiled_error(graph, plan_for(graph, solution.config), 1), 1e-4);
}

struct Aliasing : testing::Test, Sketch {
  NodeId x = input({1, 5, 3, 3});
  NodeId a = conv(x, 7);
  NodeId b = conv(x, 18);
};

TEST_F(Aliasing, AGrowingConcatCopiesNothing) {
  NodeId features = concat({a, b});
  for (int layer = 0; layer < 3; ++layer) features = concat({features, conv(features, 7)});
  output(features);
  expect_moves(graph, 0, 0);
}

TEST_F(Aliasing, ATensorInTwoConcatsIsCopiedOnce) {
  output(concat({a, b}));
  output(concat({conv(x, 7), a}));
  expect_moves(graph, 1, 0);
}

TEST_F(Aliasing, ATensorTwiceInOneConcatIsCopiedOnce) {
  output(concat({a, b, a}));
  expect_moves(graph, 1, 0);
}

TEST_F(Aliasing, AFieldThatIsAnOutputIsMovedOnce) {
  output(concat({a, b}));
  output(a);
  const Solution solution = solve(graph, tariff(10'000));
  EXPECT_EQ(solution.copies + solution.transforms, 1);
  EXPECT_LT(compiled_error(graph, plan_for(graph, solution.config), 1), 1e-4);
}

TEST_F(Aliasing, AResidualAddReadsAndWritesSlicesOfOneBuffer) {
  output(conv(concat({a, binary("add", a, conv(a, 7, 3)), b}), 4));
  expect_moves(graph, 0, 0);
}

TEST_F(Aliasing, ASplitsReadersTakeSlicesAndItsUnreadPartCostsNothing) {
  output(concat({conv(slice(b, 1, 0, 5), 7), conv(slice(b, 1, 5, 6), 7)}));
  expect_moves(graph, 0, 0);
}

TEST(Selection, APinHoldsItsNodeAndTheRestAdapts) {
  for (const SolverKind solver : {SolverKind::kDp, SolverKind::kPbqp}) {
    const Solution pinned =
        solve(four_convolutions(), mixed_tariff(), solver, {.pins = {{"v4", {{0, 2, 3, 1}}}}});
    EXPECT_THAT(layouts_of(pinned), ElementsAre("NCHW", "NHWC", "NCHW", "NHWC"));
    EXPECT_EQ(pinned.cost, 60);
  }
  for (const SolverKind solver : {SolverKind::kDp, SolverKind::kGreedy, SolverKind::kUniform}) {
    const SelectionOptions options{.pins = {{"v6", parse_layout("NCHW4c")}}};
    EXPECT_EQ(layouts_of(solve(four_convolutions(), mixed_tariff(), solver, options))[2], "NCHW4c");
  }
}

TEST(Selection, APinThatCannotHoldIsRefusedWithItsCause) {
  Sketch s;
  const NodeId x = s.input({1, 20, 4, 4});
  s.output(s.concat({s.conv(x, 21), s.conv(x, 32)}));
  const auto expect_refused = [&](const std::string& node, const char* layout, const char* cause) {
    EXPECT_THAT([&] { Selection(s.graph, {.pins = {{node, parse_layout(layout)}}}); },
                ThrowsMessage<InputError>(testing::AllOf(HasSubstr("--pin " + node), HasSubstr(cause))));
  };
  expect_refused("nobody", "NHWC", "no node gives a tensor of that name");
  expect_refused("v2", "NWC", "the tensor is float32");
  expect_refused("v0", "NHWC", "the model fixes that tensor's layout");
  expect_refused("v5", "NCHW16c", "this concat cannot give that layout");
}

TEST(Selection, ADesiredLayoutHoldsEveryNodeWhateverItCosts) {
  const Solution held = solve(four_convolutions(), mixed_tariff(), SolverKind::kAuto,
                              {.desired_layout = parse_layout("NCHW8c")});
  EXPECT_THAT(layouts_of(held), testing::Each("NCHW8c"));
  EXPECT_EQ(held.cost, 4 * kSlow + 5);
}

TEST(Selection, PastTheMemoryCapDpIsRefusedAndAutoUsesPbqp) {
  const SelectionOptions cramped{.max_dp_bytes = 64};
  EXPECT_THAT([&] { solve(four_convolutions(), mixed_tariff(), SolverKind::kDp, cramped); },
              ThrowsMessage<InputError>(HasSubstr("use --solver pbqp")));
  const Solution solution = solve(four_convolutions(), mixed_tariff(), SolverKind::kAuto, cramped);
  EXPECT_EQ(solution.solver, SolverKind::kPbqp);
  EXPECT_EQ(solution.cost, 52);
}

TEST(Selection, ManyConcatsOfSlicesOfManyTensorsStayWithinSmallTables) {
  Sketch s;
  std::vector<NodeId> sources = {s.conv(s.input({1, 20, 4, 4}), 40)};
  for (int block = 0; block < 7; ++block) {
    std::vector<NodeId> fields;
    fields.reserve(sources.size());
    for (const NodeId source : sources) fields.push_back(s.slice(source, 1, 5 * block, 5));
    sources.push_back(s.conv(s.concat(fields), 40));
  }
  s.output(sources.back());
  EXPECT_EQ(solve(s.graph, tariff(5), SolverKind::kAuto, {.max_dp_bytes = 1 << 18}).solver, SolverKind::kDp);
}

TEST(Selection, ANodeWithoutAWorkingScheduleIsNamed) {
  const auto price_of = [](const Workload& workload) {
    return workload.type().shape[1] == 33 ? kInfinite : 1;
  };
  for (const SolverKind solver :
       {SolverKind::kDp, SolverKind::kPbqp, SolverKind::kGreedy, SolverKind::kUniform}) {
    EXPECT_THAT([&] { solve(four_convolutions(), price_of, solver); },
                ThrowsMessage<UnsupportedError>(HasSubstr("\"v6\"")));
  }
}

TEST(Selection, AlternativesCountTheTransformsThatAChoiceBrings) {
  const Selection selection(four_convolutions(), {});
  const std::vector<Price> prices = prices_by(selection, mixed_tariff());
  const NodeAlternatives second = selection.alternatives(prices).at(1);
  std::map<std::string, Cost> costs;
  for (const auto& [candidate, cost] : second.plans) costs[selection.candidates()[candidate].layouts] = cost;
  EXPECT_EQ(second.node, "v4");
  EXPECT_EQ(costs["NCHW>NCHW"], 52);
  EXPECT_EQ(costs["NHWC>NHWC"], 60);
}

}  // namespace
}  // namespace graph_tune
