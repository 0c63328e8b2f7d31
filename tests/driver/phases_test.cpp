// The phases of a tuning, on timings that are made up without the estimate, so that the right outcome is
// known.
#include "driver/tuning/phases.h"

#include <algorithm>
#include <random>

#include "driver/model.h"
#include "graph/builder.h"
#include "graph/passes.h"
#include "graph/reference.h"
#include "report/tuning_text.h"
#include "tests/kernel_tuner/support.h"

namespace graph_tune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;

// Two convolutions from and to NCHW, which cannot form a chain.
Model two_convolutions() {
  Builder builder;
  NodeId last = builder.input("x", {DType::kFloat32, {1, 16, 8, 8}});
  for (const int64_t channels : {32, 16}) {
    const Tensor weights =
        random_tensor({DType::kFloat32, {channels, builder.shape(last)[1].fixed(), 3, 3}}, last, 0.1F);
    last = builder.add(op::Conv{Window(2, {3, 1, 1, 1})}, {last, builder.weights(weights)},
                       {DType::kFloat32, {1, channels, 8, 8}});
  }
  const Graph graph = std::move(builder).finish({{"y", last}});
  return Model(std::make_shared<Model::Impl>("net.onnx", optimise(graph), graph));
}

// Microseconds of a convolution by its layouts. Any other step takes 900.
using Times = std::map<std::string, double>;

double ns_of(const Times& times, const Workload& workload) {
  const auto found = workload.operands.size() > 1 ? times.find(layout_key(workload)) : times.end();
  return 1e3 * (found != times.end() ? found->second : 900);
}

class Phases : public WithFiles, public NetworkTimer {
 protected:
  Phases() {
    options_.runner = {describe_machine(), [this](const std::vector<std::string>& texts) {
                         std::vector<std::string> results(texts.size());
                         std::ranges::transform(texts, results.begin(),
                                                [&](const auto& text) { return answer(parse_job(text)); });
                         return results;
                       }};
  }

  std::string answer(const Job& job) const {
    std::vector<Record> records;
    for (const Schedule& schedule : job.schedules) {
      const double misfit = schedule == default_schedule(job.workload, {job.platform.target}) ? 1 : 2;
      records.push_back(timing_record(job.platform, job.workload, schedule,
                                      misfit * load_ * ns_of(alone_, job.workload), true));
      records.back().disturbed = is_noticed_ && load_ > 1;
    }
    return join_records(records);
  }
  double run_ms(CompiledPlan& compiled, std::span<const Tensor> inputs,
                std::span<Tensor> /*outputs*/) override {
    const std::vector<double> ns = step_ns(compiled, inputs, 1);
    return whole_(compiled.plan) * std::reduce(ns.begin(), ns.end()) / 1e6;
  }
  std::vector<double> step_ns(CompiledPlan& compiled, std::span<const Tensor> /*inputs*/,
                              int /*runs*/) override {
    std::vector<double> ns(compiled.plan.steps.size());
    std::ranges::transform(compiled.plan.steps, ns.begin(), [&](const Step& step) {
      return load_ * ns_of(in_network_.value_or(alone_), step.workload);
    });
    return ns;
  }
  bool is_disturbed(runtime::ThreadPool& /*pool*/) override { return is_noticed_ && load_ > 1; }

  // Gives every candidate a timing, so that no estimate has a say.
  void time_everything() {
    Platform platform = local_platform();
    platform.threads = 1;
    const Selection selection(model_.impl().graph, {platform.target});
    for (const Candidate& candidate : selection.candidates()) {
      const Schedule schedule = default_schedule(candidate.workload, {platform.target}).value();
      records_.append(
          timing_record(platform, candidate.workload, schedule, ns_of(alone_, candidate.workload), true));
    }
  }
  TuneResult run() { return tune(model_, records_, options_, *this); }
  TuneResult select() { return tune(model_, records_, {.machine = options_.machine, .budget_s = 0}, *this); }

  Model model_ = two_convolutions();
  Records records_;
  TuneOptions options_{.machine = {.threads = 1}, .trials = 120};
  Times alone_ = {{"NCHW>NCHW16c", 100}, {"NCHW16c>NCHW", 100}, {"NCHW>NHWC", 120}, {"NHWC>NCHW", 120}};
  std::optional<Times> in_network_;
  std::function<double(const Plan&)> whole_ = [](const Plan&) {
    return 1;
  };  // a run, over the sum of its steps
  double load_ = 1;
  bool is_noticed_ = true;
};

TEST_F(Phases, ThePredictionIsTheCostThatWasMinimisedHoweverTheRaceGoes) {
  time_everything();
  whole_ = [](const Plan&) { return 1.5; };
  const TuneResult result = run();
  EXPECT_THAT(result.layouts, ElementsAre(Pair("NCHW", 1), Pair("NCHW16c", 1)));
  EXPECT_DOUBLE_EQ(result.predicted_ms, 0.2);
  EXPECT_DOUBLE_EQ(result.lower_bound_ms, 0.2);
  EXPECT_NEAR(result.median_ms.value(), 0.3, 1e-9);
  EXPECT_THAT(result.raced_ms, ElementsAre(Key("dp"), Key("untuned")));
}

TEST_F(Phases, OneProfileSetsThePredictionAndNoLaterRunDoes) {
  time_everything();
  in_network_ = {{"NCHW>NCHW16c", 150}, {"NCHW16c>NCHW", 110}};
  EXPECT_DOUBLE_EQ(run().predicted_ms, 0.26);
  in_network_ = alone_;
  const TuneResult again = run();
  EXPECT_DOUBLE_EQ(again.predicted_ms, 0.26);
  EXPECT_NEAR(again.median_ms.value(), 0.2, 1e-9);
}

TEST_F(Phases, TheSecondSolveWeighsLayoutsByWhatTheProfileFound) {
  // Alone, the second step's gain outweighs the first one's loss. In the network the first is ten times as
  // heavy.
  alone_ = {{"NCHW>NCHW16c", 120}, {"NCHW16c>NCHW", 100}, {"NCHW>NHWC", 100}, {"NHWC>NCHW", 140}};
  time_everything();
  EXPECT_TRUE(select().layouts.contains("NCHW16c"));
  in_network_ = {{"NCHW>NCHW16c", 1200},
                 {"NCHW16c>NCHW", 100},
                 {"NCHW>NHWC", 1000},
                 {"NHWC>NCHW", 140},
                 {"NCHW>NCHW", 9000}};
  const TuneResult result = run();
  EXPECT_THAT(result.layouts, ElementsAre(Pair("NCHW", 1), Pair("NHWC", 1)));
  // Each is slowed by the geometric mean of its own computation's slowdown and that of both, and is 3%
  // uncertain.
  const double both = 1300.0 / 220;
  EXPECT_NEAR(result.predicted_ms, 1.03 * (0.1 * std::sqrt(10 * both) + 0.14 * std::sqrt(both)), 1e-5);
}

TEST_F(Phases, TheUntunedPlanIsKeptOnlyIfItClearlyWinsAndThenForGood) {
  for (const double ratio : {1.0, 0.995, 0.9}) {
    records_ = {};
    const TuneResult untuned =
        tune(model_, records_, {.machine = options_.machine, .budget_s = 0, .runner = options_.runner});
    // The timings lead away from whatever the estimate likes.
    alone_ = untuned.layouts.size() == 1 ? Times{{"NCHW>NHWC", 100}, {"NHWC>NCHW", 100}}
                                         : Times{{"NCHW>NCHW", 100}};
    time_everything();
    whole_ = [&](const Plan& plan) {
      double ns = 0;
      for (const Step& step : plan.steps) ns += ns_of(alone_, step.workload);
      return ns == 200e3 ? 1 : ratio * 200e3 / ns;
    };
    const TuneResult result = run();
    EXPECT_EQ(result.winner, ratio < 0.99 ? "untuned" : "dp") << ratio;
    EXPECT_EQ(parse_config(result.config).nodes == parse_config(untuned.config).nodes, ratio < 0.99);
    EXPECT_DOUBLE_EQ(result.predicted_ms, 0.2);
    whole_ = [](const Plan&) { return 1; };
    EXPECT_EQ(run().config, result.config);
    EXPECT_EQ(select().config, result.config);
  }
}

TEST_F(Phases, TheBaselinesAreMeasuredAndRacedOnlyWhenAskedFor) {
  EXPECT_THAT(run().raced_ms, ElementsAre(Key("dp"), Key("untuned")));
  options_.solver = "uniform";
  const TuneResult uniform = run();
  EXPECT_THAT(uniform.raced_ms, ElementsAre(Key("uniform"), Key("untuned")));
  EXPECT_EQ(uniform.winner, "uniform");
  EXPECT_EQ(uniform.estimated_steps, 0);
  options_.solver = "auto";
  options_.baselines = true;
  EXPECT_THAT(run().raced_ms, ElementsAre(Key("dp"), Key("greedy"), Key("uniform"), Key("untuned")));
}

TEST_F(Phases, EqualRecordsGiveAnEqualConfigInAnyOrder) {
  time_everything();
  run();
  std::vector<Record> all = all_of(std::exchange(records_, {}));
  // Another tuning, on a slower day and with other favourites.
  alone_ = {{"NCHW>NCHW16c", 260}, {"NCHW16c>NCHW", 260}, {"NCHW>NHWC", 230}, {"NHWC>NCHW", 230}};
  time_everything();
  run();
  records_.for_each([&](const Record& record) { all.push_back(record); });

  std::set<std::pair<std::string, double>> outcomes;
  std::mt19937_64 random(all.size());
  for (int order = 0; order < 6; ++order) {
    records_ = {};
    for (const Record& record : all) records_.append(record);
    const TuneResult result = select();
    outcomes.emplace(result.config, result.predicted_ms);
    std::ranges::reverse(all);
    if (order > 0) std::ranges::shuffle(all, random);
  }
  EXPECT_THAT(outcomes, ElementsAre(Pair(testing::_, 0.2)));
}

TEST_F(Phases, TimingsUnderLoadAreReportedAndTakenAgainByTheNextRun) {
  alone_ = {};
  load_ = 3;
  const TuneResult busy = run();
  EXPECT_TRUE(busy.search.disturbed);
  EXPECT_DOUBLE_EQ(busy.predicted_ms, 3 * 1.8);
  EXPECT_THAT(summary_text(busy, "", ""), HasSubstr("disturbed"));
  EXPECT_TRUE(select().search.disturbed);

  load_ = 1;
  const TuneResult calm = run();
  EXPECT_FALSE(calm.search.disturbed);
  EXPECT_GT(calm.search.trials, 0);
  EXPECT_DOUBLE_EQ(calm.predicted_ms, 1.8);
  EXPECT_EQ(run().search.trials, 0);
}

TEST_F(Phases, RemeasuringReplacesTimingsThatNobodyDoubtedEvenWithSlowerOnes) {
  alone_ = {};
  is_noticed_ = false;
  EXPECT_DOUBLE_EQ(run().predicted_ms, 1.8);
  load_ = 2;
  EXPECT_DOUBLE_EQ(run().predicted_ms, 1.8);
  options_.remeasure = true;
  EXPECT_DOUBLE_EQ(run().predicted_ms, 3.6);
  EXPECT_DOUBLE_EQ(select().predicted_ms, 3.6);
  options_.trials = 0;
  EXPECT_THAT([&] { run(); }, refuses("measuring again"));
}

TEST_F(Phases, TheFiguresOfASummaryComeFromOneRaceOrSayWhyNot) {
  run();
  is_noticed_ = false;
  load_ = 2;
  const TuneResult second = run();
  EXPECT_EQ(second.median_ms, second.raced_ms.at(second.winner));
  EXPECT_NEAR(second.median_ms.value(), 2 * second.predicted_ms, 0.07 * second.predicted_ms);

  const TuneResult unraced = select();
  EXPECT_THAT(unraced.raced_ms, IsEmpty());
  EXPECT_THAT(summary_text(unraced, "", ""), HasSubstr("untuned    not raced: nothing was to be measured"));
}

}  // namespace
}  // namespace graph_tune
