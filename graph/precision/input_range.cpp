#include "graph/precision/input_range.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/dtype.h"
#include "graph/reference/walk.h"

namespace graph_tune {
namespace {

constexpr double kRoomForMagnitude = 1.5;
constexpr double kRoomForLessVariation = 3;
constexpr double kRoomForMoreVariation = 2;
constexpr int64_t kLeastLength = 16;  // of an axis along which elements are neighbours, and not channels
constexpr int64_t kMostPairs = 2048;

// NaN if any is. Magnitudes are ordered as their bits are, and that loop is vectorised.
float largest_of(std::span<const float> values) {
  constexpr size_t kLanes = 16;
  std::array<int32_t, kLanes> bits{};
  const auto add = [&](size_t lane, float value) {
    bits[lane] = std::max(bits[lane], std::bit_cast<int32_t>(value) & INT32_MAX);
  };
  for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
    for (size_t lane = 0; lane < kLanes; ++lane) add(lane, values[lane]);
  }
  for (const float value : values) add(0, value);
  return std::bit_cast<float>(std::ranges::max(bits));
}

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

InputRange range_of_samples(const std::string& name, std::span<const Tensor> samples) {
  InputRange range{name, 0};
  std::vector<double> variations;
  for (const Tensor& sample : samples) {
    const Tensor floats = converted(sample, DType::kFloat32);
    range.largest =
        std::clamp<double>(kRoomForMagnitude * largest_of(floats.values<float>()), range.largest, FLT_MAX);
    std::ranges::copy(variations_of(floats), std::back_inserter(variations));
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
    return largest_of(floats.values<float>()) <= range.largest &&
           std::ranges::all_of(variations_of(floats), is_usual);
  });
}

}  // namespace graph_tune
