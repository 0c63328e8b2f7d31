#include "algorithms/contraction/pairs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <ranges>
#include <vector>

namespace graph_tune {

namespace {

// The nearest power of two, or 0 for a magnitude too small to be divided by.
float scale_for(double magnitude) {
  constexpr double kLargest = 0x1p126;
  if (magnitude < std::numeric_limits<float>::min()) return 0;
  return std::ldexp(1.0F, std::ilogb(std::min(magnitude * std::numbers::sqrt2, kLargest)));
}

float inverse_of(float scale) { return scale == 0 ? 0 : 1 / scale; }

float* row_of(const PairedPanel& panel, int64_t channel) {
  return panel.rows + (kLeadingRows + channel) * panel.width;
}

// Divides each output channel's weights by their mean magnitude, and its scale takes that up.
void balance_outputs(const PairedPanel& panel, int64_t depth) {
  std::vector<float> factors(panel.width);
  const float share = 1 / static_cast<float>(depth);
  for (int64_t k = 0; k < depth; ++k) {
    const float* row = row_of(panel, k);
    for (int64_t c = 0; c < panel.width; ++c) factors[c] += share * std::abs(row[c]);
  }
  float* scales = panel.rows + kScalesRow * panel.width;
  for (int64_t c = 0; c < panel.width; ++c) {
    const bool is_finite = std::isfinite(factors[c]);
    for (int64_t k = 0; !is_finite && k < depth; ++k) row_of(panel, k)[c] = 0;
    const float scale = is_finite ? scale_for(factors[c]) : 0;
    scales[c] *= is_finite ? scale : NAN;
    factors[c] = inverse_of(scale);
  }
  for (int64_t k = 0; k < depth; ++k) {
    float* row = row_of(panel, k);
    for (int64_t c = 0; c < panel.width; ++c) row[c] *= factors[c];
  }
}

// Every other pair changes its sign. Otherwise the products of data that is never negative would pile up, and
// take the digits of the sum.
void balance_inputs(std::span<const PairedPanel> panels, int64_t depth, int lanes, float* factors) {
  std::vector<float> sums(depth * lanes);
  int64_t channels = 0;
  for (const PairedPanel& panel : panels) {
    channels += panel.width;
    for (int64_t k = 0; k < depth; ++k) {
      for (const float* vector = row_of(panel, k); vector < row_of(panel, k + 1); vector += lanes) {
        for (int lane = 0; lane < lanes; ++lane) sums[k * lanes + lane] += std::abs(vector[lane]);
      }
    }
  }
  for (int64_t k = 0; k < depth; ++k) {
    const double sum = std::reduce(&sums[k * lanes], &sums[k * lanes] + lanes, 0.0);
    factors[k] = scale_for(sum / static_cast<double>(channels));
    if (k % (int64_t{2} * kPairedStep) == 0) factors[k] = -factors[k];
  }
  for (const PairedPanel& panel : panels) {
    for (int64_t k = 0; k < depth; ++k) {
      const float factor = inverse_of(factors[k]);
      for (float& weight : std::span(row_of(panel, k), panel.width)) weight *= factor;
    }
  }
}

void write_corrections(const PairedPanel& panel, int64_t depth) {
  std::vector<double> products(panel.width);
  for (int64_t k = 0; k < depth; k += kPairedStep) {
    const float* first = row_of(panel, k);
    const float* second = row_of(panel, k + 1);
    for (int64_t c = 0; c < panel.width; ++c) products[c] += static_cast<double>(first[c]) * second[c];
  }
  for (int64_t c = 0; c < panel.width; ++c)
    panel.rows[kCorrectionsRow * panel.width + c] = static_cast<float>(-products[c]);
}

// Of one input channel's weights, in the panels of one register tile.
void take_differences(std::span<const PairedPanel> tile, int64_t channel, int lanes) {
  float* later = nullptr;
  for (const PairedPanel& panel : tile | std::views::reverse) {
    for (int64_t c = panel.width - lanes; c >= 0; c -= lanes) {
      float* own = row_of(panel, channel) + c;
      if (later != nullptr) std::transform(later, later + lanes, own, later, std::minus());
      later = own;
    }
  }
}

}  // namespace

void pair_weights(std::span<const PairedPanel> panels, int64_t depth, int lanes, float* factors,
                  size_t panels_of_a_tile) {
  // Output channels come first, so that a few large ones do not set the factors for all.
  for (const PairedPanel& panel : panels) {
    std::fill_n(panel.rows + kScalesRow * panel.width, panel.width, 1.0F);
    balance_outputs(panel, depth);
  }
  balance_inputs(panels, depth, lanes, factors);
  for (const PairedPanel& panel : panels) {
    balance_outputs(panel, depth);
    write_corrections(panel, depth);
  }
  for (size_t first = 0; first < panels.size(); first += panels_of_a_tile) {
    const auto tile = panels.subspan(first, std::min(panels_of_a_tile, panels.size() - first));
    for (int64_t k = 0; k < depth; k += kPairedStep) {
      for (const int64_t channel : {k, k + 1}) take_differences(tile, channel, lanes);
    }
  }
}

}  // namespace graph_tune
