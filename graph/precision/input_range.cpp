#include "graph/precision/input_range.h"

#include <algorithm>
#include <cmath>

#include "graph/dtype.h"
#include "graph/precision/precision.h"
#include "runtime/input_bounds.h"

namespace graph_tune {
namespace {

// Beyond the samples' extremes: a share of that extreme, and at least a share of the distance between the
// two.
constexpr double kRoomOfExtreme = 0.5;
constexpr double kRoomOfSpan = 0.1;
constexpr double kRoomForLessVariation = 3;
constexpr double kRoomForMoreVariation = 2;

runtime::InputValues<float> values_of(const Tensor& floats) {
  return {floats.values<float>().data(), floats.shape()};
}

float finite(double value) { return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX)); }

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
    values_of(floats).for_each_run(range.axis, [&](std::span<const float> values, int64_t index) {
      range.least[index] = std::min(range.least[index], std::ranges::min(values));
      range.most[index] = std::max(range.most[index], std::ranges::max(values));
    });
    values_of(floats).for_each_variation([&](double own) { variations.push_back(own); });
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
    return input == inputs.end() ||
           values_of(converted(input->second, DType::kFloat32))
               .is_within({range.axis, range.least, range.most, range.least_variation, range.most_variation});
  });
}

}  // namespace graph_tune
