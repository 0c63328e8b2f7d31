// The local runner with its real worker process: what becomes of good schedules and of every kind of bad one.
#include <atomic>

#include "algorithms/algorithms.h"
#include "graph_tune/runner.h"
#include "kernel_tuner/runner/local_runner.h"
#include "kernel_tuner/search/strategy.h"
#include "kernel_tuner/space.h"
#include "tests/kernel_tuner/support.h"

namespace graph_tune {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::SizeIs;
using Failure = Record::Failure;

// Its schedules have one kernel each, and share none.
Job small_job(size_t schedules = 1) {
  Job job{local_platform(), {.timeout_s = 600, .weights_bytes = 1 << 20}, conv_workload(8, 6, 32, 1)};
  job.platform.threads = 1;
  for (const Schedule& schedule : schedule_space(job.workload, {job.platform.target})) {
    const auto is_twin = [&](const Schedule& other) { return shares_code(schedule, other); };
    if (job.schedules.size() < schedules && std::ranges::none_of(job.schedules, is_twin)) {
      job.schedules.push_back(schedule);
    }
  }
  return job;
}

std::vector<Record> run(const Runner& runner, const Job& job) {
  return split_records(runner.run({serialise(job)}).at(0));
}

BuildFunction link() { return build_command("cc -shared {obj} -o {lib}"); }

// `broken` builds one kernel, every time that it is asked for, and the linker builds the others.
BuildFunction break_one(const BuildFunction& broken) {
  return
      [broken, victim = std::make_shared<std::filesystem::path>()](const auto& object, const auto& library) {
        if (victim->empty()) *victim = object;
        (object == *victim ? broken : link())(object, library);
      };
}

auto failed(Failure failure, const std::string& words = "") {
  return AllOf(Field(&Record::kind, Record::Kind::kFailure), Field(&Record::failure, failure),
               Field(&Record::detail, HasSubstr(words)));
}

auto passed() { return AllOf(Field(&Record::checked, true), Field(&Record::ns, testing::Gt(0))); }

TEST(LocalRunner, GivesEachScheduleATimingAndChecksOne) {
  const Job job = small_job(2);
  const std::vector<Record> records = run(local_runner(), job);
  ASSERT_THAT(records, SizeIs(2));
  EXPECT_THAT(records, testing::Contains(passed()));
  EXPECT_THAT(records, Each(AllOf(Field(&Record::computation, computation_key(job.workload)),
                                  Field(&Record::target, target_key(job.platform)),
                                  Field(&Record::failure, Failure::kNone))));
  EXPECT_NE(records[0].schedule, records[1].schedule);
}

TEST(LocalRunner, AScheduleThatDoesNotCompileFailsAlone) {
  Job job = small_job();
  job.schedules.insert(job.schedules.begin(), parse_schedule("lookup vectors=1"));
  EXPECT_THAT(run(local_runner(), job), ElementsAre(failed(Failure::kCompile), passed()));
}

TEST(LocalRunner, ACrashFailsItsScheduleAndANewWorkerGoesOn) {
  EXPECT_THAT(run(local_runner(break_one(build_instead(kCrashes)), 1), small_job(2)),
              ElementsAre(failed(Failure::kCrash, "signal"), passed()));
}

TEST(LocalRunner, AWrongOutputFailsItsScheduleHoweverFastItIs) {
  EXPECT_THAT(run(local_runner(build_instead(kComputesNothing)), small_job(2)),
              ElementsAre(failed(Failure::kWrong), failed(Failure::kWrong)));
}

TEST(LocalRunner, AHangFailsItsScheduleAndTheNextJobRuns) {
  Job hanging = small_job();
  hanging.timing.timeout_s = 0.2;
  Job next = small_job(2);
  next.schedules.erase(next.schedules.begin());
  const auto results =
      local_runner(break_one(build_instead(kHangs)), 1).run({serialise(hanging), serialise(next)});
  EXPECT_THAT(split_records(results.at(0)),
              ElementsAre(AllOf(failed(Failure::kTimeout), Field(&Record::ns, 200'000'000))));
  EXPECT_THAT(split_records(results.at(1)), ElementsAre(passed()));
}

TEST(LocalRunner, AWorkerKilledFromOutsideIsNotTheSchedulesFault) {
  EXPECT_THAT(run(local_runner(build_instead("kill(getpid(), 9);")), small_job()),
              ElementsAre(failed(Failure::kLost, "Killed")));
}

TEST(LocalRunner, AStopAbandonsAHangingJob) {
  std::atomic<bool> built = false;
  LocalRunner runner(
      [&](const auto& object, const auto& library) {
        build_instead(kHangs)(object, library);
        built = true;
      },
      1);
  runner.run({small_job()}, {[](size_t, const auto&) { ADD_FAILURE() << "a record arrived"; },
                             [&] { return built.load(); }});
  EXPECT_TRUE(built);
}

TEST(LocalRunner, RefusesAJobForAnotherKindOfMachineOrOfAnotherRelease) {
  Job job = small_job();
  std::string text = serialise(job);
  text.insert(text.find("\"codegen\":") + 10, "99");
  EXPECT_THAT([&] { local_runner().run({text}); }, refuses("another release"));
  EXPECT_THAT([&] { local_runner().run({"{}"}); }, refuses("cannot read the job"));
  job.platform.host.cpu = "another";
  EXPECT_THAT([&] { run(local_runner(), job); }, refuses("cannot measure"));
}

TEST(BuildFunction, EachRunnerLoadsThroughItsOwn) {
  std::atomic<int> calls = 0;
  const Runner linking = local_runner([&](const auto& object, const auto& library) {
    ++calls;
    link()(object, library);
  });
  const Runner throwing = local_runner([](const auto&, const auto&) { throw std::logic_error("not today"); });
  EXPECT_THAT(run(throwing, small_job()), ElementsAre(failed(Failure::kBuild, "not today")));
  EXPECT_THAT(run(linking, small_job()), ElementsAre(passed()));
  EXPECT_THAT(run(linking, small_job()), ElementsAre(passed()));
  EXPECT_EQ(calls, 1);
}

TEST(BuildFunction, WhatAFailingLinkerPrintsIsInTheRecord) {
  const BuildFunction build = build_command("cc -shared {obj} -o {lib} -lno_such_library");
  EXPECT_THAT(run(local_runner(build), small_job()), ElementsAre(failed(Failure::kBuild, "no_such_library")));
}

TEST(BuildFunction, OneThatMakesNoUsableLibraryIsNotTheSchedulesFault) {
  for (const char* command :
       {"true {obj} {lib}", "cp {obj} {lib}", "cc -shared -x c /dev/null -o {lib} -I{obj}"}) {
    EXPECT_THAT(run(local_runner(build_command(command)), small_job()), ElementsAre(failed(Failure::kBuild)))
        << command;
  }
}

TEST(BuildFunction, ACommandThatHangsIsEndedByItsTimeout) {
  const BuildFunction build = build_command("sh -c 'exec sleep 600' {obj} {lib}", 0.1);
  EXPECT_THAT(run(local_runner(build), small_job()), ElementsAre(failed(Failure::kBuild, "did not finish")));
}

}  // namespace
}  // namespace graph_tune
