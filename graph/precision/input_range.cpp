#include "graph/precision/input_range.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/dtype.h"
#include "graph/precision/precision.h"
#include "graph/reference/walk.h"

namespace graph_tune {
namespace {

// Beyond the samples' extremes: a share of that extreme, and at least a share of the distance between the
// two.
constexpr double kRoomOfExtreme = 0.5;
constexpr double kRoomOfSpan = 0.1;
// Of a request's root mean square, that may lie outside the bounds. Any large request has a few such values.
constexpr double kMostExcess = 0.01;
constexpr double kRoomForLessVariation = 3;
constexpr double kRoomForMoreVariation = 2;
constexpr int64_t kLeastLength = 16;  // of an axis along which elements are neighbours, and not channels
constexpr int64_t kMostPairs = 2048;

// Sums of squares: of how far values lie outside their bounds, and from the middle of those.
class Excess {
 public:
  // The loop over the lanes is vectorised.
  void add(std::span<const float> values, float least, float most) {
    const float middle = least / 2 + most / 2;
    const auto add_one = [&](size_t lane, float value) {
      const float outside = value - std::min(std::max(value, least), most);
      outside_[lane] += outside * outside;
      all_[lane] += (value - middle) * (value - middle);
    };
    for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
      for (size_t lane = 0; lane < kLanes; ++lane) add_one(lane, values[lane]);
    }
    for (const float value : values) add_one(0, value);
  }

  bool is_small() const {
    const float outside = std::reduce(outside_.begin(), outside_.end());
    return std::isfinite(outside) &&
           outside <= kMostExcess * kMostExcess * std::reduce(all_.begin(), all_.end());
  }

 private:
  static constexpr size_t kLanes = 16;
  std::array<float, kLanes> outside_{};
  std::array<float, kLanes> all_{};
};

// Visits each run of values that have one index along the axis, with that index. Without an axis, all are one
// run.
template <class Visit>
void for_each_run(const Tensor& floats, int axis, const Visit& visit) {
  const std::span<const float> values = floats.values<float>();
  const size_t run = axis < 0 ? values.size() : reference::AroundAxis(floats.shape(), axis).inner;
  for (size_t first = 0, index = 0; first < values.size(); first += run) {
    visit(values.subspan(first, run), index);
    if (axis >= 0 && std::cmp_equal(++index, floats.shape()[axis])) index = 0;
  }
}

float finite(double value) { return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX)); }

// From pairs of values that are `step` apart, and spread over all.
double variation_of(std::span<const float> values, int64_t step) {
  const int64_t all = std::ssize(values) - step;
  const int64_t pairs = std::min(all, kMostPairs);
  double sum = 0;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    // An even spacing could meet the same column in every row.
    const int64_t i = pair * all / pairs + pair * 40503 % 65536 * (all / pairs) / 65536;
    sum += std::abs(double{values[i + step]} - values[i]);
  }
  return sum / static_cast<double>(pairs);
}

// Along the last long axis, for each item of a batch of large ones, or else for the whole. None if there is
// no such axis.
std::vector<double> variations_of(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  int axis = static_cast<int>(shape.size()) - 1;
  while (axis >= 0 && shape[axis] < kLeastLength) --axis;
  const std::span<const float> values = tensor.values<float>();
  if (axis < 0 || values.empty()) return {};
  const size_t size =
      axis > 0 && std::ssize(values) / shape[0] >= kMostPairs ? values.size() / shape[0] : values.size();
  std::vector<double> variations;
  for (size_t first = 0; first < values.size(); first += size)
    variations.push_back(variation_of(values.subspan(first, size), reference::AroundAxis(shape, axis).inner));
  return variations;
}

}  // namespace

bool has_range(DType dtype) { return is_real(dtype) || (size_of(dtype) <= 2 && dtype != DType::kBool); }

InputRange range_of_samples(const std::string& name, std::span<const Tensor> samples,
                            std::span<const Scaling> own) {
  const size_t count = own.empty() ? 1 : own[0].factors.size();
  InputRange range{name, own.empty() ? -1 : own[0].axis, std::vector(count, FLT_MAX),
                   std::vector(count, -FLT_MAX)};
  std::vector<double> variations;
  for (const Tensor& sample : samples) {
    const Tensor floats = converted(sample, DType::kFloat32);
    for_each_run(floats, range.axis, [&](std::span<const float> values, size_t index) {
      range.least[index] = std::min(range.least[index], std::ranges::min(values));
      range.most[index] = std::max(range.most[index], std::ranges::max(values));
    });
    std::ranges::copy(variations_of(floats), std::back_inserter(variations));
  }
  const double least = std::ranges::min(range.least);
  const double most = std::ranges::max(range.most);
  const auto room = [&](double extreme) {
    return std::max(kRoomOfExtreme * std::abs(extreme), kRoomOfSpan * (most - least));
  };
  for (size_t i = 0; i < count; ++i) {
    double low = least - room(least);
    double high = most + room(most);
    for (const Scaling& scaling : own) {
      if (scaling.axis != range.axis) continue;
      const double offset = scaling.offsets.empty() ? 0 : scaling.offsets[i];
      low = std::max(low, (scaling.low - offset) / scaling.factors[i]);
      high = std::min(high, (scaling.high - offset) / scaling.factors[i]);
    }
    range.least[i] = std::min(range.least[i], finite(low));
    range.most[i] = std::max(range.most[i], finite(high));
  }
  if (variations.empty()) return range;
  range.least_variation = std::ranges::min(variations) / kRoomForLessVariation;
  range.most_variation = std::min<double>(std::ranges::max(variations) * kRoomForMoreVariation, FLT_MAX);
  return range;
}

bool is_within(std::span<const InputRange> ranges, const std::map<std::string, Tensor>& inputs) {
  return std::ranges::all_of(ranges, [&](const InputRange& range) {
    const auto input = inputs.find(range.name);
    if (input == inputs.end()) return true;
    const Tensor floats = converted(input->second, DType::kFloat32);
    const auto is_usual = [&](double own) {
      return own >= range.least_variation && own <= range.most_variation;
    };
    if (range.axis >= 0 &&
        (range.axis >= floats.type().rank() || floats.shape()[range.axis] != std::ssize(range.least)))
      return false;
    Excess excess;
    for_each_run(floats, range.axis, [&](std::span<const float> values, size_t index) {
      excess.add(values, range.least[index], range.most[index]);
    });
    return excess.is_small() && std::ranges::all_of(variations_of(floats), is_usual);
  });
}

}  // namespace graph_tune
