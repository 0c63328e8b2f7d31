// Explanations of small networks, from records with made-up timings.
#include "graph_tune/explain.h"

#include <gmock/gmock.h>

#include "codegen/targets.h"
#include "driver/model.h"
#include "driver/planning/planning.h"
#include "driver/tuning/network_tasks.h"
#include "graph_tune/report.h"
#include "graph_tuner/selection.h"
#include "kernel_tuner/runner/job.h"
#include "kernel_tuner/space.h"
#include "report/explanation_text.h"
#include "tests/graph/sketch.h"

namespace graph_tune {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

// Every candidate has a timing, and the config is the best for them.
struct Tuned {
  Tuned(const Graph& graph, const std::function<double(const Workload&)>& ms_of,
        const SelectionOptions& options = {.target = host_target()})
      : model(std::make_shared<Model::Impl>(Model::Impl{"net.onnx", graph, graph})) {
    Platform platform = local_platform();
    platform.threads = 1;
    const Selection selection(graph, options);
    std::vector<Price> prices;
    for (const Candidate& candidate : selection.candidates()) {
      prices.push_back({std::llround(ms_of(candidate.workload) * 1e6),
                        default_schedule(candidate.workload, {.target = options.target}).value()});
      Record& record =
          timings.emplace_back(new_record(platform, Record::Kind::kTiming, candidate.computation));
      record.layouts = candidate.layouts;
      record.schedule = to_string(prices.back().schedule);
      record.ns = prices.back().ns;
      record.checked = true;
      record.time_ms = 0;
      records.append(record);
    }
    config.text = to_json(selection.solve(prices).config);
  }

  Model model;
  std::vector<Record> timings;
  Records records;
  ConfigFile config;
};

// "v2" and "v4" read the input, and are joined in "v5".
Graph two_branches() {
  Sketch s;
  const NodeId x = s.input({1, 20, 4, 4});
  s.output(s.concat({s.conv(x, 31), s.conv(x, 32)}));
  return s.graph;
}

// Both branches gain 2 ms from one transform, which costs 3.
double shared_transform(const Workload& workload) {
  if (workload.operands.size() == 1) return 3;
  const std::string layouts = layout_key(workload);
  return layouts == "NHWC>NCHW" ? 10 : layouts == "NCHW>NCHW" ? 12 : 50;
}

TEST(Explain, GivesEachStepItsTimingAndEachTransformItsReaders) {
  const Tuned tuned(two_branches(), shared_transform);
  const Explanation explanation = explain(tuned.model, tuned.config, tuned.records);
  EXPECT_DOUBLE_EQ(explanation.predicted_ms, 23);
  ASSERT_EQ(explanation.steps.size(), 3);
  EXPECT_EQ(explanation.steps[0].reason, R"("v2", "v4" read it as NHWC)");
  EXPECT_EQ(explanation.steps[1].algorithm, "direct");
  EXPECT_DOUBLE_EQ(explanation.steps[1].ms, 10);
  EXPECT_THAT(explanation.steps, testing::Each(Field(&ExplainedStep::measured, true)));
  EXPECT_THAT(explanation_text(explanation),
              AllOf(HasSubstr("v2, in place in v5"), HasSubstr("transforms 1 in 3.000 ms"),
                    HasSubstr("3 measured and 0 estimated")));
}

TEST(Explain, TheRunnerUpsCostIsThatOfTheWholeNetworkAdaptedToIt) {
  const Tuned tuned(two_branches(), shared_transform);
  const RunnerUp other = explain(tuned.model, tuned.config, tuned.records).steps.at(1).runner_up.value();
  EXPECT_EQ(other.layouts, "NCHW>NCHW");
  EXPECT_DOUBLE_EQ(other.extra_ms, 12 + 12 - 23);  // the other branch follows, and the transform goes
}

TEST(Explain, ShowsWhatAPinCosts) {
  const Tuned pinned(two_branches(), shared_transform,
                     {.target = host_target(), .pins = {{"v4", parse_layout("NCHW8c")}}});
  const Explanation explanation =
      explain(pinned.model, pinned.config, Tuned(two_branches(), shared_transform).records);
  const auto step = std::ranges::find(explanation.steps, "v4", &ExplainedStep::name);
  EXPECT_THAT(step->layouts, testing::EndsWith(">NCHW8c"));
  EXPECT_FALSE(step->measured);
  EXPECT_DOUBLE_EQ(step->runner_up.value().extra_ms, 23 - explanation.predicted_ms);
}

TEST(Explain, StepTimesFromAPinnedTuningCount) {
  Tuned tuned(two_branches(), shared_transform);
  const TuneOptions options{.machine = {.threads = 1}, .winograd = false, .pins = {{"v2", "NCHW"}}};
  Platform platform = local_platform();
  platform.threads = 1;
  const NetworkTasks pinned(tuned.model.impl().graph, tuned.records, options, platform);
  const auto [model, planning] = prepare_plan(tuned.model, {.config = tuned.config});
  for (const Step& step : plan_network(model, planning, host_target()).plan.steps) {
    Record record = timing_record(platform, step.workload, step.schedule, 1e6, false);
    record.kind = Record::Kind::kStep;
    record.detail = pinned.history().network().key;
    tuned.records.append(record);
  }
  EXPECT_DOUBLE_EQ(explain(tuned.model, tuned.config, tuned.records).predicted_ms, 3);
}

TEST(Explain, ReadsTheRecordsOfAnotherMachine) {
  const Tuned tuned(two_branches(), shared_transform,
                    {.target = named_target("neoverse-n1", "aarch64-linux-gnu")});
  for (const char* host : {"neoverse-n1", "neoverse-v1"}) {
    Records records;
    for (Record record : tuned.timings) {
      record.target = target_key({parse_config(tuned.config.text).target, {.cpu = host}});
      records.append(record);
    }
    EXPECT_DOUBLE_EQ(explain(tuned.model, tuned.config, records).predicted_ms, 23) << host;
  }
}

TEST(Explain, WithoutRecordsEveryTimeIsAnEstimate) {
  const Tuned tuned(two_branches(), shared_transform);
  EXPECT_THAT(explain(tuned.model, tuned.config).steps,
              testing::Each(
                  AllOf(Field(&ExplainedStep::measured, false), Field(&ExplainedStep::ms, testing::Gt(0)))));
}

TEST(Explain, SaysWhyEachFieldIsCopied) {
  Sketch s;
  const NodeId x = s.input({1, 20, 4, 4});
  const NodeId a = s.conv(x, 31);
  s.output(s.concat({x, a, a, s.slice(a, 1, 0, 5), s.weights({1, 2, 4, 4})}));
  s.output(x);
  const Tuned tuned(s.graph,
                    [](const Workload& workload) { return layout_key(workload) == "NCHW>NCHW" ? 1 : 9; });
  std::vector<std::string> reasons;
  for (const ExplainedStep& step : explain(tuned.model, tuned.config).steps) reasons.push_back(step.reason);
  EXPECT_THAT(reasons, ElementsAre(R"(the output "out1" has a buffer of its own)", "",
                                   R"(the field "v0" lies in the caller's buffer)",
                                   R"(the field "v2" is joined twice)",
                                   HasSubstr("is a view of another buffer"), HasSubstr("is a constant")));
}

TEST(Explain, TheDrawingHasEachStepOnceAndMarksFieldsInPlace) {
  const Tuned tuned(two_branches(), shared_transform);
  const Explanation explanation = explain(tuned.model, tuned.config, tuned.records);
  std::vector<std::tuple<std::string, std::vector<int>, int, int>> nodes;
  for (const ExplainedNode& node : explanation.nodes)
    nodes.emplace_back(node.kind, node.inputs, node.concat, node.step);
  EXPECT_EQ(nodes, (decltype(nodes){{"input", {}, -1, -1},
                                    {"transform", {0}, -1, 0},
                                    {"kernel", {1}, 4, 1},
                                    {"kernel", {1}, 4, 2},
                                    {"concat", {2, 3}, -1, -1},
                                    {"output", {4}, -1, -1}}));
  EXPECT_THAT(to_dot(explanation), AllOf(HasSubstr("n0 -> n1;"), HasSubstr("n2 -> n4 [")));
}

TEST(Explain, AConfigOfAnotherModelIsRefusedByName) {
  Sketch other;
  other.output(other.conv(other.input({1, 20, 4, 4}), 8));
  const ConfigFile config{Tuned(other.graph, shared_transform).config.text, "other.json"};
  EXPECT_THAT([&] { explain(Tuned(two_branches(), shared_transform).model, config); },
              testing::ThrowsMessage<InputError>(HasSubstr("other.json: the config is for another model")));
}

TEST(Report, TimesEveryContenderAndReplaysTheSearch) {
  Tuned tuned(two_branches(), shared_transform);
  for (Record record : tuned.timings) {
    record.ns /= 2;
    record.time_ms = 2000;
    tuned.records.append(record);
  }
  const Report report = make_report(tuned.model, tuned.config, tuned.records);
  EXPECT_THAT(report.contenders,
              testing::Each(Field(&Contender::measured_ms, testing::Optional(testing::Gt(0)))));
  EXPECT_THAT(report.contenders,
              Contains(AllOf(Field(&Contender::name, "tuned"), Field(&Contender::predicted_ms, 11.5))));
  EXPECT_EQ(report.profile.value().steps.size(), 3);
  EXPECT_DOUBLE_EQ(report.milestones.front().predicted_ms, 23);
  EXPECT_DOUBLE_EQ(report.milestones.back().predicted_ms, 11.5);
  EXPECT_DOUBLE_EQ(report.milestones.back().tuning_s, 2);
}

TEST(Report, ForAnotherArchitectureHoldsPredictionsAlone) {
  const bool is_arm = host_target().triple.starts_with("aarch64");
  const Tuned tuned(two_branches(), shared_transform,
                    {.target = named_target("", is_arm ? "x86_64-linux-gnu" : "aarch64-linux-gnu")});
  std::vector<std::string> warnings;
  const Report report =
      make_report(tuned.model, tuned.config, {}, {}, [&](auto& text) { warnings.push_back(text); });
  EXPECT_FALSE(report.profile);
  EXPECT_THAT(report.contenders, testing::Each(Field(&Contender::predicted_ms, testing::Gt(0))));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("predictions alone")));
}

}  // namespace
}  // namespace graph_tune
