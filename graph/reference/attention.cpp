// Attention, some queries of one matrix at a time, and the cache that it reads.
#include <cmath>
#include <cstring>
#include <numeric>

#include "graph/reference.h"
#include "graph/reference/primitives.h"
#include "graph/reference/walk.h"

namespace graph_tune::reference {
namespace {

using Rows = std::vector<int64_t>;
using Packing = op::Attention::Packing;

constexpr int64_t kQueriesAtOnce = 32;

Rows rows_between(int64_t first, int64_t end) {
  Rows rows(end - first);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

// Of the matrix at `place`. An axis of extent 1 broadcasts.
Tensor pick(const Tensor& tensor, const Shape& place, const Rows& rows, const Rows& columns) {
  const std::vector<int64_t> strides = broadcast_strides(tensor.shape());
  const int64_t start = std::inner_product(place.begin(), place.end(), strides.begin(), int64_t{0});
  const size_t bytes = size_of(tensor.dtype());
  Tensor picked({tensor.dtype(), {std::ssize(rows), std::ssize(columns)}});
  std::byte* to = picked.data();
  for (const int64_t row : rows) {
    for (const int64_t column : columns) {
      std::memcpy(to, tensor.data() + (start + row * strides.end()[-2] + column * strides.back()) * bytes,
                  bytes);
      to += bytes;
    }
  }
  return picked;
}

void softmax(std::span<float> row, op::Attention::Empty empty) {
  const float largest = std::ranges::max(row);
  const bool is_hidden = std::ranges::all_of(row, [](float score) { return score == -INFINITY; });
  double total = 0;
  for (float& score : row) total += score = std::exp(score - largest);
  const bool gives_zeros = empty == op::Attention::Empty::kZeros
                               ? is_hidden
                               : empty == op::Attention::Empty::kZerosForNan && std::isnan(total);
  for (float& score : row) score = gives_zeros ? 0 : static_cast<float>(score / total);
}

Tensor attend(const op::Attention& attention, Inputs inputs, const Shape& place, const Rows& queries,
              const Rows& keys) {
  const auto positions_of = [&](Rows rows, bool are_packed) {
    for (int64_t& row : rows) row = are_packed ? inputs.back().values<int64_t>()[row] : row;
    return rows;
  };
  const Rows depth = rows_between(0, inputs[0].shape().back());
  const Tensor transposed = evaluate(op::Transpose{{1, 0}}, std::array{pick(inputs[1], place, keys, depth)},
                                     {DType::kFloat32, {std::ssize(depth), std::ssize(keys)}}, in_order);
  Tensor scores({DType::kFloat32, {std::ssize(queries), std::ssize(keys)}});
  multiply(pick(inputs[0], place, queries, depth), transposed, scores, in_order);
  std::vector<Tensor> operands = {scores};
  const bool packs_keys = attention.packing != Packing::kNone;
  for (const Tensor& operand :
       inputs.subspan(3, inputs.size() - (packs_keys || attention.has_past ? 5 : 3))) {
    operands.push_back(pick(operand, place,
                            positions_of(queries, attention.packing == Packing::kQueriesAndKeys),
                            positions_of(keys, packs_keys)));
  }
  map({attention.scores}, operands, scores, in_order);
  for (size_t row = 0; row < queries.size(); ++row)
    softmax(scores.values<float>().subspan(row * keys.size(), keys.size()), attention.empty);
  const Rows width = rows_between(0, inputs[2].shape().back());
  Tensor means({DType::kFloat32, {std::ssize(queries), std::ssize(width)}});
  multiply(scores, pick(inputs[2], place, keys, width), means, in_order);
  return means;
}

}  // namespace

void attention(const op::Attention& attention, Inputs inputs, Tensor& result, const Loop& loop) {
  const Shape& shape = result.shape();
  Shape batch(shape.begin(), shape.end() - 2);
  std::span<const int64_t> ends;
  if (attention.packing != Packing::kNone) {
    ends = inputs.end()[-2].values<int64_t>();
    batch[0] = std::ssize(ends);
  }
  const std::vector<int64_t> strides = broadcast_strides(shape);
  loop(std::reduce(batch.begin(), batch.end(), int64_t{1}, std::multiplies()), [&](int64_t matrix) {
    Shape place(batch.size());
    for (size_t axis = batch.size(); axis-- > 0; matrix /= batch[axis]) place[axis] = matrix % batch[axis];
    const Rows keys = ends.empty() ? rows_between(0, inputs[1].shape().end()[-2])
                                   : rows_between(place[0] > 0 ? ends[place[0] - 1] : 0, ends[place[0]]);
    const Rows queries =
        attention.packing == Packing::kQueriesAndKeys ? keys : rows_between(0, shape.end()[-2]);
    float* const rows = result.values<float>().data() +
                        std::inner_product(place.begin(), place.end(), strides.begin(), int64_t{0});
    for (int64_t done = 0; done < std::ssize(queries) && !keys.empty(); done += kQueriesAtOnce) {
      const int64_t first = queries[done];
      const Rows some = rows_between(first, std::min(first + kQueriesAtOnce, queries.back() + 1));
      std::ranges::copy(attend(attention, inputs, place, some, keys).values<float>(),
                        rows + first * shape.back());
    }
  });
}

void append(Inputs inputs, Tensor& result) {
  const auto [items, heads, room, width] =
      std::tuple(result.shape()[0], result.shape()[1], result.shape()[2], result.shape()[3]);
  const int64_t past = inputs[0].shape()[2];
  const int64_t fresh = inputs[1].shape()[2];
  for (int64_t matrix = 0; matrix < items * heads; ++matrix) {
    const int64_t start = inputs[2].values<int64_t>()[matrix / heads];
    if (start < 0 || start > past || start + fresh > room)
      throw InputError(fmt::format("index {} is out of range for a cache of {} rows", start, past));
    float* const rows = result.values<float>().data() + matrix * room * width;
    std::copy_n(inputs[0].values<float>().data() + matrix * past * width, start * width, rows);
    std::copy_n(inputs[1].values<float>().data() + matrix * fresh * width, fresh * width,
                rows + start * width);
  }
}

}  // namespace graph_tune::reference
