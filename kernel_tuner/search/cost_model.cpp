#include "kernel_tuner/search/cost_model.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

namespace graph_tune {
namespace {

constexpr size_t kOwnSamples = 64;
constexpr size_t kSamplesOfAnother = 24;
constexpr size_t kSamples = 120;  // the fit takes their cube, and each prediction their square
constexpr double kOffset = 0.3;   // deviation of a task's error as a whole
constexpr double kNoise = 0.04;
// Disturbances only slow a run down, and a loser gets a single sample, so a slow timing is trusted less.
constexpr double kNoiseOfSlowness = 0.25;

ModelPoint point_of(const KernelTask& task, const Schedule& schedule, const SpaceOptions& options) {
  const auto level = [](int value) { return std::log2(static_cast<float>(value) + 1); };
  // A block of 0 is no blocking, which is like a very large block.
  const auto cut = [](int block) { return block == 0 ? 0 : 1 / std::sqrt(static_cast<float>(block)); };
  ModelPoint point;
  for (const StageSchedule& stage : schedule.stages) {
    for (const int part : {static_cast<int>(stage.algorithm), stage.tile_h, stage.tile_w}) {
      point.algorithms = point.algorithms * 31 + part;
    }
    point.code_knobs.insert(
        point.code_knobs.end(),
        {0.8F * level(stage.pixels), 0.8F * level(stage.vectors), 0.8F * level(stage.spread),
         0.4F * level(stage.unroll), 0.3F * level(stage.prefetch), 0.2F * level(stage.lookahead),
         0.8F * level(stage.order)});
    point.loop_knobs.insert(point.loop_knobs.end(), {cut(stage.pixel_block), cut(stage.channel_block)});
  }
  point.loop_knobs.insert(point.loop_knobs.end(),
                          {0.4F * level(schedule.strip), 0.6F * level(schedule.pixel_splits),
                           0.6F * level(schedule.channel_splits)});
  const double estimate = estimate_ns(task.workload, schedule, options.target, options.threads);
  point.log_estimate = std::log(std::max(estimate, 1.0) / task.estimate_ns);
  return point;
}

struct Likeness {
  double whole = 1;  // of all the knobs together
  double parts = 0;  // summed over each knob alone
};

Likeness likeness(const std::vector<float>& a, const std::vector<float>& b) {
  Likeness result;
  for (size_t i = 0; i < a.size(); ++i) {
    const double knob = a[i] == b[i] ? 1 : std::exp(-std::abs(a[i] - b[i]));
    result.whole *= knob;
    result.parts += knob * knob;
  }
  return result;
}

// Within one task. The first term lets the model trust the estimate's differences more or less. The second
// gives each knob an effect of its own under any algorithm, which a few trials are enough to learn.
double covariance(const ModelPoint& a, const ModelPoint& b) {
  const Likeness loops = likeness(a.loop_knobs, b.loop_knobs);
  const Likeness code = likeness(a.code_knobs, b.code_knobs);
  double sum = (0.3 * 0.3 * a.log_estimate * b.log_estimate) + (0.028 * 0.028 * (code.parts + loops.parts));
  if (a.algorithms == b.algorithms) {
    sum += (0.08 * 0.08) + (0.03 * 0.03 * (code.whole + loops.whole + (code.whole * loops.whole)));
  }
  return sum;
}

// Between the errors of two tasks of one kind.
double correlation(const KernelTask& a, const KernelTask& b) {
  if (&a == &b) return 1;
  const auto apart = [](double x, double y) { return std::abs(std::log2((x + 1) / (y + 1))); };
  const auto size = [](const KernelTask& task) {
    return static_cast<double>(task.workload.type().elements());
  };
  const double distance = apart(size(a), size(b)) + apart(bytes_of(a.workload), bytes_of(b.workload)) +
                          apart(flops_of(a.workload), flops_of(b.workload)) / 2;
  return 0.15 + 0.35 * std::exp(-distance / 2) + (a.family == b.family ? 0.25 : 0) +
         (a.layouts == b.layouts ? 0.15 : 0);
}

struct Sample {
  const ModelPoint* point;
  int task;  // into the tasks that take part
  double value;
};

// Of two schedules of one task, less what their links explain.
double covariance_left(const auto& a, const auto& b) {
  return covariance(a.point, b.point) + (kOffset * kOffset) -
         std::inner_product(a.links.begin(), a.links.end(), b.links.begin(), 0.0);
}

}  // namespace

Prediction Forecast::operator[](size_t number) const {
  const Entry& entry = entries_[number];
  return {entry.mean, std::sqrt(std::max(covariance_left(entry, entry), 1e-6))};
}

// One more step of the Cholesky factorisation.
void Forecast::expect_timing(size_t number) {
  const Entry timed = entries_[number];
  const double scale = std::hypot((*this)[number].deviation, kNoise);
  for (Entry& entry : entries_) entry.links.push_back(covariance_left(entry, timed) / scale);
}

void CostModel::observe(const KernelTask& task, std::span<const Timing> timings,
                        const SpaceOptions& options) {
  Samples samples{&task};
  for (const Timing& timing : timings.first(std::min(timings.size(), kOwnSamples))) {
    ModelPoint point = point_of(task, timing.schedule, options);
    point.error = std::log(timing.ns / task.estimate_ns) - point.log_estimate;
    point.noise = kNoise + (kNoiseOfSlowness * std::log(timing.ns / timings[0].ns));
    samples.mean_error += point.error;
    samples.points.push_back(std::move(point));
  }
  samples.mean_error /= static_cast<double>(std::max<size_t>(samples.points.size(), 1));
  samples_[task.computation + task.layouts] = std::move(samples);
}

Forecast CostModel::predict(const KernelTask& task, std::span<const Schedule* const> schedules,
                            const SpaceOptions& options) const {
  std::vector<std::pair<double, const Samples*>> relatives;
  double level = std::log(task.estimate_ns);
  for (const auto& [key, samples] : samples_) {
    if (samples.task == &task) level += samples.mean_error;
    if (samples.task == &task || (samples.task->kind == task.kind && samples.points.size() > 1)) {
      relatives.emplace_back(correlation(task, *samples.task), &samples);
    }
  }
  std::ranges::stable_sort(relatives, std::greater(), [](const auto& relative) { return relative.first; });

  std::vector<Sample> known;
  int tasks = 0;
  for (; tasks < std::ssize(relatives) && known.size() < kSamples; ++tasks) {
    const Samples& samples = *relatives[tasks].second;
    const size_t count =
        std::min(samples.points.size(), samples.task == &task ? kOwnSamples : kSamplesOfAnother);
    for (size_t i = 0; i < count; ++i) {  // winners and losers alike
      const ModelPoint& point = samples.points[i * samples.points.size() / count];
      known.push_back({&point, tasks, point.error - samples.mean_error});
    }
  }
  Eigen::MatrixXd between(tasks, tasks);
  for (int a = 0; a < tasks; ++a) {
    for (int b = 0; b < tasks; ++b)
      between(a, b) = correlation(*relatives[a].second->task, *relatives[b].second->task);
  }

  const auto count = std::ssize(known);
  Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(count, count);
  Eigen::VectorXd values(count);
  for (int i = 0; i < count; ++i) {
    values(i) = known[i].value;
    gram(i, i) = known[i].point->noise * known[i].point->noise;
    for (int j = 0; j <= i; ++j) {
      gram(i, j) += between(known[i].task, known[j].task) * covariance(*known[i].point, *known[j].point) +
                    (known[i].task == known[j].task ? kOffset * kOffset : 0);
    }
  }
  const Eigen::LLT<Eigen::MatrixXd> factor(gram);  // reads the lower triangle
  const Eigen::VectorXd whitened = factor.matrixL().solve(values);

  Forecast forecast;
  Eigen::VectorXd links(count);
  for (const Schedule* schedule : schedules) {
    const ModelPoint point = point_of(task, *schedule, options);
    for (int i = 0; i < count; ++i) {
      const auto& [weight, samples] = relatives[known[i].task];
      links(i) =
          weight * covariance(point, *known[i].point) + (samples->task == &task ? kOffset * kOffset : 0);
    }
    links = factor.matrixL().solve(links);
    forecast.entries_.push_back(
        {point, level + point.log_estimate + links.dot(whitened), {links.data(), links.data() + count}});
  }
  return forecast;
}

}  // namespace graph_tune
