#include "kernel_tuner/runner/contest.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <system_error>

#include "compiler/executable.h"
#include "graph_tune/build.h"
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

struct Entrant {
  Stand* stand;
  Schedule schedule;
  int number;  // into the job's schedules; Activity::kNoSchedule for an anchor
  LoadedCode code;
  Executable executable;
  int runs = 1;  // in one sample
  std::vector<double> samples;
  double ns = 0;  // corrected for drift
  bool checked = false;
};
using Field = std::vector<Entrant*>;

class Contest {
 public:
  Contest(const Job& job, CandidateBuilder& builder, Workshop& workshop)
      : job_(job), builder_(builder), shop_(workshop) {}

  std::vector<Record> run() {
    Field field = enter_schedules();
    if (field.empty()) return records_;
    enter_anchors();
    screen(field);
    if (const Field finalists = pick_finalists(field); !finalists.empty()) time_finalists(finalists);
    for (const Entrant* entrant : field) add_timing(*entrant, entrant->ns, entrant->checked);
    return records_;
  }

 private:
  Stand& stand_for(const Workload& workload) {
    shop_.activity.set(Activity::kPreparing);
    const auto fixture = shop_.fixtures.get(workload);
    for (Stand& stand : stands_) {
      if (&stand.fixture() == fixture.get() && layout_key(stand.workload()) == layout_key(workload))
        return stand;
    }
    return stands_.emplace_back(workload, fixture);
  }

  ExecutableOptions options_for(const Stand& stand, bool skip_weights) const {
    const auto pack = [&stand](auto constants, int threads) {
      return stand.fixture().packings.pack(constants, threads);
    };
    return {.pool = shop_.pool, .pack = pack, .skip_weights = skip_weights};
  }

  Entrant* enter(Stand& stand, const Schedule& schedule, int number) {
    shop_.activity.set(Activity::kCompiling, number);
    const Plan plan = stand.plan(schedule);
    Assembly assembly = assemble(plan, job_.platform.target);
    const LoadedCode code = builder_.load(assembly.kernels, job_.platform.target);
    Executable executable(plan, std::move(assembly), code, options_for(stand, true));
    shop_.weights.reserve(job_.timing.weights_bytes, executable.weights_bytes());
    return &entrants_.emplace_back(Entrant{&stand, schedule, number, code, std::move(executable)});
  }

  Field enter_schedules() {
    Stand& stand = stand_for(job_.workload);
    Field field;
    for (int i = 0; i < std::ssize(job_.schedules); ++i) {
      const Schedule& schedule = job_.schedules[i];
      try {
        field.push_back(enter(stand, schedule, i));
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
    return field;
  }

  void enter_anchors() {
    try {
      for (const Anchor& anchor : job_.anchors) {
        anchors_.push_back(enter(stand_for(anchor.workload), anchor.schedule, Activity::kNoSchedule));
      }
    } catch (const BuildError&) {
      anchors_.clear();  // the schedules can be timed without them
    }
  }

  // The mean nanoseconds of some runs.
  double time(Entrant& entrant, int runs) {
    const size_t bytes = entrant.executable.weights_bytes();
    const Stopwatch watch;
    for (int i = 0; i < runs; ++i) {
      if (i % 64 == 0) shop_.activity.set(Activity::kRunning, entrant.number);
      if (bytes > 0) entrant.executable.rebase_weights(shop_.weights.next(bytes));
      entrant.executable.run(entrant.stand->inputs(), entrant.stand->outputs());
    }
    return std::max(watch.seconds() * 1e9 / runs, 1.0);
  }

  // Returns the time of the quickest run.
  double warm_up(Entrant& entrant) {
    double least = INFINITY;
    for (const Stopwatch watch; least == INFINITY || watch.seconds() * 1e9 < kWarmUpNs;) {
      least = std::min(least, time(entrant, 1));
    }
    const TimingOptions& timing = job_.timing;
    const double sample_ns =
        timing.min_repeat_ms > 0 || timing.number > 0 ? timing.min_repeat_ms * 1e6 : kSampleNs;
    entrant.runs =
        std::max({static_cast<int>(std::min(std::ceil(sample_ns / least), 1e9)), timing.number, 1});
    return least;
  }

  void take_turns(Field field, int rounds) {
    field.insert(field.end(), anchors_.begin(), anchors_.end());
    for (int round = 0; round < rounds; ++round) {
      for (Entrant* entrant : field) entrant->samples.push_back(time(*entrant, entrant->runs));
      std::ranges::reverse(field);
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
    for (const Entrant* anchor : anchors_) now += lower_quartile(anchor->samples);
    return anchors_.empty() ? 1 : now / known_ns();
  }

  // Sorts the field, the fastest first.
  void screen(Field& field) {
    Field all = anchors_;
    all.insert(all.end(), field.begin(), field.end());
    for (Entrant* entrant : all) {
      entrant->ns = warm_up(*entrant);
      entrant->samples.push_back(time(*entrant, entrant->runs));
      entrant->ns = std::min(entrant->ns, entrant->samples.back());
    }
    double best = std::ranges::min(field, {}, &Entrant::ns)->ns;
    if (job_.best_ns > 0) best = std::min(best, static_cast<double>(job_.best_ns) * drift());
    Field close = field;
    std::erase_if(close, [&](const Entrant* entrant) { return entrant->ns > best * kClearLoser; });
    if (!close.empty()) take_turns(close, job_.timing.repeat > 0 ? job_.timing.repeat - 1 : 2);
    for (Entrant* entrant : field) entrant->ns = lower_quartile(entrant->samples) / drift();
    std::ranges::sort(field, {}, &Entrant::ns);
  }

  bool passes_check(Entrant& entrant) {
    Stand& stand = *entrant.stand;
    Fixture& fixture = stand.fixture();
    shop_.activity.set(Activity::kPreparing);
    if (!fixture.expected) fixture.expected = evaluate(job_.workload, fixture.operands);
    const Plan plan = stand.plan(entrant.schedule);
    Executable executable(plan, assemble(plan, job_.platform.target), entrant.code,
                          options_for(stand, false));
    stand.spoil_result();
    shop_.activity.set(Activity::kRunning, entrant.number);
    executable.run(stand.inputs(), stand.outputs());
    shop_.activity.set(Activity::kPreparing);
    const std::string reason = why_wrong(job_.workload, stand.result(), *fixture.expected,
                                         inexactness(entrant.schedule, job_.workload));
    if (!reason.empty())
      records_.push_back(failure_record(job_, entrant.schedule, Record::Failure::kWrong, reason));
    return reason.empty();
  }

  // Whether the surroundings of a network would affect the two alike.
  bool fare_alike(const Schedule& a, const Schedule& b) const {
    return inexactness(a, job_.workload) == inexactness(b, job_.workload) &&
           a.pixel_splits == b.pixel_splits && a.channel_splits == b.channel_splits;
  }

  // The fastest right schedule if it beats the best, and close ones that may fare better in a network. Wrong
  // ones leave the field.
  Field pick_finalists(Field& field) {
    Field finalists;
    const double known = job_.best_ns > 0 ? static_cast<double>(job_.best_ns) : INFINITY;
    for (Entrant* entrant : Field(field)) {
      const double best = finalists.empty() ? known : std::min(known, finalists[0]->ns);
      if (finalists.size() == kMostFinalists || entrant->ns > best * kWorthKeeping) break;
      const auto is_alike = [&](const Entrant* other) {
        return fare_alike(entrant->schedule, other->schedule);
      };
      // Where the task has a best schedule, its only anchor is the computation's best.
      const bool is_new_sort = std::ranges::none_of(finalists, is_alike) &&
                               (job_.best_ns == 0 || std::ranges::none_of(anchors_, is_alike));
      if (!is_new_sort && entrant->ns > best * kWorthChecking) continue;
      entrant->checked = passes_check(*entrant);
      if (entrant->checked) {
        finalists.push_back(entrant);
      } else {
        std::erase(field, entrant);
      }
    }
    return finalists;
  }

  // Of each turn: the entrant's time over the anchors'.
  std::vector<double> ratios_of(const Entrant& entrant) const {
    std::vector<double> ratios = entrant.samples;
    for (size_t turn = 0; turn < ratios.size(); ++turn) {
      double anchors_ns = 0;
      for (const Entrant* anchor : anchors_) anchors_ns += anchor->samples[turn];
      ratios[turn] /= anchors_ns;
    }
    return ratios;
  }

  // The samples that chose the finalists are dropped, since luck had a part in them. Noisy ones take more
  // turns.
  void time_finalists(const Field& finalists) {
    warm_up(*finalists[0]);
    for (Entrant& entrant : entrants_) entrant.samples.clear();
    const Stopwatch watch;
    const auto is_precise = [&](const Entrant* entrant) {
      return estimate_of(anchors_.empty() ? entrant->samples : ratios_of(*entrant)).error < kPrecise;
    };
    take_turns(finalists, job_.timing.repeat > 0 ? job_.timing.repeat : kLeastTurns);
    while (job_.timing.repeat == 0 && finalists[0]->samples.size() < kMostTurns &&
           watch.seconds() < kFinalSeconds && !std::ranges::all_of(finalists, is_precise)) {
      take_turns(finalists, 2);
    }
    for (Entrant* entrant : finalists) {
      entrant->ns = anchors_.empty() ? lower_quartile(entrant->samples)
                                     : known_ns() * estimate_of(ratios_of(*entrant)).cautious();
    }
  }

  void add_timing(const Entrant& entrant, double ns, bool checked) {
    records_.push_back(
        timing_record(job_.platform, entrant.stand->workload(), entrant.schedule, ns, checked));
  }

  const Job& job_;
  CandidateBuilder& builder_;
  Workshop& shop_;
  std::list<Stand> stands_;
  std::list<Entrant> entrants_;
  Field anchors_;
  std::vector<Record> records_;
};

}  // namespace

std::vector<Record> run_contest(const Job& job, CandidateBuilder& builder, Workshop& workshop) {
  if (!workshop.pool || workshop.pool->threads() != job.platform.threads) {
    workshop.pool = std::make_shared<runtime::ThreadPool>(job.platform.threads);
  }
  return Contest(job, builder, workshop).run();
}

}  // namespace graph_tune
