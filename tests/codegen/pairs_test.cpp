// The rounding of paired products, on the data that would defeat them without their scales.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "algorithms/algorithms.h"
#include "codegen/targets.h"
#include "graph/reference.h"
#include "kernel_tuner/space.h"
#include "tests/codegen/kernel_check.h"

namespace graph_tune::testing {
namespace {

constexpr int64_t kRows = 11;
constexpr int64_t kDepth = 514;
constexpr int64_t kColumns = 40;

class PairedSums : public ::testing::Test {
 protected:
  static void change(Tensor& matrix, const std::function<float(int64_t, int64_t, float)>& value_at) {
    int64_t at = 0;
    for (float& value : matrix.values<float>()) {
      value = value_at(at / matrix.shape()[1], at % matrix.shape()[1], value);
      ++at;
    }
  }

  Tensor run() const {
    return run_step(workload_, parse_schedule("direct pixels=5 vectors=2 unroll=4 paired=1"), host_target(),
                    std::array{data_, weights_});
  }

  // Each error counts against the sum of its own products' magnitudes, as that of a plain sum is bounded.
  void expect_plain_rounding(int64_t spoilt_row = -1, int64_t spoilt_column = -1) const {
    const Tensor result = run();
    for (int64_t at = 0; at < kRows * kColumns; ++at) {
      const auto [row, column] = std::div(at, kColumns);
      double sum = 0;
      double magnitudes = 0;
      for (int64_t k = 0; k < kDepth; ++k) {
        const double product =
            double{data_.values<float>()[row * kDepth + k]} * weights_.values<float>()[k * kColumns + column];
        sum += product;
        magnitudes += std::abs(product);
      }
      if (row == spoilt_row || column == spoilt_column) {
        ASSERT_FALSE(std::isfinite(result.values<float>()[at])) << row << " " << column;
      } else {
        ASSERT_NEAR(result.values<float>()[at], sum, 2e-6 * magnitudes) << row << " " << column;
      }
    }
  }

  Workload workload_{{floats({kRows, kDepth}, plain_layout(2)), constant({kDepth, kColumns})},
                     {{op::MatMul{}, {0, 1}, {DType::kFloat32, {kRows, kColumns}}}},
                     plain_layout(2)};
  Tensor data_ = random_tensor(workload_.operands[0].type, 1);
  Tensor weights_ = random_tensor(workload_.operands[1].type, 2);
};

float power_of_ten(int64_t exponent) { return std::pow(10.0F, static_cast<float>(exponent)); }

TEST_F(PairedSums, KeepTheDigitsOfPixelsOfAnySize) {
  change(data_, [](int64_t row, int64_t, float x) { return x * power_of_ten(6 * row - 30); });
  expect_plain_rounding();
}

TEST_F(PairedSums, KeepTheDigitsOfOutputChannelsOfAnySize) {
  change(weights_, [](int64_t, int64_t column, float w) { return w * power_of_ten(column % 7 * 8 - 24); });
  expect_plain_rounding();
}

TEST_F(PairedSums, KeepTheDigitsOfInputChannelsWhoseWeightsMakeUpForTheirSize) {
  change(data_, [](int64_t, int64_t k, float x) { return x * power_of_ten(k % 7 * 2); });
  change(weights_, [](int64_t k, int64_t, float w) { return w / power_of_ten(k % 7 * 2); });
  expect_plain_rounding();
}

TEST_F(PairedSums, IgnoreAHugeChannelThatHasNoWeights) {
  change(data_, [](int64_t, int64_t k, float x) { return k == 4 ? 1e30F : x; });
  change(weights_, [](int64_t k, int64_t, float w) { return k == 4 ? 0 : w; });
  expect_plain_rounding();
}

TEST_F(PairedSums, KeepTheDigitsOfFlatData) {
  change(data_, [](int64_t row, int64_t, float) { return 255.0F / static_cast<float>(row + 1); });
  expect_plain_rounding();
}

TEST_F(PairedSums, GiveExactZerosForAPixelOrAChannelOfZeros) {
  change(data_, [](int64_t row, int64_t, float x) { return row == 3 ? 0 : x; });
  change(weights_, [](int64_t, int64_t column, float w) { return column == 9 ? 0 : w; });
  expect_plain_rounding();
}

TEST_F(PairedSums, KeepANanToItsPixelAndAnInfiniteWeightToItsChannel) {
  data_.values<float>()[2 * kDepth + 8] = NAN;
  weights_.values<float>()[4 * kColumns + 1] = INFINITY;
  expect_plain_rounding(2, 1);
}

TEST_F(PairedSums, AreInexactAndNeverChosenByEstimateAlone) {
  const Target target = named_target("znver3", "x86_64-linux-gnu");
  const auto offers_pairs = [&](int limit) {
    return std::ranges::any_of(schedule_space(workload_, {target, 1, limit}), needs_timing);
  };
  EXPECT_TRUE(offers_pairs(kAnyInexactness));
  EXPECT_FALSE(offers_pairs(0));
  EXPECT_TRUE(is_exact(default_schedule(workload_, {target}).value()));
  std::get<op::MatMul>(workload_.stages[0].op).limits.exact = true;
  EXPECT_FALSE(offers_pairs(kAnyInexactness));
}

}  // namespace
}  // namespace graph_tune::testing
