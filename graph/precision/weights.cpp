#include "graph/precision/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/dtype.h"
#include "graph/reference/walk.h"
#include "graph/scaled_rows.h"

namespace graph_tune {
namespace {

// The end of a tensor's range over its root mean square, as it commonly is.
constexpr double kCrest = 80;
constexpr double kCrestOfARotatedRow = 4;

// Visits each weight's number, output channel and input channel.
template <class Visit>
void for_each_weight(const Node& layer, const Shape& shape, const Visit& visit) {
  const auto* conv = layer.as<op::Conv>();
  int64_t i = 0;
  if (conv == nullptr) {
    for (int64_t in = 0; in < shape[shape.size() - 2]; ++in) {
      for (int64_t out = 0, end = shape.back(); out < end; ++out) visit(i++, out, in);
    }
    return;
  }
  const int64_t taps = TensorType{.shape = shape}.elements() / shape[0] / shape[1];
  for (int64_t out = 0; out < shape[0]; ++out) {
    const int64_t first = out / (shape[0] / conv->groups) * shape[1];
    for (int64_t in = first; in < first + shape[1]; ++in) {
      for (int64_t tap = 0; tap < taps; ++tap) visit(i++, out, in);
    }
  }
}

int64_t outputs_of(const Node& layer) { return layer.type.shape[depth_axis(layer)].fixed(); }

// For each input channel, its largest weight as a share of the largest of the same output channel.
void raise_to_weights(const Node& layer, const Tensor& weights, std::vector<float>& shares) {
  const float* values = weights.values<float>().data();
  std::vector<float> largest(outputs_of(layer), 1e-30F);
  for_each_weight(layer, weights.shape(), [&](int64_t i, int64_t out, int64_t) {
    largest[out] = std::max(largest[out], std::abs(values[i]));
  });
  for (float& value : largest) value = 1 / value;
  for_each_weight(layer, weights.shape(), [&](int64_t i, int64_t out, int64_t in) {
    shares[in] = std::max(shares[in], std::abs(values[i]) * largest[out]);
  });
}

// A channel that was nearly silent on the samples may not stay so.
void raise_to_share_of_mean(std::vector<float>& values, double share) {
  const double mean = std::reduce(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  for (float& value : values) value = std::max(value, static_cast<float>(mean > 1e-20 ? share * mean : 1));
}

// To the 13 bits that four digits give, so that a config stays small.
float shortened(double value) {
  if (value == 0 || !std::isnormal(static_cast<float>(value))) return 0;
  const double unit = std::pow(10.0, std::floor(std::log10(std::abs(value))) - 3);
  return static_cast<float>(std::round(value / unit) * unit);
}

// Inputs will pass what calibration saw, the more so the further its largest value stands out from what any
// channel usually reaches. This is the factor that the range leaves for them. Bytes have few bits to spare.
double room_for(const ChannelRanges& ranges, float largest, DataForm form) {
  constexpr double kMost = 15;
  double usual = 0;
  for (std::vector<float> peaks : ranges.peaks) {
    std::ranges::sort(peaks);
    usual = std::max<double>(usual, peaks[peaks.size() / 2]);
  }
  const double spread = usual > 0 ? std::min(largest / usual, kMost) : kMost;
  return form == DataForm::kInt16 ? 1 + spread : std::sqrt(spread);
}

// A channel that few samples excite says little of its range, which is taken to be wider, up to the tensor's.
float widened(float span, const std::vector<float>& peaks, float widest) {
  const double mean = std::reduce(peaks.begin(), peaks.end(), 0.0) / static_cast<double>(peaks.size());
  return mean > 0
             ? std::min(static_cast<float>(span * std::max(1.0, std::ranges::max(peaks) / mean / 3)), widest)
             : widest;
}

// Data and weights share the 31 bits of a sum. This is the power of two at which both are about as rough.
int limit_of_words(int64_t terms, double crest) {
  const double best = std::sqrt(crest * INT32_MAX / static_cast<double>(terms));
  return std::min(1 << std::clamp(static_cast<int>(std::lround(std::log2(best))), 8, 15), int{INT16_MAX});
}

// Sets the type and the range of the integers. `terms` is the length of the longest sum.
void choose_integers(Scaling& scaling, int64_t terms, bool has_sign, bool pads) {
  const auto set = [&](DType dtype, int low, int high) {
    std::tie(scaling.dtype, scaling.low, scaling.high) = std::tuple(dtype, low, high);
  };
  if (scaling.form == DataForm::kInt8Rows) return set(DType::kInt8, -INT8_MAX, INT8_MAX);
  if (scaling.form == DataForm::kInt8)
    return has_sign && pads ? set(DType::kInt8, INT8_MIN, INT8_MAX) : set(DType::kUint8, 0, UINT8_MAX);
  const bool of_rows = has_row_scales(scaling.form);
  has_sign |= of_rows;
  const int limit =
      limit_of_words(has_sign ? terms : (terms + 1) / 2, of_rows ? kCrestOfARotatedRow : kCrest);
  set(DType::kInt16, has_sign ? -limit : 0, limit);
}

// The weights that give the same sums for data that is multiplied by the factors and rotated.
Tensor rotated_weights(const Node& layer, const Tensor& weights, std::span<const float> factors) {
  Tensor rotated(weights.type());
  const float* from = weights.values<float>().data();
  float* to = rotated.values<float>().data();
  const auto block = static_cast<float>(rotation_block(std::ssize(factors)));
  for_each_weight(layer, weights.shape(),
                  [&](int64_t i, int64_t, int64_t in) { to[i] = from[i] / (factors[in] * block); });
  rotate_columns(rotated.values<float>(), outputs_of(layer));
  return rotated;
}

}  // namespace

RoundedWeights round_weights(const Node& layer, const Tensor& weights, const Scaling* data, DType dtype,
                             int limit) {
  if (data != nullptr && has_row_scales(data->form)) {
    // Rotated data needs no further factors, and its mean is left alone, so rows of any size fare alike.
    const size_t depth = data->factors.size();
    const Scaling rotated{.low = data->low,
                          .high = data->high,
                          .factors = std::vector<float>(depth, 1),
                          .means = std::vector<float>(depth)};
    return round_weights(layer, rotated_weights(layer, weights, data->factors), &rotated, dtype, limit);
  }
  const float* values = weights.values<float>().data();
  const int64_t outputs = outputs_of(layer);
  const auto* conv = layer.as<op::Conv>();
  const int64_t inputs =
      conv != nullptr ? weights.shape()[1] * conv->groups : weights.type().elements() / outputs;
  std::vector<float> steps(inputs, 1);
  std::vector<float> means(inputs);
  std::vector<float> integer_means(inputs);
  // Only some of a transposed convolution's weights meet in one sum, so one shift cannot suit all.
  const bool corrects = data != nullptr && (conv == nullptr || !conv->transposed);
  for (int64_t in = 0; data != nullptr && in < inputs; ++in) {
    steps[in] = 1 / data->factors[in];
    means[in] = corrects ? data->means[in] : 0;
    integer_means[in] = means[in] * data->factors[in] + (data->offsets.empty() ? 0 : data->offsets[in]);
  }
  std::vector<float> largest(outputs);
  std::vector<double> positive(outputs);
  std::vector<double> negative(outputs);
  for_each_weight(layer, weights.shape(), [&](int64_t i, int64_t out, int64_t in) {
    const float weight = values[i] * steps[in];
    largest[out] = std::max(largest[out], std::abs(weight));
    positive[out] += std::max(weight, 0.0F);
    negative[out] -= std::min(weight, 0.0F);
  });

  RoundedWeights rounded{Tensor({dtype, weights.shape()}), std::vector<float>(outputs),
                         std::vector<float>(outputs)};
  std::vector<float> factors(outputs);
  const int64_t terms = weights.type().elements() / outputs;
  for (int64_t out = 0; out < outputs; ++out) {
    double factor = largest[out] > 1e-30F ? limit / double{largest[out]} : 0;
    if (data != nullptr && factor > 0) {
      const double most = std::max(positive[out] * data->high - negative[out] * data->low,
                                   negative[out] * data->high - positive[out] * data->low);
      // Rounding adds up to a half to each weight, and at most doubles it.
      const double slack = 0.5 * static_cast<double>(terms) * std::max(data->high, -data->low);
      factor = std::min(factor, 0.9999 * std::max(INT32_MAX - slack, INT32_MAX / 2.0) / most);
    }
    factors[out] = static_cast<float>(factor);
    rounded.scales[out] = factor > 0 ? 1 / factors[out] : 0;
  }
  std::vector<double> shifts(outputs);
  with_type(dtype, [&]<class T>(T) {
    T* to = rounded.values.values<T>().data();
    for_each_weight(layer, weights.shape(), [&](int64_t i, int64_t out, int64_t in) {
      constexpr float kRounder = 0x1.8p23F;  // leaves no bits for a fraction
      const float whole = (values[i] * steps[in] * factors[out] + kRounder) - kRounder;
      to[i] = static_cast<T>(whole);
      shifts[out] += values[i] * means[in] - whole * rounded.scales[out] * integer_means[in];
    });
  });
  std::ranges::copy(shifts, rounded.shifts.begin());
  return rounded;
}

bool leaves_taps_out(const Graph& graph, const Node& layer) {
  const auto* conv = layer.as<op::Conv>();
  return conv != nullptr &&
         (conv->transposed || reads_padding(*conv, graph[layer.inputs[0]].type.shape, layer.type.shape));
}

bool is_depthwise(const Graph& graph, const Node& layer) {
  const auto* conv = layer.as<op::Conv>();
  return conv != nullptr && !conv->transposed && conv->groups > 1 && layer.type.shape[1] == conv->groups &&
         graph[layer.inputs[0]].type.shape[1] == conv->groups;
}

void ChannelRanges::add(const Tensor& tensor, int axis) {
  const reference::AroundAxis around(tensor.shape(), axis);
  const int64_t channels = tensor.shape()[axis];
  low.resize(channels);
  high.resize(channels);
  sums.resize(channels);
  squares.resize(channels);
  count += around.outer * around.inner;
  peaks.resize(channels);
  std::vector<float> own(channels);
  const float* value = tensor.values<float>().data();
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (int64_t c = 0; c < channels; ++c) {
      float least = 0;
      float most = 0;
      float sum = 0;
      double square = 0;
      for (const float* end = value + around.inner; value != end; ++value) {
        least = std::min(least, *value);
        most = std::max(most, *value);
        sum += *value;
        square += double{*value} * *value;
      }
      std::tie(low[c], high[c]) = std::pair(std::min(low[c], least), std::max(high[c], most));
      own[c] = std::max({own[c], most, -least});
      sums[c] += sum;
      squares[c] += square;
    }
  }
  for (int64_t c = 0; c < channels; ++c) peaks[c].push_back(own[c]);
}

// Each channel's range is shared evenly with the weights that meet it, so that neither has a few large
// channels that leave the rest with few steps.
Scaling choose_scaling(const Graph& graph, std::span<const NodeId> readers, const ChannelRanges& ranges,
                       DataForm form) {
  const size_t channels = ranges.low.size();
  const Node& tensor = graph[graph[readers[0]].inputs[0]];
  if (form == DataForm::kInt8Blocks) {
    constexpr double kLeastShare = 1e-3;
    Scaling scaling{tensor.name, depth_axis(graph[readers[0]]), form, DType::kInt8, -INT8_MAX, INT8_MAX};
    const double largest = std::max(std::ranges::max(ranges.squares), 1e-300);
    for (const double square : ranges.squares)
      scaling.factors.push_back(shortened(std::max(std::sqrt(square / largest), kLeastShare)));
    return scaling;
  }
  std::vector<float> weights(channels);
  int64_t terms = 1;
  bool pads = false;
  for (const NodeId id : readers) {
    const Node& layer = graph[id];
    const Tensor values = converted(graph[layer.inputs[1]].as<op::Constant>()->value, DType::kFloat32);
    raise_to_weights(layer, values, weights);
    terms = std::max(terms, values.type().elements() / outputs_of(layer));
    pads |= leaves_taps_out(graph, layer);
  }
  const bool has_sign = std::ranges::min(ranges.low) < 0;
  // Padding is left out of a sum, which is right only where 0 stays 0.
  const bool shifts = form == DataForm::kInt8 && has_sign && !pads;
  Scaling scaling{tensor.name, depth_axis(graph[readers[0]]), form};
  choose_integers(scaling, terms, has_sign, pads);

  std::vector<float> spans(channels);
  for (size_t c = 0; c < channels; ++c)
    spans[c] = shifts ? ranges.high[c] - ranges.low[c] : std::max(ranges.high[c], -ranges.low[c]);
  const float whole = std::ranges::max(spans);
  for (size_t c = 0; c < channels; ++c) spans[c] = widened(spans[c], ranges.peaks[c], whole);
  raise_to_share_of_mean(spans, 0.5);
  raise_to_share_of_mean(weights, 0.0625);
  // A depthwise layer's weights have a scale for each channel, so the data can have all steps in each.
  if (std::ranges::all_of(readers, [&](NodeId id) { return is_depthwise(graph, graph[id]); }))
    std::ranges::transform(spans, weights.begin(), [](float span) { return 1 / span; });
  if (has_row_scales(form)) {
    // Only their ratios matter. They are so small that no rotation of finite values overflows.
    for (size_t c = 0; c < channels; ++c) scaling.factors.push_back(std::sqrt(weights[c] / spans[c]));
    const double largest = std::ranges::max(scaling.factors);
    for (float& factor : scaling.factors) factor = shortened(factor / largest / (2 * kLargestRotation));
    return scaling;
  }
  double widest = 0;
  for (size_t c = 0; c < channels; ++c) widest = std::max(widest, std::sqrt(double{spans[c]} * weights[c]));
  const double steps =
      scaling.high /
      room_for(ranges, std::max(std::ranges::max(ranges.high), -std::ranges::min(ranges.low)), form);
  for (size_t c = 0; c < channels; ++c) {
    scaling.factors.push_back(shortened(steps / widest * std::sqrt(double{weights[c]} / spans[c])));
    scaling.means.push_back(shortened(ranges.sums[c] / static_cast<double>(ranges.count)));
    const float span = ranges.high[c] - ranges.low[c];
    if (shifts)
      scaling.offsets.push_back(std::round(UINT8_MAX * (span > 0 ? std::abs(ranges.low[c]) / span : 0.5F)));
  }
  return scaling;
}

}  // namespace graph_tune
