// Tuning through the public API. Most tests bring a runner of their own that makes its timings up, so that
// they see every job and do not depend on the machine's speed.
#include <filesystem>
#include <set>

#include "algorithms/scheduling/knobs.h"
#include "driver/model.h"
#include "driver/tuning/phases.h"
#include "graph/builder.h"
#include "graph/passes.h"
#include "graph/reference.h"
#include "graph_tune/library.h"
#include "graph_tune/tune.h"
#include "graph_tuner/config/config.h"
#include "kernel_tuner/records/record_text.h"
#include "kernel_tuner/runner/job.h"
#include "kernel_tuner/space.h"
#include "tests/kernel_tuner/support.h"

namespace graph_tune {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using Failure = Record::Failure;

// Convolutions of 3x3 on 16 channels of 12x12, one after another, with these numbers of output channels.
Model convolutions(const std::vector<int64_t>& widths) {
  Builder builder;
  NodeId last = builder.input("x", {DType::kFloat32, {1, 16, 12, 12}});
  for (const int64_t channels : widths) {
    const TensorType weights{DType::kFloat32, {channels, builder.shape(last)[1].fixed(), 3, 3}};
    last = builder.add(op::Conv{Window(2, {3, 1, 1, 1})},
                       {last, builder.weights(random_tensor(weights, last, 0.1F))},
                       {DType::kFloat32, {1, channels, 12, 12}});
  }
  const Graph graph = std::move(builder).finish({{"y", last}});
  return Model(std::make_shared<Model::Impl>("net.onnx", optimise(graph), graph));
}

struct CalmTimer : NetworkTimer {
  bool is_disturbed(runtime::ThreadPool& /*pool*/) override { return false; }
};

class Tuning : public WithFiles {
 protected:
  Tuning() {
    options_.machine.threads = 1;
    options_.trials = 40;
    options_.warn = collect();
    options_.runner = {describe_machine(), [this](const std::vector<std::string>& texts) {
                         std::vector<std::string> results;
                         results.reserve(texts.size());
                         for (const std::string& text : texts) results.push_back(answer(parse_job(text)));
                         return results;
                       }};
  }

  std::string answer(const Job& job) {
    jobs_.push_back(job);
    std::vector<Record> records;
    for (const Schedule& schedule : job.schedules) {
      const double estimate =
          estimate_ns(job.workload, schedule, {job.platform.target, job.platform.threads});
      const double luck = 1 + (static_cast<double>(text_hash(to_string(schedule)) % 100) / 500);
      const Failure failure = fails_(job, schedule);
      records.push_back(failure == Failure::kNone
                            ? timing_record(job.platform, job.workload, schedule, estimate * luck, true)
                            : failure_record(job, schedule, failure, "made up"));
    }
    return join_records(records);
  }

  SearchSummary measure() { return tune_kernels(model_, records_, options_); }

  // Each schedule that the runner was given, with its workload.
  std::multiset<std::string> asked() const {
    std::multiset<std::string> all;
    for (const Job& job : jobs_) {
      for (const Schedule& schedule : job.schedules) {
        all.insert(computation_key(job.workload) + layout_key(job.workload) + to_string(schedule));
      }
    }
    return all;
  }
  void expect_nothing_asked_twice() const {
    const auto all = asked();
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
  }
  // Of single convolutions.
  std::set<std::string> computations_asked() const {
    std::set<std::string> all;
    for (const Job& job : jobs_) {
      const auto& stages = job.workload.stages;
      if (stages.size() == 1 && std::holds_alternative<op::Conv>(stages[0].op))
        all.insert(computation_key(job.workload));
    }
    return all;
  }
  Job first_job_of_task(int number) const {
    const std::string computation = list_tasks(model_).at(number).computation;
    const auto key = [](const Job& job) { return computation_key(job.workload); };
    return jobs_.at(std::ranges::find(jobs_, computation, key) - jobs_.begin());
  }

  Model model_ = convolutions({64, 16});
  Records records_;
  TuneOptions options_;
  std::vector<Job> jobs_;
  std::function<Failure(const Job&, const Schedule&)> fails_ = [](auto&, auto&) { return Failure::kNone; };
};

TEST_F(Tuning, EveryStrategySpendsExactlyItsTrialsAndRepeatsNoOthers) {
  for (const char* strategy : {"guided", "ga", "random", "gridsearch"}) {
    options_.strategy = strategy;
    EXPECT_EQ(measure().trials, 40) << strategy;
  }
  EXPECT_THAT(asked(), SizeIs(160));
  expect_nothing_asked_twice();
}

TEST_F(Tuning, ASearchThatEndedIsRepeatedOnlyWithAnotherSeed) {
  measure();
  options_.strategy = "xgb";
  EXPECT_EQ(measure().trials, 0);
  options_.seed = 1;
  EXPECT_EQ(measure().trials, 40);
}

TEST_F(Tuning, ASecondRunMeasuresNothingAndWritesTheSameConfig) {
  options_.trials.reset();
  options_.early_stopping = 4;
  options_.config_path = path("config.json");
  records_ = Records::open(path("log"));
  CalmTimer timer;
  const TuneResult first = tune(model_, records_, options_, timer);
  const std::string log = bytes_in(path("log"));
  records_ = Records::open(path("log"));
  const TuneResult second = tune(model_, records_, options_, timer);
  EXPECT_GT(first.search.trials, 0);
  EXPECT_EQ(second.search.trials, 0);
  EXPECT_EQ(second.config, first.config);
  EXPECT_EQ(bytes_in(path("config.json")), first.config);
  EXPECT_TRUE(bytes_in(path("log")) == log);
  EXPECT_LT(second.error.value(), 1e-3);
}

TEST_F(Tuning, ABudgetOfZeroMeasuresAndWritesNothing) {
  options_.budget_s = 0;
  const TuneResult result = tune(model_, records_, options_);
  EXPECT_THAT(jobs_, IsEmpty());
  EXPECT_THAT(all_of(records_), IsEmpty());
  EXPECT_EQ(result.measured_steps, 0);
  EXPECT_GT(result.estimated_steps, 0);
}

TEST_F(Tuning, TheTimingControlsAndTheLayoutReachTheRunner) {
  options_.number = 3;
  options_.repeat = 5;
  options_.min_repeat_ms = 7;
  options_.timeout_s = 11;
  options_.machine.threads = 6;
  options_.desired_layout = "NCHW8c";
  options_.winograd = false;
  measure();
  for (const Job& job : jobs_) {
    EXPECT_THAT(job.timing, testing::FieldsAre(3, 5, 7, 11, testing::_));
    EXPECT_EQ(job.platform.threads, 6);
  }
  EXPECT_EQ(to_string(first_job_of_task(0).workload.layout), "NCHW8c");
  EXPECT_THAT(asked(), Each(Not(HasSubstr("winograd"))));
}

TEST_F(Tuning, OnlyTheChosenTasksAreMeasured) {
  model_ = convolutions({16, 16, 32});
  const std::vector<TuningTask> tasks = list_tasks(model_);
  ASSERT_THAT(tasks, ElementsAre(Field(&TuningTask::nodes, 2), Field(&TuningTask::nodes, 1)));
  EXPECT_EQ(tasks[1].flops, 2 * 32 * 16 * 9 * 12 * 12);
  options_.tasks = {1};
  measure();
  EXPECT_THAT(asked(), AllOf(SizeIs(40), Each(testing::StartsWith(tasks[1].computation))));
  options_.tasks = {2};
  EXPECT_THAT([&] { measure(); }, refuses("no task 2"));
}

TEST_F(Tuning, EarlyStoppingEndsASearchLongBeforeItsTrials) {
  options_.trials = 5000;
  options_.early_stopping = 5;
  EXPECT_THAT(measure().trials, AllOf(testing::Ge(10), testing::Lt(300)));
}

TEST_F(Tuning, AFailedScheduleIsNeitherTriedAgainNorSelected) {
  fails_ = [](const Job&, const Schedule& schedule) {
    return text_hash(to_string(schedule)) % 3 == 0 ? Failure::kCrash : Failure::kNone;
  };
  EXPECT_GT(measure().failures, 0);
  EXPECT_THAT(warnings_, Contains(HasSubstr("made up")));
  options_.trials = 60;
  measure();
  expect_nothing_asked_twice();
  options_.budget_s = 0;
  for (const NodeConfig& node : parse_config(tune(model_, records_, options_).config).nodes) {
    if (!node.schedule) continue;
    EXPECT_THAT(all_of(records_), Not(Contains(AllOf(Field(&Record::computation, node.computation),
                                                     Field(&Record::schedule, to_string(*node.schedule)),
                                                     Field(&Record::failure, Failure::kCrash)))));
  }
}

TEST_F(Tuning, WhatTheSurroundingsSpoiledIsMeasuredByTheNextRun) {
  for (const Failure failure : {Failure::kBuild, Failure::kLost, Failure::kTimeout}) {
    records_ = {};
    jobs_.clear();
    fails_ = [=](auto&, auto&) { return failure; };
    const SearchSummary spoiled = measure();
    EXPECT_EQ(spoiled.failures, spoiled.trials);
    const Schedule first = first_job_of_task(0).schedules.front();
    jobs_.clear();
    fails_ = [](auto&, auto&) { return Failure::kNone; };
    EXPECT_EQ(measure().trials, 40) << to_string(failure);
    EXPECT_EQ(first_job_of_task(0).schedules.front(), first);
  }
}

TEST_F(Tuning, ARunnersLostJobsAreFailuresAndItsNonsenseIsAnError) {
  options_.runner->run = [](const auto& jobs) { return std::vector<std::string>(jobs.size()); };
  measure();
  EXPECT_THAT(all_of(records_), AllOf(Not(IsEmpty()), Each(Field(&Record::failure, Failure::kLost))));
  options_.runner->run = [](const auto& jobs) { return std::vector<std::string>(jobs.size() + 1); };
  EXPECT_THAT([&] { measure(); }, refuses("the runner returned"));
  options_.runner->run = [](const auto& jobs) { return std::vector<std::string>(jobs.size(), "done"); };
  EXPECT_THAT([&] { measure(); }, refuses("cannot read the record"));
  options_.parallel = 2;
  EXPECT_THAT([&] { measure(); }, refuses("builds its own"));
  options_.parallel = 0;
  options_.runner->machine = "a big one";
  EXPECT_THAT([&] { measure(); }, refuses("describe_machine()"));
}

TEST_F(Tuning, AUsersRunnerMayHandItsJobsToLocalRunnersInTurn) {
  const std::vector<Runner> machines = {local_runner(), local_runner()};
  size_t turn = 0;
  options_.runner->run = [&](const std::vector<std::string>& jobs) {
    std::vector<std::string> results;
    results.reserve(jobs.size());
    for (const std::string& job : jobs) results.push_back(machines[turn++ % 2].run({job}).at(0));
    return results;
  };
  options_.trials = 6;
  const SearchSummary summary = measure();
  EXPECT_EQ(summary.trials, 6);
  EXPECT_EQ(summary.failures, 0);
  EXPECT_THAT(best_records(records_), Not(IsEmpty()));
}

TEST_F(Tuning, CancellingKeepsEveryMeasurementAndTheNextRunResumes) {
  options_.trials = 200;
  options_.config_path = path("config.json");
  options_.cancelled = [&] { return !jobs_.empty(); };
  EXPECT_THROW(tune(model_, records_, options_), Interrupted);
  EXPECT_FALSE(std::filesystem::exists(path("config.json")));
  EXPECT_THAT(all_of(records_), SizeIs(asked().size()));
  options_.cancelled = {};
  EXPECT_EQ(measure().trials, 200);
  expect_nothing_asked_twice();
}

TEST_F(Tuning, ProgressGoesThroughThePhasesAndCountsTheTrials) {
  std::vector<Progress> seen;
  options_.progress = [&](const Progress& progress) { seen.push_back(progress); };
  options_.solver = "dp";
  tune(model_, records_, options_);
  ASSERT_THAT(seen, Not(IsEmpty()));
  EXPECT_THAT(seen, testing::Contains(testing::Field(&Progress::phase, "measuring")));
  EXPECT_EQ(seen.back().phase, "racing");
  EXPECT_EQ(seen.back().trials, 40);
  EXPECT_TRUE(std::ranges::is_sorted(seen, {}, &Progress::trials));
}

TEST_F(Tuning, AnotherCpusBestIsMeasuredFirstAndItsTimeIsNotBelieved) {
  measure();
  const Job job = first_job_of_task(0);
  const Schedule unlikely = schedule_space(job.workload, {job.platform.target}).back();
  Record foreign = timing_record(job.platform, job.workload, unlikely, 1, true);
  foreign.target = "another-cpu";
  records_ = {};
  records_.append(foreign);
  jobs_.clear();
  options_.budget_s = 0;
  EXPECT_EQ(tune(model_, records_, options_).measured_steps, 0);
  options_.budget_s.reset();
  measure();
  EXPECT_EQ(first_job_of_task(0).schedules.front(), unlikely);
}

TEST_F(Tuning, TheRegisterTileOfAnAutoTvmLogsBestIsMeasuredFirst) {
  records_ = Records::read(sample("autotvm.log"));
  measure();
  const StageSchedule first = first_job_of_task(0).schedules.front().stages.front();
  EXPECT_EQ(first.algorithm().name, "direct");
  EXPECT_EQ(first[kPixels], 12);
  EXPECT_EQ(first[kVectors], 1);
}

TEST_F(Tuning, AConfigNeverReplacesMeasurements) {
  for (const char* name : {"records-1.jsonl", "autotvm.log", "library-1.db"}) {
    options_.config_path = write(name, bytes_in(sample(name)));
    EXPECT_THAT([&] { tune(model_, records_, options_); }, refuses("would overwrite"));
  }
}

class TuningWithLibrary : public Tuning {
 protected:
  TuningWithLibrary() { options_.library = path("db"); }

  void start_afresh(const std::vector<int64_t>& widths) {
    model_ = convolutions(widths);
    records_ = {};
    jobs_.clear();
  }
};

TEST_F(TuningWithLibrary, ADeeperModelTunesOnlyTheConvolutionThatIsNew) {
  options_.trials = 150;
  measure();
  const std::vector<Record> entries = ConfigLibrary(path("db")).entries();
  EXPECT_THAT(entries, SizeIs(best_records(records_).size()));
  start_afresh({64, 16, 64, 16, 24});
  measure();
  EXPECT_THAT(computations_asked(), ElementsAre(list_tasks(model_).back().computation));
  EXPECT_THAT(
      ConfigLibrary(path("db")).jobs(),
      AllOf(SizeIs(2), Each(AllOf(Field(&TuningJob::outcome, "finished"), Field(&TuningJob::trials, 150)))));
}

TEST_F(TuningWithLibrary, AResumedRunStillSkipsWhatTheLibraryHas) {
  options_.trials = 150;
  measure();
  start_afresh({64, 16});
  options_.cancelled = [] { return true; };
  EXPECT_THROW(measure(), Interrupted);
  const size_t copied = all_of(records_).size();
  EXPECT_GT(copied, 0);
  options_.cancelled = {};
  measure();
  EXPECT_THAT(computations_asked(), IsEmpty());
}

TEST_F(TuningWithLibrary, EntriesOfAShortSearchAreImprovedByALongerOne) {
  options_.trials = 5;
  measure();
  start_afresh({64, 16});
  options_.trials = 150;
  EXPECT_EQ(measure().trials, 150);
  start_afresh({64, 16});
  options_.trials = 100;
  measure();
  EXPECT_THAT(computations_asked(), IsEmpty());
}

TEST_F(TuningWithLibrary, RecordsWithASearchOfTheirOwnTakeBetterEntriesAndSearchOn) {
  measure();
  Record better = best_records(records_).front();
  better.ns /= 2;
  ConfigLibrary(path("db")).add({&better, 1}, 0);
  options_.trials = 41;
  EXPECT_EQ(measure().trials, 41);
  EXPECT_THAT(all_of(records_), Contains(better));
}

TEST_F(TuningWithLibrary, TheHistorySaysHowEachJobEndedAndOnlyFinishedOnesAddEntries) {
  options_.cancelled = [&] { return !jobs_.empty(); };
  EXPECT_THROW(measure(), Interrupted);
  const auto trials = std::ssize(asked());
  options_.cancelled = {};
  options_.runner->run = [](const auto&) -> std::vector<std::string> {
    throw std::logic_error("no network");
  };
  EXPECT_THROW(measure(), std::logic_error);
  const ConfigLibrary library(path("db"));
  EXPECT_THAT(library.entries(), IsEmpty());
  EXPECT_THAT(library.jobs(),
              ElementsAre(AllOf(Field(&TuningJob::outcome, "interrupted"), Field(&TuningJob::trials, trials),
                                Field(&TuningJob::model, "net.onnx"),
                                Field(&TuningJob::options, HasSubstr("\"trials\":40"))),
                          Field(&TuningJob::outcome, "failed: no network")));
}

TEST_F(TuningWithLibrary, OneFileCannotBeBothTheLibraryAndTheRecords) {
  records_ = Records::open(path("db"));
  EXPECT_THAT([&] { measure(); }, refuses("a file each"));
}

}  // namespace
}  // namespace graph_tune
