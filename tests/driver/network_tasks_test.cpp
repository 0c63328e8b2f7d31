#include "driver/tuning/network_tasks.h"

#include "algorithms/algorithms.h"
#include "driver/planning/planning.h"
#include "kernel_tuner/runner/job.h"
#include "tests/graph/sketch.h"
#include "tests/kernel_tuner/support.h"

namespace graph_tune {
namespace {

// One dense layer, for 1 to 4096 rows and typically 64.
class UntunedPlan : public testing::Test {
 protected:
  UntunedPlan() {
    const Extent rows(Symbol{1, "rows", 0, kMaxElements, 64});
    const NodeId x = sketch_.graph.add({op::Input{}, {}, {DType::kFloat32, {rows, 384}}, "x"});
    sketch_.graph.inputs.push_back({"x", x});
    const NodeId weights = sketch_.weights({384, 384});
    sketch_.output(sketch_.graph.add({op::MatMul{}, {x, weights}, {DType::kFloat32, {rows, 384}}, "y"}));
    for (const int64_t count : {1, 64, 4096}) open_.samples.push_back({{"x", {count, 384}}});
    platform_.threads = 2;
  }

  Step untuned_step() {
    NetworkTasks network(sketch_.graph, records_, {}, platform_, open_);
    network.tasks().update();
    space_ = {platform_.target, platform_.threads, kAnyInexactness, network.tasks().space_options().rates};
    return network.plan_of(network.untuned().config).steps.at(0);
  }

  Sketch sketch_;
  OpenShapes open_{{{"x", {OpenShapes::kOpen, 384}}}};
  Platform platform_ = local_platform();
  Records records_;
  SpaceOptions space_;
};

TEST_F(UntunedPlan, HasTheSchedulesOfASessionWithoutAConfigAtEverySize) {
  const Step step = untuned_step();
  Plan plan = make_plan(sketch_.graph, estimated_config(sketch_.graph, space_), space_.target,
                        [&](const Workload& workload) { return default_schedule(workload, space_); });
  add_sizes(plan, space_);
  EXPECT_EQ(step.schedule, plan.steps.at(0).schedule);
  EXPECT_GT(step.sizes.size(), 1);
  EXPECT_EQ(step.sizes, plan.steps.at(0).sizes);
}

TEST_F(UntunedPlan, HasNoScheduleThatWasBannedAtAnySample) {
  const Step before = untuned_step();
  Substitution one_row = substitution_of({{1, 1}});
  const Job job{platform_, {}, sampled(before.workload, one_row)};
  const std::vector<Schedule> banned = {before.schedule, before.sizes.at(0).schedule};
  for (const Schedule& schedule : banned)
    records_.append(failure_record(job, schedule, Record::Failure::kWrong, ""));
  const Step after = untuned_step();
  EXPECT_EQ(std::ranges::count(banned, after.schedule), 0);
  for (const SizedSchedule& sized : after.sizes) EXPECT_EQ(std::ranges::count(banned, sized.schedule), 0);
}

TEST_F(UntunedPlan, ChoosesAmongSchedulesThatPrefetchAWholePanelForOneTile) {
  const Step step = untuned_step();
  Substitution one_tile = substitution_of({{1, 6}});
  EXPECT_TRUE(std::ranges::any_of(
      schedule_space(sampled(step.workload, one_tile), space_),
      [](const Schedule& schedule) { return to_string(schedule).find("prefetch=8") != std::string::npos; }));
}

using RangePrices = UntunedPlan;

TEST_F(RangePrices, UseTheEstimateWhereASamplesFastestScheduleHasOtherWeights) {
  const Step step = untuned_step();
  Substitution one_row = substitution_of({{1, 1}});
  const Workload smallest = sampled(step.workload, one_row);
  const Schedule typical = parse_schedule("direct pixels=4 vectors=2 unroll=4 sections=4; pixel_splits=2");
  const Schedule fastest = parse_schedule("direct pixels=1 vectors=3 unroll=4 sections=6; channel_splits=2");
  const Schedule by_chance = parse_schedule("direct pixels=1 vectors=1 unroll=1 sections=4");
  records_.append(timing_record(platform_, smallest, fastest, 1000, true));
  records_.append(timing_record(platform_, smallest, by_chance, 9000, true));

  NetworkTasks network(sketch_.graph, records_, {}, platform_, open_);
  network.tasks().update();
  const std::vector<Price> prices = network.prices([&](const KernelTask& task) {
    return task.best ? price_of(task.best->ns, task.best->schedule) : price_of(1e6, typical);
  });
  const Step tuned = network.plan_of(network.solve(prices, SolverKind::kAuto).config).steps.at(0);
  EXPECT_EQ(tuned.schedule, typical);
  EXPECT_EQ(tuned.sizes.at(0).schedule, best_packed_like(smallest, typical, space_));
}

}  // namespace
}  // namespace graph_tune
