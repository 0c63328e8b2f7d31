// Compares the search strategies by the best latency that they have found after each number of trials.
//   strategies_benchmark measure RECORDS        times every schedule of the convolutions below
//   strategies_benchmark replay RECORDS CURVES  searches over those timings, with several seeds
//   strategies_benchmark rank RECORDS           says how well the estimate ranks those timings
// benchmarks/strategies.gnuplot draws CURVES.
#include <fmt/format.h>
#include <fmt/os.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "algorithms/algorithms.h"
#include "kernel_tuner/probe.h"
#include "kernel_tuner/runner/local_runner.h"
#include "kernel_tuner/search/proposer.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

constexpr std::array kStrategies = {"guided", "ga", "random", "gridsearch"};
constexpr int kSeeds = 9;
constexpr size_t kTrials = 200;
constexpr double kNearBest = 1.03;
constexpr double kReplayNoise = 0.025;  // so that no strategy gains from timings that are too exact
constexpr size_t kSchedulesOfAJob = 32;

// The least of thousands of single timings is mostly luck, so the faster a schedule is, the more often it is
// timed. Passes lie seconds apart, which a busy moment does not span.
struct Passes {
  int count;
  size_t schedules;
};
constexpr std::array<Passes, 4> kPasses = {{{2, SIZE_MAX}, {3, 500}, {6, 140}, {14, 48}}};

struct Convolution {
  int64_t depth, side, channels, taps, stride;

  std::string name() const {
    return fmt::format("{0}x{0}/{1}, {2} to {3} at {4}x{4}", taps, stride, depth, channels, side);
  }

  Workload workload() const {
    const auto floats = [](Shape shape) { return TensorType{DType::kFloat32, std::move(shape)}; };
    const Layout layout = channels_last_layout(4);
    const op::Conv conv{Window(2, {taps, stride, 1, taps / 2})};
    return {{{floats({1, depth, side, side}), layout},
             {floats({channels, depth, taps, taps}), plain_layout(4), true}},
            {{conv, {0, 1}, floats({1, channels, side / stride, side / stride})}},
            layout};
  }
};

// From ResNet-50, MobileNetV2 and DenseNet-121.
constexpr std::array<Convolution, 6> kConvolutions = {{{64, 56, 64, 3, 1},
                                                       {256, 14, 256, 3, 1},
                                                       {1024, 14, 256, 1, 1},
                                                       {24, 56, 144, 1, 1},
                                                       {128, 28, 32, 3, 1},
                                                       {512, 7, 2048, 1, 1}}};

// By schedule, the lower quartile of its timings, since disturbances only slow a run down.
std::map<Schedule, double> timings_of(const Records& records, const Workload& workload) {
  const std::string computation = computation_key(workload);
  std::map<std::string, std::vector<int64_t>> samples;
  records.for_each([&](const Record& record) {
    if (record.computation == computation && record.kind == Record::Kind::kTiming) {
      samples[record.schedule].push_back(record.ns);
    }
  });
  std::map<Schedule, double> timings;
  for (auto& [schedule, times] : samples) {
    std::ranges::sort(times);
    timings[parse_schedule(schedule)] = static_cast<double>(times[times.size() / 4]);
  }
  return timings;
}

std::vector<Schedule> fastest(const std::map<Schedule, double>& timings, size_t count) {
  std::vector<Schedule> schedules;
  schedules.reserve(timings.size());
  for (const auto& [schedule, ns] : timings) schedules.push_back(schedule);
  std::ranges::sort(schedules, {}, [&](const Schedule& schedule) { return timings.at(schedule); });
  schedules.resize(std::min(schedules.size(), count));
  return schedules;
}

void time_once(const std::vector<Schedule>& schedules, const Workload& workload, LocalRunner& runner,
               Records& records) {
  std::vector<Job> jobs;
  for (size_t i = 0; i < schedules.size(); ++i) {
    // Beside a best time of 1 ns every schedule is a clear loser, which gets one sample.
    if (i % kSchedulesOfAJob == 0) jobs.push_back({local_platform(), {.number = 2}, workload, {}, {}, 1});
    jobs.back().schedules.push_back(schedules[i]);
  }
  runner.run(jobs, {[&](size_t, const std::vector<Record>& results) {
               for (const Record& record : results) records.append(record);
             }});
}

void measure(const Convolution& convolution, Records& records) {
  const Workload workload = convolution.workload();
  const Platform platform = local_platform();
  const std::vector<Schedule> space = schedule_space(workload, {platform.target, platform.threads});
  LocalRunner runner({}, 0);
  std::mt19937_64 random(space.size());
  for (const auto& [count, most] : kPasses) {
    for (int pass = 0; pass < count; ++pass) {
      std::vector<Schedule> schedules =
          most >= space.size() ? space : fastest(timings_of(records, workload), most);
      std::ranges::shuffle(schedules, random);
      time_once(schedules, workload, runner, records);
    }
  }
  fmt::print("{}: {} schedules\n", convolution.name(), space.size());
}

// After each trial, the latency of the best schedule so far, over that of the best of all.
std::vector<double> search(const Workload& workload, const std::map<Schedule, double>& timings,
                           const std::string& strategy, int seed) {
  const Platform platform = local_platform();
  History history({}, platform, 10);
  TaskTable tasks(history, {platform.target, platform.threads});
  const int task = tasks.add(workload);
  tasks.update();
  for (const Schedule& schedule : schedule_space(workload, tasks.space_options())) {
    if (!timings.contains(schedule)) tasks[task].history->banned.insert(short_digest(to_string(schedule)));
  }
  Proposer proposer(tasks, history, strategy, seed);
  std::mt19937_64 random(seed);
  std::lognormal_distribution<double> noise(0, kReplayNoise);
  const double best = timings.at(fastest(timings, 1).front());
  std::vector<double> curve;
  while (curve.size() < kTrials) {
    const auto schedules = proposer.propose(task, kTrials);
    if (schedules.empty()) break;
    for (const Schedule& schedule : schedules) {
      if (!timings.contains(schedule)) continue;  // a seed from outside the space
      const double ns = timings.at(schedule);
      history.add(timing_record(platform, workload, schedule, ns * noise(random), true));
      curve.push_back(std::min(ns / best, curve.empty() ? INFINITY : curve.back()));
    }
    tasks.update();
  }
  curve.resize(kTrials, curve.back());
  return curve;
}

// For each trial, a ratio to the best latency for each strategy.
using Curves = std::vector<std::array<double, kStrategies.size()>>;

std::string cell(size_t trials) {
  return trials > kTrials ? fmt::format(" over {} |", kTrials) : fmt::format(" {} |", trials);
}

// Prints a row with the median trials to come near the best, and returns the mean curves.
Curves replay(const Convolution& convolution, const Records& records) {
  const Workload workload = convolution.workload();
  const auto timings = timings_of(records, workload);
  if (timings.empty()) throw InputError("the records have no timings of " + convolution.name());
  std::string row = fmt::format("| {} | {} |", convolution.name(), timings.size());
  Curves means(kTrials);
  for (size_t column = 0; column < kStrategies.size(); ++column) {
    std::vector<size_t> trials;
    for (int seed = 0; seed < kSeeds; ++seed) {
      const std::vector<double> curve = search(workload, timings, kStrategies[column], seed);
      trials.push_back(1 + std::ranges::count_if(curve, [](double ratio) { return ratio > kNearBest; }));
      for (size_t i = 0; i < kTrials; ++i) means[i][column] += curve[i] / kSeeds;
    }
    std::ranges::sort(trials);
    row += cell(trials[kSeeds / 2]);
  }
  fmt::print("{}\n", row);
  return means;
}

void replay_all(const Records& records, fmt::ostream file) {
  fmt::print("| convolution | schedules | {} |\n|---|---|---|---|---|---|\n", fmt::join(kStrategies, " | "));
  Curves overall(kTrials);
  for (const Convolution& convolution : kConvolutions) {
    const Curves curves = replay(convolution, records);
    file.print("\"{}\" {}\n", convolution.name(), fmt::join(kStrategies, " "));
    for (size_t i = 0; i < kTrials; ++i) {
      file.print("{} {:.4f}\n", i + 1, fmt::join(curves[i], " "));
      for (size_t column = 0; column < kStrategies.size(); ++column)
        overall[i][column] += curves[i][column] / kConvolutions.size();
    }
    file.print("\n\n");
  }
  std::string row = "| the mean latency of all six | |";
  for (size_t column = 0; column < kStrategies.size(); ++column) {
    row += cell(
        1 + std::ranges::count_if(overall, [&](const auto& ratios) { return ratios[column] > kNearBest; }));
  }
  fmt::print("{}\n", row);
}

// Of each value, its place among them.
std::vector<double> ranks_of(const std::vector<double>& values) {
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return values[i]; });
  std::vector<double> ranks(values.size());
  for (size_t place = 0; place < order.size(); ++place) ranks[order[place]] = static_cast<double>(place);
  return ranks;
}

// Spearman's correlation, and what trusting the first 1 and 8 of the estimate's order loses.
std::string ranking_cells(const Workload& workload, const std::map<Schedule, double>& timings,
                          const SpaceOptions& options) {
  std::vector<double> estimated;
  std::vector<double> measured;
  for (const auto& [schedule, ns] : timings) {
    estimated.push_back(estimate_ns(workload, schedule, options));
    measured.push_back(ns);
  }
  const std::vector<double> guesses = ranks_of(estimated);
  const std::vector<double> truths = ranks_of(measured);
  double squares = 0;
  double first = 0;
  double of_eight = INFINITY;
  for (size_t i = 0; i < measured.size(); ++i) {
    squares += (guesses[i] - truths[i]) * (guesses[i] - truths[i]);
    if (guesses[i] == 0) first = measured[i];
    if (guesses[i] < 8) of_eight = std::min(of_eight, measured[i]);
  }
  const auto count = static_cast<double>(measured.size());
  const double best = std::ranges::min(measured);
  return fmt::format(" {:.2f} | {:.0f}% | {:.0f}% |", 1 - 6 * squares / (count * (count * count - 1)),
                     100 * (first / best - 1), 100 * (of_eight / best - 1));
}

void rank_all(const Records& records) {
  const Platform platform = local_platform();
  const SpaceOptions typical{platform.target, platform.threads};
  const SpaceOptions probed{platform.target, platform.threads, kAnyInexactness,
                            machine_rates(platform.target)};
  fmt::print(
      "| convolution | probed: correlation | first | best of 8 | typical: correlation | first | best of 8 "
      "|\n|---|---|---|---|---|---|---|\n");
  for (const Convolution& convolution : kConvolutions) {
    const Workload workload = convolution.workload();
    const auto timings = timings_of(records, workload);
    if (timings.size() < 2) throw InputError("the records have no timings of " + convolution.name());
    fmt::print("| {} |{}{}\n", convolution.name(), ranking_cells(workload, timings, probed),
               ranking_cells(workload, timings, typical));
  }
}

void run(const std::vector<std::string>& words) {
  if (words.size() == 3 && words[0] == "replay") {
    replay_all(Records::read(words[1]), fmt::output_file(words[2]));
  } else if (words.size() == 2 && words[0] == "rank") {
    rank_all(Records::read(words[1]));
  } else if (words.size() == 2 && words[0] == "measure") {
    Records records = Records::open(words[1]);
    for (const Convolution& convolution : kConvolutions) measure(convolution, records);
  } else {
    throw InputError("use `measure RECORDS`, `rank RECORDS` or `replay RECORDS CURVES`");
  }
}

}  // namespace
}  // namespace graph_tune

int main(int argc, char** argv) try {
  graph_tune::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "strategies_benchmark: %s\n", error.what());
  return 1;
}
