// The default strategy: the schedules with the greatest expected improvement under a Gaussian process over
// the error of the estimate. Errors are alike where knobs are alike.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "algorithms/algorithms.h"
#include "kernel_tuner/search/strategy.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

constexpr ptrdiff_t kHeadOfSpace = 120;
constexpr size_t kSampleOfRest = 280;
// Compiling takes much longer than timing, so most of a batch reuses kernels that exist.
constexpr size_t kSchedulesPerCompilation = 4;
constexpr int kSchedulesOfNewCode = 2;
constexpr double kNoise = 0.04;
// Disturbances only slow a run down, and a loser gets a single sample, so a slow timing is trusted less.
constexpr double kNoiseOfSlowness = 0.25;

// A schedule as the model sees it. Knobs are scaled so that a distance of 1 loses most of the likeness.
struct Point {
  const Schedule* schedule;
  uint64_t algorithms = 0;
  std::vector<float> code_knobs;
  std::vector<float> loop_knobs;
  double log_estimate = 0;    // over the task's
  double mean = 0;            // of the logarithm of its time, over the task's estimate
  std::vector<double> links;  // whitened covariances with what has been observed
};

float level(int value) { return std::log2(static_cast<float>(value) + 1); }

void add_knob(Point& point, Knob::Kind kind, int value) {
  using enum Knob::Kind;
  if (kind == kVariant) point.algorithms = point.algorithms * 31 + value;
  if (kind == kSize || kind == kAmount)
    point.code_knobs.push_back((kind == kSize ? 0.8F : 0.35F) * level(value));
  for (int i = 0; kind == kChoice && i < Knob::kMostChoices; ++i)
    point.code_knobs.push_back(value == i ? 0.4F : 0);
  for (int i = 0; kind == kFlags && i < Knob::kMostChoices; ++i)
    point.code_knobs.push_back((value >> i & 1) != 0 ? 0.2F : 0);
  // A block of 0 is no blocking, which is like a very large block.
  if (kind == kBlock) point.loop_knobs.push_back(value == 0 ? 0 : 1 / std::sqrt(static_cast<float>(value)));
}

Point point_of(const Schedule& schedule, const SearchState& state) {
  Point point{&schedule, static_cast<uint64_t>(schedule.lanes)};
  for (const StageSchedule& stage : schedule.stages) {
    point.algorithms = point.algorithms * 31 + short_digest(stage.algorithm().name);
    for (const Knob* knob : all_knobs()) add_knob(point, knob->kind, stage.has(*knob) ? stage[*knob] : 0);
  }
  for (const int value : {schedule.strip, schedule.pixel_splits, schedule.channel_splits})
    point.loop_knobs.push_back(0.5F * level(value));
  point.log_estimate =
      std::log(estimate_ns(state.task.workload, schedule, state.options) / state.task.estimate_ns);
  point.mean = point.log_estimate;
  return point;
}

// Of all the knobs together, and summed over each knob alone.
std::pair<double, double> likeness(const std::vector<float>& a, const std::vector<float>& b) {
  double whole = 1;
  double parts = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double knob = a[i] == b[i] ? 1 : std::exp(-std::abs(a[i] - b[i]));
    whole *= knob;
    parts += knob * knob;
  }
  return {whole, parts};
}

// What the observations leave of it. The first terms are the error of the estimate as a whole, and of its
// differences. The next gives each knob an effect of its own, which a few trials are enough to learn.
double covariance(const Point& a, const Point& b) {
  const auto [loops, loop_parts] = likeness(a.loop_knobs, b.loop_knobs);
  const auto [code, code_parts] = likeness(a.code_knobs, b.code_knobs);
  double sum =
      0.5 * 0.5 + 0.3 * 0.3 * a.log_estimate * b.log_estimate + 0.028 * 0.028 * (code_parts + loop_parts);
  if (a.algorithms == b.algorithms) sum += 0.08 * 0.08 + 0.03 * 0.03 * (code + loops + code * loops);
  return sum - std::inner_product(a.links.begin(), a.links.end(), b.links.begin(), 0.0);
}

// Takes the last point away, and tells the others its value: one step of a Cholesky factorisation.
void observe_last(std::vector<Point>& points, double value, double noise) {
  const Point seen = std::move(points.back());
  points.pop_back();
  const double scale = std::sqrt(std::max(covariance(seen, seen), 0.0) + noise * noise);
  for (Point& point : points) {
    const double link = covariance(point, seen) / scale;
    point.links.push_back(link);
    point.mean += link * (value - seen.mean) / scale;
  }
}

double expected_improvement(const Point& point, double best) {
  const double deviation = std::sqrt(std::max(covariance(point, point), 1e-6));
  const double z = (best - point.mean) / deviation;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density);
}

}  // namespace

std::vector<const Schedule*> guided_strategy(const SearchState& state, size_t count) {
  // Predictions are too slow for a whole space.
  const auto rest = state.untried.begin() + std::min(std::ssize(state.untried), kHeadOfSpace);
  std::vector<const Schedule*> shortlist(state.untried.begin(), rest);
  std::sample(rest, state.untried.end(), std::back_inserter(shortlist), kSampleOfRest, state.random);
  std::vector<Point> points;
  for (const Schedule* schedule : shortlist) points.push_back(point_of(*schedule, state));
  for (const Timing& timing : state.timings) points.push_back(point_of(timing.schedule, state));
  double best = 0;  // the fastest timing is observed last
  for (size_t i = state.timings.size(); i-- > 0;) {
    best = std::log(state.timings[i].ns / state.task.estimate_ns);
    observe_last(points, best,
                 kNoise + kNoiseOfSlowness * std::log(state.timings[i].ns / state.timings[0].ns));
  }
  std::vector<const Schedule*> picks;
  const auto is_compiled = [&](const Point& point) {
    return std::ranges::any_of(
        state.timings, [&](const Timing& timing) { return shares_code(*point.schedule, timing.schedule); });
  };
  const auto twins_picked = [&](const Point& point) {
    return std::ranges::count_if(picks,
                                 [&](const Schedule* pick) { return shares_code(*point.schedule, *pick); });
  };
  size_t compilations = (count + kSchedulesPerCompilation - 1) / kSchedulesPerCompilation;
  while (picks.size() < count && !points.empty()) {
    std::swap(*std::ranges::max_element(
                  points, {}, [&](const Point& point) { return expected_improvement(point, best); }),
              points.back());
    if (!is_compiled(points.back()) && twins_picked(points.back()) == 0) --compilations;
    picks.push_back(points.back().schedule);
    observe_last(points, points.back().mean, kNoise);  // so that one batch does not ask a question twice
    std::erase_if(points, [&](const Point& point) {
      const auto twins = twins_picked(point);
      return (twins >= kSchedulesOfNewCode || (twins == 0 && compilations == 0)) && !is_compiled(point);
    });
  }
  return picks;
}

}  // namespace graph_tune
