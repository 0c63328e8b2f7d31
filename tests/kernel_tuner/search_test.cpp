// What the history makes of records, and how the strategies choose, on made-up timings.
#include <cmath>
#include <set>

#include "algorithms/contraction/tiling.h"
#include "kernel_tuner/probe.h"
#include "kernel_tuner/search/strategy.h"
#include "tests/kernel_tuner/support.h"

namespace graph_tune {
namespace {

using testing::SizeIs;
using Failure = Record::Failure;

// The same on every machine, since nothing runs.
Platform some_platform() {
  const Target target{.cpu = "some"};
  return {target, target, 2};
}

class Search : public testing::Test {
 protected:
  Search() {
    tasks_.add(conv_workload(64, 28, 64, 3));
    tasks_.add(conv_workload(96, 28, 96, 3));
    tasks_.update();
  }

  const KernelTask& task() const { return tasks_[0]; }
  std::vector<Schedule> space_of(const KernelTask& task) const {
    return schedule_space(task.workload, tasks_.space_options());
  }
  Record timing(double ns, bool checked = true) const {
    return timing_record(platform_, task().workload, *task().untuned, ns, checked);
  }
  Record failure(Failure failure, double timeout_s = 10) const {
    return failure_record({platform_, {.timeout_s = timeout_s}, task().workload}, *task().untuned, failure,
                          "");
  }
  void add(const Record& record) {
    history_.add(record);
    tasks_.update();
  }
  bool is_banned() const { return !tasks_.allows(task(), *task().untuned); }

  // A machine that the estimate is wrong about: it dislikes what the estimate chose for `task()`.
  double true_ns(const KernelTask& of, const Schedule& schedule) const {
    const StageSchedule& stage = schedule.stages[0];
    const StageSchedule& liked = task().untuned->stages[0];
    return estimate_ns(of.workload, schedule, {platform_.target, platform_.threads}) *
           (stage[kPrefetch] == liked[kPrefetch] ? 1.2 : 1) * (stage[kUnroll] == liked[kUnroll] ? 1.1 : 1) *
           (shares_variant(schedule, *task().untuned) ? 1.3 : 1);
  }

  // The timings of a search of the first `candidates` schedules of `task()`, the fastest first.
  std::vector<Timing> search(const std::string& name, size_t trials, uint64_t seed,
                             size_t candidates = SIZE_MAX) {
    const std::vector<Schedule> space = space_of(task());
    std::vector<const Schedule*> untried(std::min(space.size(), candidates));
    for (size_t i = 0; i < untried.size(); ++i) untried[i] = &space[i];
    Strategy* const strategy = find_strategy(name);
    std::mt19937_64 random(seed);
    std::vector<Timing> timings;
    while (timings.size() < trials && !untried.empty()) {
      const auto picks = strategy({task(), timings, untried, tasks_.space_options(), random}, 8);
      if (picks.empty() || picks.size() > 8) throw std::logic_error("the wrong number of schedules");
      for (const Schedule* pick : picks) {
        EXPECT_EQ(std::erase(untried, pick), 1);
        timings.push_back({*pick, true_ns(task(), *pick)});
      }
      std::ranges::stable_sort(timings, {}, &Timing::ns);
    }
    return timings;
  }

  Platform platform_ = some_platform();
  History history_{Records(), platform_, 10};
  TaskTable tasks_{history_, {platform_.target, platform_.threads}};
};

TEST_F(Search, OnlyACheckedTimingBecomesTheBest) {
  add(timing(100, false));
  EXPECT_FALSE(task().best);
  add(timing(120));
  EXPECT_EQ(task().ns, 120);
}

class SearchAfter : public Search, public testing::WithParamInterface<Failure> {};

TEST_P(SearchAfter, AFaultOfTheScheduleBansItWhateverWasTimedBeforeOrAfter) {
  add(timing(100));
  add(failure(GetParam()));
  add(timing(90));
  EXPECT_TRUE(is_banned());
  EXPECT_FALSE(task().best);
  EXPECT_NE(tasks_.likeliest(task()), task().untuned);
}

INSTANTIATE_TEST_SUITE_P(Each, SearchAfter,
                         testing::Values(Failure::kCompile, Failure::kCrash, Failure::kWrong),
                         [](const auto& info) { return to_string(info.param); });

TEST_F(Search, FaultsOfTheSurroundingsBanNothing) {
  for (int i = 0; i < 5; ++i) {
    add(failure(Failure::kBuild));
    add(failure(Failure::kLost));
    add(failure(Failure::kTimeout, 1));  // now there are 10 s
  }
  EXPECT_FALSE(is_banned());
}

TEST_F(Search, TheSecondTimeoutBans) {
  add(failure(Failure::kTimeout));
  EXPECT_FALSE(is_banned());
  add(failure(Failure::kTimeout));
  EXPECT_TRUE(is_banned());
}

TEST_F(Search, RecordsOfAnotherCpuThreadCountOrGeneratorAreOnlyHints) {
  for (const Record& own : {timing(100), failure(Failure::kCrash)}) {
    std::vector<Record> foreign(3, own);
    foreign[0].target = "another";
    foreign[1].threads += 1;
    foreign[2].codegen -= 1;
    for (const Record& record : foreign) add(record);
  }
  EXPECT_FALSE(task().best);
  EXPECT_FALSE(is_banned());
  EXPECT_THAT(task().family->hints, SizeIs(1));
}

TEST_F(Search, TheHistoryKeepsABoundedNumberOfTrialsWithTheFastestAmongThem) {
  Record record = timing(1, false);
  for (int i = 0; i < 5000; ++i) {
    record.schedule = "direct pixels=" + std::to_string(i);
    record.ns = 1000 + std::abs(i - 2500);
    history_.add(record);
  }
  EXPECT_THAT(task().history->fastest, SizeIs(testing::Lt(200)));
  EXPECT_THAT(task().history->fastest, testing::Contains(testing::Field(&Trial::ns, 1000)));
}

TEST_F(Search, EveryStrategyTriesEachScheduleOnceAndThenEnds) {
  for (const char* name : {"gridsearch", "random", "ga", "guided", "xgb"}) {
    EXPECT_THAT(search(name, 1000, 0, 45), SizeIs(45)) << name;
  }
  EXPECT_THAT([] { find_strategy("annealing"); }, refuses("gridsearch"));
}

TEST_F(Search, ASeedRepeatsASearch) {
  const auto tried = [&](const char* name, uint64_t seed) {
    std::set<Schedule> schedules;
    for (const Timing& timing : search(name, 24, seed)) schedules.insert(timing.schedule);
    return schedules;
  };
  for (const char* name : {"random", "ga", "guided"}) EXPECT_TRUE(tried(name, 1) == tried(name, 1)) << name;
  for (const char* name : {"random", "ga"}) EXPECT_TRUE(tried(name, 1) != tried(name, 2)) << name;
}

TEST_F(Search, TheGuidedStrategyOvercomesAWrongEstimate) {
  double best = INFINITY;
  for (const Schedule& schedule : space_of(task())) best = std::min(best, true_ns(task(), schedule));
  ASSERT_GT(true_ns(task(), *task().untuned), best * 1.2);
  for (const uint64_t seed : {0, 1, 2}) EXPECT_LT(search("guided", 64, seed).front().ns, best * 1.05);
}

TEST_F(Search, AResetVoidsEarlierTimingsWhereverItStandsAndKeepsTheBans) {
  std::vector<Record> all = {timing(100), timing(300), timing(100), failure(Failure::kCrash)};
  all[2].kind = Record::Kind::kReset;
  all[3].schedule = "direct";
  std::tie(all[0].time_ms, all[1].time_ms, all[2].time_ms, all[3].time_ms) = std::tuple(10, 21, 20, 5);
  std::vector<int> order = {0, 1, 2, 3};
  do {
    Records records;
    for (const int i : order) records.append(all[i]);
    History history(records, platform_, 10);
    const WorkloadHistory& workload = history.of(task().computation).workloads[task().layouts];
    history.read({});
    EXPECT_THAT(workload.fastest, testing::ElementsAre(testing::Field(&Trial::ns, 300)));
    EXPECT_THAT(workload.banned, SizeIs(1));
    EXPECT_THAT(best_records(records), testing::ElementsAre(all[1]));
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Search, ATimingCountsAfterAResetThoughItsMachinesClockIsBehind) {
  add(timing(100));
  history_.reset({task().computation});
  Record late = timing(300);
  late.time_ms -= 3'600'000;
  history_.append(late);
  tasks_.update();
  EXPECT_EQ(task().ns, 300);
}

TEST(Rates, SurviveTheirTextAndAbsurdOnesAreRefused) {
  const Rates rates{3.36, 32, 11.31, 4.76};
  EXPECT_EQ(parse_rates(to_string(rates)), rates);
  for (const char* text : {"", "fast", "cycles_per_ns=0 l2=32 l3=16 memory=5",
                           "cycles_per_ns=3 l2=1e9 l3=16 memory=5", "cycles_per_ns=3"})
    EXPECT_FALSE(parse_rates(text)) << text;
}

TEST_F(Search, TheEstimateFollowsTheRates) {
  SpaceOptions slow = tasks_.space_options();
  slow.rates.cycles_per_ns /= 2;
  EXPECT_NEAR(estimate_ns(task().workload, *task().untuned, slow) / task().estimate_ns, 2, 0.02);
  slow = tasks_.space_options();
  slow.rates.memory /= 8;
  EXPECT_GT(estimate_ns(task().workload, *task().untuned, slow), 1.1 * task().estimate_ns);
}

}  // namespace
}  // namespace graph_tune
