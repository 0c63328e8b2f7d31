#include "driver/calibration/output_parts.h"

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "graph/dtype.h"
#include "graph/reference/walk.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

constexpr int kLeastMaskExponent = 8;
constexpr int kLeastMaskGap = 5;  // in powers of two
constexpr double kLeastRatioOfMask = 2;
constexpr double kLeastRatioOfParts = 6;
// Probabilities below this matter to nobody, however different in size they are from the others.
constexpr double kLeastNotableProbability = 0.01;
constexpr double kFloat32Noise = 1e-4;

std::span<const double> doubles(const Tensor& tensor) { return tensor.values<double>(); }

// Visits each element's number, and its index along the axis.
template <class Visit>
void along(const Shape& shape, int axis, const Visit& visit) {
  const reference::AroundAxis around(shape, axis);
  int64_t i = 0;
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (int64_t index = 0; index < shape[axis]; ++index) {
      for (const int64_t end = i + around.inner; i < end; ++i) visit(i, index);
    }
  }
}

// A mask is one value that comes again and again, well beyond all others; or large values that lie far from
// all smaller ones. Infinity where there is none.
double least_mask_of(std::span<const Tensor> samples) {
  std::set<int> exponents;
  double largest = 0;
  double next = 0;
  size_t repeats = 0;
  for (const Tensor& sample : samples) {
    const Tensor wide = converted(sample, DType::kFloat64);
    for (const double value : doubles(wide)) {
      if (!std::isfinite(value)) continue;
      const double size = std::abs(value);
      exponents.insert(size < 2 ? 0 : std::ilogb(size));
      if (size > largest) std::tie(next, largest, repeats) = std::tuple(largest, size, 0);
      repeats += size == largest ? 1 : 0;
      if (size < largest) next = std::max(next, size);
    }
  }
  if (repeats >= samples.size() && next > 0 && largest >= kLeastRatioOfMask * next) return largest;
  const auto below = std::ranges::adjacent_find(
      exponents, [](int low, int high) { return high >= kLeastMaskExponent && high - low >= kLeastMaskGap; });
  return below == exponents.end() ? INFINITY : std::ldexp(1, *std::next(below) - 1);
}

struct Cut {
  double widest_gap = 0;
  std::vector<size_t> parts;  // by index, from 0
};

// Sorts the indices along the axis by their root mean square, and cuts at the gaps.
Cut cut_along(std::span<const Tensor> samples, int axis, double least_mask) {
  const int64_t extent = samples[0].shape()[axis];
  std::vector<double> squares(extent);
  std::vector<double> counts(extent);
  std::vector<double> peaks(extent);
  for (const Tensor& sample : samples) {
    const Tensor wide = converted(sample, DType::kFloat64);
    along(wide.shape(), axis, [&, values = doubles(wide)](int64_t i, int64_t index) {
      if (!(std::abs(values[i]) < least_mask)) return;
      squares[index] += values[i] * values[i];
      peaks[index] = std::max(peaks[index], std::abs(values[i]));
      ++counts[index];
    });
  }
  const auto size = [&](size_t index) { return std::sqrt(squares[index] / std::max(counts[index], 1.0)); };
  std::vector<size_t> order(extent);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, size);
  Cut cut{.parts = std::vector<size_t>(extent)};
  double lower_peak = 0;
  for (size_t place = 1; place < order.size(); ++place) {
    const size_t lower = order[place - 1];
    const size_t upper = order[place];
    lower_peak = std::max(lower_peak, peaks[lower]);
    const bool is_notable = peaks[upper] > 1 || lower_peak >= kLeastNotableProbability;
    const double gap = size(lower) > 0 && is_notable ? size(upper) / size(lower) : 0;
    cut.parts[upper] = cut.parts[lower] + (gap >= kLeastRatioOfParts ? 1 : 0);
    cut.widest_gap = std::max(cut.widest_gap, gap);
  }
  return cut;
}

// The Kullback-Leibler divergence of one softmax from another.
double divergence(std::span<const float> got, std::span<const float> wanted) {
  using Logits = Eigen::Map<const Eigen::ArrayXf>;
  constexpr int64_t kPiece = 256;     // that is summed in float32
  constexpr float kNegligible = -80;  // a logit so far below the largest counts as masked
  const Logits all_got(got.data(), std::ssize(got));
  const Logits all_wanted(wanted.data(), std::ssize(wanted));
  const float got_most = all_got.maxCoeff();
  const float wanted_most = all_wanted.maxCoeff();
  double got_total = 0;
  double wanted_total = 0;
  double difference = 0;
  for (int64_t first = 0; first < all_wanted.size(); first += kPiece) {
    using Piece = Eigen::Array<float, Eigen::Dynamic, 1, 0, kPiece>;
    const int64_t count = std::min(kPiece, all_wanted.size() - first);
    const Piece own = all_got.segment(first, count) - got_most;
    const Piece exact = all_wanted.segment(first, count) - wanted_most;
    const Piece weights = exact.exp();
    got_total += own.exp().sum();
    wanted_total += weights.sum();
    difference += exact.minCoeff() > kNegligible
                      ? (weights * (exact - own)).sum()
                      : (exact > kNegligible).select(weights * (exact - own), 0).sum();
  }
  const double result = difference / wanted_total + std::log(got_total / wanted_total);
  return std::isnan(result) ? (std::isnan(wanted_total) ? 0 : INFINITY) : result;
}

int64_t rows_of(const Tensor& logits) {
  return logits.type().elements() / std::max<int64_t>(logits.shape().back(), 1);
}

// The sum over the rows of logits, and their count.
OutputParts::Squares divergences(const Tensor& output, const Tensor& expected) {
  if (output.shape() != expected.shape()) return {INFINITY, 1};
  const Tensor got = converted(output, DType::kFloat32);
  const Tensor wanted = converted(expected, DType::kFloat32);
  const auto width = static_cast<size_t>(wanted.shape().back());
  std::vector<double> rows(rows_of(wanted));
  parallel_for(rows.size(), usable_cores(), [&](size_t row) {
    rows[row] = divergence(got.values<float>().subspan(row * width, width),
                           wanted.values<float>().subspan(row * width, width));
  });
  return {std::reduce(rows.begin(), rows.end()), static_cast<double>(rows.size())};
}

// What to add to a part's sum of squares for requests that are harder than the runs. Standard errors cover
// the usual spread. But in outputs such as probabilities, most of the error lies in a few outliers, and a few
// dozen samples seldom show the worst. An OCR model's unseen inputs had differences up to 8 times as large,
// and one page in 60 gave a text detector up to 4 times the usual error.
double margin_of(std::span<const OutputParts::Differences> runs, size_t part,
                 const OutputParts::Squares& all) {
  constexpr double kStandardErrors = 2;
  constexpr double kLeastOutlier = 5 * 5;     // an outlier is 5 times the root mean square difference
  constexpr double kUnseenOutlier = 10 * 10;  // an unseen one may be 10 times the largest difference
  constexpr double kFarOutlier = 20 * 20;     // with one of these, a whole unseen request may be hard,
  constexpr double kHardRequest = 4 * 4;      // and have 4 times the usual error
  constexpr double kMostMargin = 3;           // times the sum
  const double mean = all.sum / all.count;
  double scatter = 0;
  for (const OutputParts::Differences& run : runs)
    scatter += std::pow(run[part].sum - mean * run[part].count, 2);
  const double outlier = std::max(all.largest - kLeastOutlier * mean, 0.0);
  const double usual_request = all.sum / static_cast<double>(runs.size());
  const double hard_request = all.largest > kFarOutlier * mean ? kHardRequest * usual_request : 0;
  const double unseen = std::max(kUnseenOutlier * outlier, hard_request);
  return std::min(kMostMargin * all.sum, kStandardErrors * std::sqrt(scatter) + unseen);
}

}  // namespace

OutputParts::Squares& OutputParts::Squares::operator+=(const Squares& other) {
  sum += other.sum;
  count += other.count;
  largest = std::max(largest, other.largest);
  return *this;
}

template <class Visit>
void OutputParts::for_each_element(size_t output, const Tensor& expected, const Visit& visit) const {
  const Output& own = outputs_[output];
  const std::span<const double> values = doubles(expected);
  along(own.axis < 0 ? Shape{1, std::ssize(values)} : expected.shape(), std::max(own.axis, 0),
        [&](int64_t i, int64_t index) {
          visit(i, std::abs(values[i]) < own.least_mask ? own.parts[index] : own.mask_part);
        });
}

OutputParts::OutputParts(const Graph& graph, std::span<const Tensors> expected,
                         std::span<const size_t> samples, bool of_logits) {
  if (of_logits) {
    logits_ = (std::ranges::find(graph.outputs, "logits", &Port::name) - graph.outputs.begin()) %
              graph.outputs.size();
    const auto& [name, id] = graph.outputs[*logits_];
    if (!is_real(graph[id].type.dtype) || graph[id].type.rank() == 0)
      throw InputError(fmt::format("--metric kl needs logits, but the output \"{}\" is {}", name,
                                   to_string(graph[id].type)));
    variances_ = {1};
    return;
  }
  size_t parts = 0;
  for (size_t port = 0; port < graph.outputs.size(); ++port) {
    Tensors own;
    for (const size_t sample : samples) own.push_back(expected[sample][port]);
    Output& output = outputs_.emplace_back(Output{.least_mask = least_mask_of(own), .parts = {0}});
    const Extents& shape = graph[graph.outputs[port].node].type.shape;
    double widest_gap = kLeastRatioOfParts;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (!shape[axis].is_fixed() || shape[axis].fixed() < 2) continue;
      Cut cut = cut_along(own, axis, output.least_mask);
      if (cut.widest_gap < widest_gap) continue;
      std::tie(widest_gap, output.axis, output.parts) =
          std::tuple(cut.widest_gap, axis, std::move(cut.parts));
    }
    for (size_t& part : output.parts) part += parts;
    output.mask_part = std::ranges::max(output.parts) + 1;
    parts = output.mask_part + 1;
  }

  std::vector<double> counts(parts);
  std::vector<double> means(parts);
  variances_.resize(parts);
  for (const size_t sample : samples) {
    for (size_t port = 0; port < outputs_.size(); ++port) {
      const Tensor wide = converted(expected[sample][port], DType::kFloat64);
      for_each_element(port, wide, [&, values = doubles(wide)](int64_t i, size_t part) {
        if (!std::isfinite(values[i])) return;
        const double step = values[i] - means[part];
        means[part] += step / ++counts[part];
        variances_[part] += step * (values[i] - means[part]);
      });
    }
  }
  for (size_t part = 0; part < parts; ++part)
    variances_[part] =
        std::max(variances_[part] / std::max(counts[part], 1.0), std::pow(kFloat32Noise * means[part], 2));
}

OutputParts::Differences OutputParts::differences(const Tensors& outputs, const Tensors& expected) const {
  if (logits_) return {divergences(outputs[*logits_], expected[*logits_])};
  Differences sums(variances_.size());
  for (size_t port = 0; port < outputs_.size(); ++port) {
    if (outputs[port].shape() != expected[port].shape()) {
      sums[outputs_[port].mask_part] = {INFINITY, 1};
      continue;
    }
    const Tensor got = converted(outputs[port], DType::kFloat64);
    const Tensor wanted = converted(expected[port], DType::kFloat64);
    for_each_element(port, wanted, [&, a = doubles(got), b = doubles(wanted)](int64_t i, size_t part) {
      const bool is_same = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
      const double difference = is_same ? 0 : a[i] - b[i];
      const double square = std::isnan(difference) ? INFINITY : difference * difference;
      sums[part] += {.sum = square, .count = 1, .largest = square};
    });
  }
  return sums;
}

double OutputParts::tokens(const Tensors& outputs) const {
  return logits_ ? static_cast<double>(rows_of(outputs[*logits_])) : 0;
}

OutputParts::SquaredError OutputParts::squared_error(std::span<const Differences> runs) const {
  SquaredError worst;
  for (size_t part = 0; part < variances_.size(); ++part) {
    Squares all;
    for (const Differences& run : runs) all += run[part];
    if (std::isinf(all.sum)) return {INFINITY, INFINITY};
    if (!(all.sum > 0)) continue;
    const double unit = all.count * variances_[part];
    worst.measured = std::max(worst.measured, all.sum / unit);
    worst.with_margin = std::max(worst.with_margin, (all.sum + margin_of(runs, part, all)) / unit);
  }
  return worst;
}

}  // namespace graph_tune
