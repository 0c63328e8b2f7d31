#include "kernel_tuner/runner/measurement.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <system_error>

#include "compiler/executable.h"
#include "graph_tune/build.h"
#include "kernel_tuner/probe.h"
#include "kernel_tuner/runner/operands.h"
#include "kernel_tuner/statistics.h"
#include "support/stopwatch.h"

namespace graph_tune {
namespace {

constexpr double kWarmUpNs = 300e3;  // long enough for sleeping threads to wake
constexpr double kSampleNs = 150e3;
constexpr int kLeastTurns = 6;
constexpr size_t kMostTurns = 40;
constexpr double kFinalSeconds = 0.06;
constexpr double kPrecise = 0.006;
constexpr double kClearLoser = 1.25;
constexpr double kWorthChecking = 0.995;
// Another algorithm or thread split this near the best may win inside the network, or stand in when rounding
// matters.
constexpr double kWorthKeeping = 1.12;

constexpr size_t kMostFinalists = 3;
constexpr double kSecondsBetweenProbes = 0.5;

struct LoadedTrial {
  StepMemory* memory;
  Schedule schedule;
  int number;  // into the job's schedules; Activity::kNoSchedule for an anchor
  LoadedCode code;
  Executable executable;
  int runs = 1;  // in one sample
  std::vector<double> samples;
  double ns = 0;  // corrected for drift
  bool checked = false;
};
using Trials = std::vector<LoadedTrial*>;

class Measurement {
 public:
  Measurement(const Job& job, CandidateBuilder& builder, WorkerState& state)
      : job_(job), builder_(builder), state_(state) {}

  std::vector<Record> run() {
    Trials trials = load_schedules();
    if (trials.empty()) return records_;
    load_anchors();
    screen(trials);
    if (const Trials finalists = pick_finalists(trials); !finalists.empty()) time_finalists(finalists);
    for (const LoadedTrial* trial : trials) add_timing(*trial, trial->ns, trial->checked);
    return records_;
  }

 private:
  StepMemory& memory_for(const Workload& workload) {
    state_.activity.set(Activity::kPreparing);
    const auto fixture = state_.fixtures.get(workload);
    for (StepMemory& memory : memories_) {
      if (&memory.fixture() == fixture.get() && layout_key(memory.workload()) == layout_key(workload))
        return memory;
    }
    return memories_.emplace_back(workload, fixture);
  }

  Executable executable_of(Assembly assembly, const LoadedCode& code, const StepMemory& memory,
                           bool skips_weights) const {
    const auto pack = [&](const std::vector<Constant>& constants) {
      return memory.fixture().packings.pack(constants, skips_weights);
    };
    return {make_program(std::move(assembly), pack), state_.pool, code};
  }

  LoadedTrial* load(StepMemory& memory, const Schedule& schedule, int number) {
    state_.activity.set(Activity::kCompiling, number);
    const Plan plan = memory.plan(schedule);
    Assembly assembly = assemble(plan, job_.platform.target);
    const LoadedCode code = builder_.load(assembly.kernels, job_.platform.target);
    Executable executable = executable_of(std::move(assembly), code, memory, true);
    state_.weights.reserve(job_.timing.weights_bytes, executable.weights_bytes());
    return &trials_.emplace_back(LoadedTrial{&memory, schedule, number, code, std::move(executable)});
  }

  Trials load_schedules() {
    StepMemory& memory = memory_for(job_.workload);
    Trials trials;
    for (int i = 0; i < std::ssize(job_.schedules); ++i) {
      const Schedule& schedule = job_.schedules[i];
      try {
        trials.push_back(load(memory, schedule, i));
      } catch (const std::bad_alloc&) {
        throw;
      } catch (const MachineError&) {
        throw;
      } catch (const std::system_error&) {
        throw;
      } catch (const BuildError& error) {
        records_.push_back(failure_record(job_, schedule, Record::Failure::kBuild, error.what()));
      } catch (const std::exception& error) {
        records_.push_back(failure_record(job_, schedule, Record::Failure::kCompile, error.what()));
      }
    }
    return trials;
  }

  void load_anchors() {
    try {
      for (const Anchor& anchor : job_.anchors) {
        anchors_.push_back(load(memory_for(anchor.workload), anchor.schedule, Activity::kNoSchedule));
      }
    } catch (const BuildError&) {
      anchors_.clear();  // the schedules can be timed without them
    }
  }

  // The mean nanoseconds of some runs.
  double time(LoadedTrial& trial, int runs) {
    const size_t bytes = trial.executable.weights_bytes();
    const Stopwatch watch;
    for (int i = 0; i < runs; ++i) {
      if (i % 64 == 0) state_.activity.set(Activity::kRunning, trial.number);
      if (bytes > 0) trial.executable.rebase_weights(state_.weights.next(bytes));
      trial.executable.run(trial.memory->inputs(), trial.memory->outputs());
    }
    return std::max(watch.seconds() * 1e9 / runs, 1.0);
  }

  // Returns the time of the quickest run.
  double warm_up(LoadedTrial& trial) {
    double least = INFINITY;
    for (const Stopwatch watch; least == INFINITY || watch.seconds() * 1e9 < kWarmUpNs;) {
      least = std::min(least, time(trial, 1));
    }
    const TimingOptions& timing = job_.timing;
    const double sample_ns =
        timing.min_repeat_ms > 0 || timing.number > 0 ? timing.min_repeat_ms * 1e6 : kSampleNs;
    trial.runs = std::max({static_cast<int>(std::min(std::ceil(sample_ns / least), 1e9)), timing.number, 1});
    return least;
  }

  void take_turns(Trials trials, int rounds) {
    trials.insert(trials.end(), anchors_.begin(), anchors_.end());
    for (int round = 0; round < rounds; ++round) {
      for (LoadedTrial* trial : trials) trial->samples.push_back(time(*trial, trial->runs));
      std::ranges::reverse(trials);
    }
  }

  double known_ns() const {
    double ns = 0;
    for (const Anchor& anchor : job_.anchors) ns += static_cast<double>(anchor.ns);
    return ns;
  }

  // How many times slower the anchors run than they are known to. Faster counts too: all timings of a
  // computation must keep the scale of its first, or a busy moment would count against the layouts that were
  // timed in it.
  double drift() const {
    double now = 0;
    for (const LoadedTrial* anchor : anchors_) now += lower_quartile(anchor->samples);
    return anchors_.empty() ? 1 : now / known_ns();
  }

  // Sorts the trials, the fastest first.
  void screen(Trials& trials) {
    Trials all = anchors_;
    all.insert(all.end(), trials.begin(), trials.end());
    for (LoadedTrial* trial : all) {
      trial->ns = warm_up(*trial);
      trial->samples.push_back(time(*trial, trial->runs));
      trial->ns = std::min(trial->ns, trial->samples.back());
    }
    double best = std::ranges::min(trials, {}, &LoadedTrial::ns)->ns;
    if (job_.best_ns > 0) best = std::min(best, static_cast<double>(job_.best_ns) * drift());
    Trials close = trials;
    std::erase_if(close, [&](const LoadedTrial* trial) { return trial->ns > best * kClearLoser; });
    if (!close.empty()) take_turns(close, job_.timing.repeat > 0 ? job_.timing.repeat - 1 : 2);
    for (LoadedTrial* trial : trials) trial->ns = lower_quartile(trial->samples) / drift();
    std::ranges::sort(trials, {}, &LoadedTrial::ns);
  }

  bool passes_check(LoadedTrial& trial) {
    StepMemory& memory = *trial.memory;
    Fixture& fixture = memory.fixture();
    state_.activity.set(Activity::kPreparing);
    std::vector<Expr> formulas;
    for (const Stage& stage : job_.workload.stages) {
      if (const Expr* expr = expression_of(stage.op)) formulas.push_back(*expr);
    }
    if (!fixture.expected || fixture.formulas != formulas)
      fixture.expected = evaluate(job_.workload, fixture.operands);
    fixture.formulas = std::move(formulas);
    const Plan plan = memory.plan(trial.schedule);
    Executable executable = executable_of(assemble(plan, job_.platform.target), trial.code, memory, false);
    memory.spoil_result();
    state_.activity.set(Activity::kRunning, trial.number);
    executable.run(memory.inputs(), memory.outputs());
    state_.activity.set(Activity::kPreparing);
    const std::string reason = why_wrong(job_.workload, memory.result(), *fixture.expected,
                                         inexactness(trial.schedule, job_.workload));
    if (!reason.empty())
      records_.push_back(failure_record(job_, trial.schedule, Record::Failure::kWrong, reason));
    return reason.empty();
  }

  // Whether the surroundings of a network would affect the two alike.
  bool fare_alike(const Schedule& a, const Schedule& b) const {
    return shares_variant(a, b) && a.pixel_splits == b.pixel_splits && a.channel_splits == b.channel_splits;
  }

  // The fastest right schedule if it beats the best, and close ones that may fare better in a network. Wrong
  // ones leave the trials.
  Trials pick_finalists(Trials& trials) {
    Trials finalists;
    const double known = job_.best_ns > 0 ? static_cast<double>(job_.best_ns) : INFINITY;
    for (LoadedTrial* trial : Trials(trials)) {
      const double best = finalists.empty() ? known : std::min(known, finalists[0]->ns);
      if (finalists.size() == kMostFinalists || trial->ns > best * kWorthKeeping) break;
      const auto is_alike = [&](const LoadedTrial* other) {
        return fare_alike(trial->schedule, other->schedule);
      };
      // Where the task has a best schedule, its only anchor is the computation's best.
      const bool is_new_sort = std::ranges::none_of(finalists, is_alike) &&
                               (job_.best_ns == 0 || std::ranges::none_of(anchors_, is_alike));
      if (!is_new_sort && trial->ns > best * kWorthChecking) continue;
      trial->checked = passes_check(*trial);
      if (trial->checked) {
        finalists.push_back(trial);
      } else {
        std::erase(trials, trial);
      }
    }
    return finalists;
  }

  // Of each turn: the trial's time over the anchors'.
  std::vector<double> ratios_of(const LoadedTrial& trial) const {
    std::vector<double> ratios = trial.samples;
    for (size_t turn = 0; turn < ratios.size(); ++turn) {
      double anchors_ns = 0;
      for (const LoadedTrial* anchor : anchors_) anchors_ns += anchor->samples[turn];
      ratios[turn] /= anchors_ns;
    }
    return ratios;
  }

  // The samples that chose the finalists are dropped, since luck had a part in them. Noisy ones take more
  // turns.
  void time_finalists(const Trials& finalists) {
    warm_up(*finalists[0]);
    for (LoadedTrial& trial : trials_) trial.samples.clear();
    const Stopwatch watch;
    const auto is_precise = [&](const LoadedTrial* trial) {
      return estimate_of(anchors_.empty() ? trial->samples : ratios_of(*trial)).error < kPrecise;
    };
    take_turns(finalists, job_.timing.repeat > 0 ? job_.timing.repeat : kLeastTurns);
    while (job_.timing.repeat == 0 && finalists[0]->samples.size() < kMostTurns &&
           watch.seconds() < kFinalSeconds && !std::ranges::all_of(finalists, is_precise)) {
      take_turns(finalists, 2);
    }
    for (LoadedTrial* trial : finalists) {
      trial->ns = anchors_.empty() ? lower_quartile(trial->samples)
                                   : known_ns() * estimate_of(ratios_of(*trial)).cautious();
    }
  }

  void add_timing(const LoadedTrial& trial, double ns, bool checked) {
    records_.push_back(timing_record(job_.platform, trial.memory->workload(), trial.schedule, ns, checked));
  }

  const Job& job_;
  CandidateBuilder& builder_;
  WorkerState& state_;
  std::list<StepMemory> memories_;
  std::list<LoadedTrial> trials_;
  Trials anchors_;
  std::vector<Record> records_;
};

}  // namespace

std::vector<Record> measure_job(const Job& job, CandidateBuilder& builder, WorkerState& state) {
  if (!state.pool || state.pool->threads() != job.platform.threads) {
    state.pool = std::make_shared<runtime::ThreadPool>(job.platform.threads);
  }
  std::vector<Record> records = Measurement(job, builder, state).run();
  if (!state.since_probe || state.since_probe->seconds() > kSecondsBetweenProbes) {
    state.activity.set(Activity::kPreparing);
    state.disturbed = is_disturbed(*state.pool);
    state.since_probe.emplace();
  }
  for (Record& record : records) record.disturbed = state.disturbed && record.kind == Record::Kind::kTiming;
  return records;
}

}  // namespace graph_tune
