#include "graph/precision/error_feedback.h"

#include <Eigen/Cholesky>

#include <algorithm>
#include <numeric>

#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using ConstMatrix = Eigen::Map<const Matrix>;

constexpr int64_t kMostChannels = 4096;
constexpr int64_t kPanel = 32;     // rows of weights that take the earlier errors in one product
constexpr int64_t kColumns = 256;  // that stay in the cache together

}  // namespace

void SecondMoments::add(const Tensor& data) {
  channels = data.shape().back();
  if (channels > kMostChannels) return;
  const ConstMatrix x(data.values<float>().data(), data.type().elements() / channels, channels);
  rows += x.rows();
  sums.resize(channels * channels);
  constexpr int64_t kBand = 96;
  parallel_for((channels + kBand - 1) / kBand, usable_cores(), [&](size_t band) {
    const int64_t first = static_cast<int64_t>(band) * kBand;
    const int64_t count = std::min(kBand, channels - first);
    Eigen::Map<Matrix>(sums.data(), channels, channels)
        .block(first, first, count, channels - first)
        .noalias() += x.middleCols(first, count).transpose() * x.rightCols(channels - first);
  });
}

// Let e be the rounding errors of one column of weights, and H the moments. The squared error of the layer's
// result is e' H e. With the Cholesky factor H = L L', that is the sum of the squares of L' e, whose element
// i depends on the errors from i on. So channels are rounded from the last to the first, each so as to cancel
// its own element.
ErrorFeedback::ErrorFeedback(const SecondMoments& moments) {
  if (moments.sums.empty() || moments.rows == 0) return;
  const int64_t depth = moments.channels;
  const ConstMatrix sums(moments.sums.data(), depth, depth);
  std::vector<int> order(depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int channel) { return sums(channel, channel); });
  // Few rows show correlations that are chance, so the diagonal is raised by more.
  const double damping = std::max(0.01, 0.3 * static_cast<double>(depth) / static_cast<double>(moments.rows));
  const double floor = 1e-3 * sums(order[depth / 2], order[depth / 2]) + 1e-30;
  Eigen::MatrixXd sorted(depth, depth);
  for (int64_t j = 0; j < depth; ++j) {
    for (int64_t i = j; i < depth; ++i)
      sorted(i, j) = sums(std::min(order[i], order[j]), std::max(order[i], order[j]));
    sorted(j, j) += damping * sorted(j, j) + floor;
  }
  if (Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>(sorted).info() != Eigen::Success) return;
  shares_.resize(depth * depth);
  for (int64_t i = 0; i < depth; ++i) {
    for (int64_t j = i + 1; j < depth; ++j)
      shares_[i * depth + j] = static_cast<float>(sorted(j, i) / sorted(i, i));
  }
  if (ConstMatrix(shares_.data(), depth, depth).allFinite()) order_ = std::move(order);
}

void ErrorFeedback::improve(const Tensor& weights, int bits, std::span<Block> blocks) const {
  const int64_t depth = std::ssize(order_);
  const int64_t channels = weights.shape().back();
  const auto middle = static_cast<float>(1 << (bits - 1));
  const ConstMatrix shares(shares_.data(), depth, depth);
  parallel_for((channels + kColumns - 1) / kColumns, usable_cores(), [&](size_t panel) {
    const int64_t first = static_cast<int64_t>(panel) * kColumns;
    const int64_t count = std::min(kColumns, channels - first);
    Matrix errors(depth, count);
    for (int64_t end = depth; end > 0; end -= kPanel) {
      const int64_t begin = end - kPanel;
      Matrix taken = shares.block(begin, end, kPanel, depth - end) * errors.bottomRows(depth - end);
      for (int64_t i = end - 1; i >= begin; --i) {
        taken.row(i - begin).noalias() +=
            shares.row(i).segment(i + 1, end - i - 1) * errors.middleRows(i + 1, end - i - 1);
        const float* const own = weights.values<float>().data() + order_[i] * channels + first;
        for (int64_t c = 0; c < count; ++c) {
          Block& block = blocks[((first + c) * depth + order_[i]) / kLargestBlock];
          const float wanted = (own[c] + taken(i - begin, c)) / block.scale;
          const float steps = std::isfinite(wanted) ? nearest_steps(wanted, middle) : 0;
          block.codes[order_[i] % kLargestBlock] = static_cast<uint8_t>(steps + middle);
          errors(i, c) = own[c] - steps * block.scale;
        }
      }
    }
  });
}

}  // namespace graph_tune
