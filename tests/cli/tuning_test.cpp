// The commands that tune and store, and what survives when they are killed, interrupted or out of disk.
#include <fmt/format.h>

#include <random>

#include "graph_tune/library.h"
#include "tests/cli/shell.h"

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

// Bash functions. Waits end on an event, or on the death of the tuner, and never on a guess of its speed.
constexpr const char* kPrelude = R"sh(
  lines() { cat log 2>/dev/null | wc -l; }
  start() { setsid "$@" & tuner=$!; }
  await_lines() { until (( $(lines) >= $1 )); do kill -0 $tuner || exit 99; sleep 0.01; done; }
  find_worker() { until worker=$(cat /proc/$tuner/task/$tuner/children) && [ "$worker" ]; do kill -0 $tuner || exit 99; done; }
  await_end() { while grep -qs '^State:.[^Z]' /proc/$1/status; do sleep 0.01; done; }
)sh";

class Tune : public Shell {
 protected:
  void SetUp() override {
    Shell::SetUp();
    write("tiny.onnx",
          model_bytes(R"((float[N,8,10,10] x, float[16,8,3,3] v, float[8,16,1,1] w) => (float[] y) {
      a = Conv<pads=[1,1,1,1]>(x, v)
      b = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
      y = Conv(b, w) })"));
  }

  // Command lines that go on with more flags.
  static std::string main_form(const std::string& flags) {
    return "graph_tune tiny.onnx --input-shapes 'x:[1,8,10,10]' --threads 1 --records log " + flags;
  }
  static std::string tune(const std::string& flags) {
    return "graph_tune tune tiny.onnx --input-shapes 'x:[1,8,10,10]' --threads 1 -o log " + flags;
  }
  // A search that goes on for as long as any test waits.
  static std::string endless(const std::string& flags = "") {
    return "graph_tune tune net.onnx --threads 1 -o log --budget 1h " + flags;
  }
  Ending script(const std::string& text) const { return sh(kPrelude + text); }

  // Every line must be whole.
  std::vector<Record> records(const std::string& name = "log") const {
    std::vector<Record> all;
    Records::read(folder_ / name, [](const std::string& warning) {
      ADD_FAILURE() << warning;
    }).for_each([&](const Record& record) { all.push_back(record); });
    return all;
  }
  ConfigLibrary library() const { return ConfigLibrary(folder_ / "db"); }
};

auto reports(const std::string& key, int value) { return HasSubstr(fmt::format("\"{}\":{},", key, value)); }

TEST_F(Tune, TakesAWholeTvmcCommandLine) {
  EXPECT_THAT(
      ok("graph_tune tune --target 'llvm -mcpu=x86-64 -num-cores=1' --input-shapes 'x:[1,8,10,10]' "
         "--output log --trials 5 --early-stopping 100 --tuner xgb --number 2 --repeat 2 --min-repeat-ms 0 "
         "--timeout 600 --parallel 2 --desired-layout NHWC --tasks 0 --seed 3 --json tiny.onnx"),
      AllOf(reports("trials", 5), reports("failures", 0), reports("threads", 1)));
  EXPECT_THAT(records(), Each(Field(&Record::target, testing::StartsWith("x86-64-"))));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "tiny.best.json"));
}

TEST_F(Tune, TasksAreListedAndChosenByNumbersAndRanges) {
  EXPECT_THAT(ok(tune("--tasks list")),
              testing::ContainsRegex("\n +0 .* conv .*\n +1 .* pool .*\n +2 .* conv "));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "log"));
  EXPECT_THAT(ok(tune("--tasks list --json")), testing::StartsWith(R"({"tasks":[{"computation":"conv )"));
  for (const char* tasks : {"0,2", "1-2", "-1", "1-"}) ok(tune("--budget 0 --library db --tasks=") + tasks);
  const auto chose = [](const char* tasks) { return Field(&TuningJob::options, HasSubstr(tasks)); };
  EXPECT_THAT(library().jobs(), ElementsAre(chose("[0,2]"), chose("[1,2]"), chose("[0,1]"), chose("[1,2]")));
}

TEST_F(Tune, ABadValueIsRefusedBeforeAnyFileIsMade) {
  for (const auto& [flags, cause] :
       std::map<std::string, std::string>{{"--tasks 3", "no task 3"},
                                          {"--tasks 2-1", "--tasks"},
                                          {"--tasks 0,", "--tasks"},
                                          {"--tasks first", "--tasks"},
                                          {"--tuner annealing", "gridsearch"},
                                          {"--budget soon", "--budget"},
                                          {"--timeout 0", "--timeout"},
                                          {"--trials=-1", "--trials"},
                                          {"--build-cmd 'ccc -shared {obj} -o {lib}'", "ccc"},
                                          {"--build-cmd 'cc -shared {obj}'", "{lib}"},
                                          {"--tuning-records missing.log", "missing.log"}}) {
    expect_refusal(tune(flags), cause);
  }
  EXPECT_FALSE(std::filesystem::exists(folder_ / "log"));
}

TEST_F(Tune, ASecondRunHasNoTrialsAndWritesTheSameConfig) {
  const Ending first = sh(main_form("--trials 8 --json -o first.json"));
  EXPECT_THAT(first.out, reports("trials", 8));
  EXPECT_THAT(first.err, Not(testing::ContainsRegex("[\r\033]")));
  if (first.out.find(R"("disturbed":true)") != std::string::npos) GTEST_SKIP() << "the machine is busy";
  EXPECT_THAT(ok(main_form("--trials 8 --json -o second.json")), reports("trials", 0));
  EXPECT_EQ(contents(folder_ / "first.json"), contents(folder_ / "second.json"));
}

TEST_F(Tune, OnATerminalProgressIsRedrawnAndErased) {
  const std::string screen = ok("script -qec \"" + tune("--trials 2") + "\" /dev/null");
  EXPECT_THAT(screen, AllOf(HasSubstr("\rmeasuring ["), HasSubstr("\r\033[Kpredicted")));
}

TEST_F(Tune, AMistypedLinkerFlagIsReportedAndCostsTheNextRunNothing) {
  const Ending typo = sh(tune("--trials 3 --json --build-cmd 'cc -shraed {obj} -o {lib}'"));
  EXPECT_THAT(typo.out, reports("failures", 3));
  EXPECT_THAT(typo.err, HasSubstr("-shraed"));
  const std::string spoiled = records().back().schedule;
  EXPECT_THAT(ok(tune("--trials 3 --json --build-cmd 'cc -shared {obj} -o {lib}'")),
              AllOf(reports("trials", 3), reports("failures", 0)));
  EXPECT_THAT(records(), Contains(AllOf(Field(&Record::schedule, spoiled), Field(&Record::checked, true))));
}

TEST_F(Tune, EarlierRecordsAreOnlyReadAndAnAutoTvmLogIsNeverWritten) {
  ok("cp $SOURCE/tests/kernel_tuner/samples/autotvm.log log");
  const std::string theirs = contents(folder_ / "log");
  EXPECT_THAT(sh(tune("--trials 3")).err, HasSubstr("records go to log.jsonl"));
  EXPECT_EQ(contents(folder_ / "log"), theirs);
  ok(R"(sed 's/,"disturbed":true//' log.jsonl > earlier && rm log.jsonl)");
  ok("cp earlier copy && rm log");
  EXPECT_THAT(ok(tune("--trials 3 --json --tuning-records earlier && cmp earlier copy")),
              reports("trials", 0));
  EXPECT_EQ(records(), records("earlier"));
}

TEST_F(Tune, TheModelGivenAsRecordsOrTheRecordsAsConfigAreLeftUntouched) {
  expect_refusal("graph_tune net.onnx --records net.onnx", "a file of the model");
  ok("cmp net.onnx $SOURCE/data/example.onnx && cp $SOURCE/tests/kernel_tuner/samples/records-1.jsonl kept");
  expect_refusal(main_form("-o kept"), "would overwrite");
  for (const std::string& command : {main_form("--dot kept"), main_form("--report db --library db"),
                                     std::string("graph_tune bench net.onnx -o kept")}) {
    expect_refusal(command, "would overwrite");
  }
  EXPECT_THAT(records("kept"), SizeIs(10));
}

TEST_F(Tune, KilledAtRandomMomentsItKeepsEveryRecordAndLeavesNoWorker) {
  std::mt19937 random(5);
  for (int round = 0; round < 5; ++round) {
    const Ending ending = script(fmt::format(
        "had=$(lines); start {}; find_worker; await_lines $((had + {})); sleep 0.0{}; cp log seen\n"
        "kill -9 $tuner; wait $tuner; status=$?; await_end $worker; exit $status",
        endless("--library db"), random() % 12, random() % 100));
    ASSERT_EQ(ending.status, 137) << ending.err;
    EXPECT_TRUE(contents(folder_ / "log").starts_with(contents(folder_ / "seen")));
  }
  EXPECT_THAT(library().jobs(), AllOf(SizeIs(5), Each(Field(&TuningJob::outcome, "unfinished"))));
  EXPECT_THAT(ok(endless("--trials 2 --json")), reports("trials", 2));
  EXPECT_TRUE(contents(folder_ / "log").starts_with(contents(folder_ / "seen")));
}

TEST_F(Tune, CtrlCEndsItWithStatus130AndAnInterruptedJob) {
  const Ending ending =
      script("start " + endless("--library db") + "; await_lines 3; kill -INT -- -$tuner; wait $tuner");
  EXPECT_EQ(ending.status, 130);
  EXPECT_THAT(ending.err, HasSubstr("interrupted"));
  EXPECT_THAT(records(),
              AllOf(SizeIs(testing::Ge(3)), Each(Field(&Record::failure, Record::Failure::kNone))));
  EXPECT_THAT(ok("graph_tune library jobs --library db"), testing::ContainsRegex("interrupted +net.onnx"));
}

// The page is a pipe that nobody reads, so the command cannot end by itself.
TEST_F(Tune, CtrlCAfterTheTuningEndsItsReport) {
  EXPECT_EQ(script("mkfifo page; start " + main_form("--budget 0 --report page >summary") + R"(
    until [ -s summary ]; do kill -0 $tuner || exit 99; sleep 0.01; done; kill -INT $tuner; wait $tuner)")
                .status,
            130);
}

TEST_F(Tune, GoesOnWhenItsWorkerIsKilledCrashesOrFreezes) {
  for (const char* signal : {"KILL", "SEGV", "STOP"}) {
    const Ending ending = script(
        fmt::format("rm -f log; start {}; await_lines 2; find_worker; kill -{} $worker; await_end $worker\n"
                    "await_lines $(($(lines) + 12)); kill $tuner; wait $tuner",
                    endless("--timeout 2"), signal));
    EXPECT_EQ(ending.status, 130) << signal << ending.err;
    const std::vector<Record> all = records();
    EXPECT_LE(std::ranges::count(all, Record::Failure::kCrash, &Record::failure),
              signal == std::string("SEGV") ? 1 : 0);
    EXPECT_GE(std::ranges::count(all, Record::Kind::kTiming, &Record::kind), 4) << signal;
  }
}

TEST_F(Tune, OnAFullDiskItStopsWithWholeLinesAndTheNextRunResumes) {
  const Ending ending = sh("ulimit -f 2; " + tune("--trials 100"));
  EXPECT_EQ(ending.status, 2);
  EXPECT_THAT(ending.err, HasSubstr("log: cannot append"));
  const std::string saved = contents(folder_ / "log");
  EXPECT_THAT(records(), Not(IsEmpty()));
  EXPECT_THAT(ok(tune("--trials 2 --json")), reports("trials", 2));
  EXPECT_TRUE(contents(folder_ / "log").starts_with(saved));
}

TEST_F(Tune, ALibraryThatCannotBeWrittenIsStillConsulted) {
  ok(tune("--trials 6 --library db && rm log"));
  const Ending ending = sh("ulimit -f 4; " + tune("--budget 0 --library db"));
  EXPECT_EQ(ending.status, 0);
  EXPECT_THAT(ending.err, HasSubstr("it is only read"));
  EXPECT_THAT(records(), testing::UnorderedElementsAreArray(library().entries()));
}

TEST_F(Tune, TwoTunersShareOneFileAndOneLibrary) {
  ok("export GRAPH_TUNE_LIBRARY=db; " + tune("--trials 10 --tasks 0 & ") +
     tune("--trials 10 --tasks 2 && wait $!"));
  const std::vector<Record> all = records();
  const std::vector<TuningJob> jobs = library().jobs();
  ASSERT_THAT(jobs, AllOf(SizeIs(2), Each(AllOf(Field(&TuningJob::outcome, "finished"),
                                                Field(&TuningJob::trials, testing::Gt(0))))));
  EXPECT_GE(std::ranges::count(all, Record::Kind::kTiming, &Record::kind), jobs[0].trials + jobs[1].trials);
  EXPECT_EQ(ok("graph_tune library import log --library db | cut -c1-4"), "0 of\n");
}

class Stores : public Shell {
 protected:
  void SetUp() override {
    Shell::SetUp();
    ok("cp $SOURCE/tests/kernel_tuner/samples/* . && sed s/61250/50000/ records-1.jsonl > faster.jsonl");
  }
};

TEST_F(Stores, RecordsAreShownPickedAndMerged) {
  EXPECT_THAT(
      ok("graph_tune records show records-1.jsonl"),
      AllOf(testing::ContainsRegex("checked +0.061"), testing::ContainsRegex("crash .*Segmentation")));
  ok("graph_tune records show records-1.jsonl --json | cmp - <(grep -v '^#' records-1.jsonl)");
  EXPECT_EQ(parse_record(ok("graph_tune records best records-1.jsonl faster.jsonl --json")).ns, 50000);
  EXPECT_EQ(ok("graph_tune records best records-1.jsonl -o all"), "added 1 record to all\n");
  EXPECT_EQ(ok("graph_tune records merge records-1.jsonl faster.jsonl -o all"), "added 10 records to all\n");
  EXPECT_THAT(ok("graph_tune records best autotvm.log"),
              AllOf(HasSubstr("tile_ow 12"), Not(HasSubstr("tile_ow 2"))));
  expect_refusal("graph_tune records merge all -o net.onnx", "not a records file");
  expect_refusal("graph_tune records show library-1.db", "--library");
}

TEST_F(Stores, ALibraryIsImportedListedExportedAndPruned) {
  expect_refusal("graph_tune library list", "GRAPH_TUNE_LIBRARY");
  expect_refusal("graph_tune library list --library db", "no such library");
  EXPECT_THAT(ok("graph_tune library import faster.jsonl --library db"), HasSubstr("1 of 1"));
  EXPECT_THAT(ok("graph_tune library import records-1.jsonl --library db"), HasSubstr("0 of 1"));
  EXPECT_THAT(sh("graph_tune library import autotvm.log --library db").err, HasSubstr("--tuning-records"));
  EXPECT_THAT(ok("GRAPH_TUNE_LIBRARY=db graph_tune library list"), HasSubstr("0.0500"));
  ok("graph_tune library export --library db -o out && grep checked faster.jsonl | cmp - out");
  ok("sed 's/\"time_ms\":[0-9]*/\"time_ms\":1/' out > old && graph_tune library import old --library aged");
  EXPECT_THAT(ok("graph_tune library prune --library aged --older-than 30"), HasSubstr("removed 1"));
  EXPECT_EQ(ok("graph_tune library list --library aged --json"), "");
}

}  // namespace
}  // namespace graph_tune
