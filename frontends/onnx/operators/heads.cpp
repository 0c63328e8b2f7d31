#include "frontends/onnx/operators/heads.h"

#include <cmath>

namespace graph_tune::onnx_import {
namespace {

NodeId for_each_query_head(Builder& b, NodeId x, int64_t heads) {
  const Extents& s = b.shape(x);
  if (s[1] == heads) return x;
  if (s[1] == 0 || heads % s[1].fixed() != 0)
    reject("{} query heads cannot share {} heads of keys", heads, s[1]);
  const NodeId repeated = b.expand(b.reshape(x, {s[0], s[1], 1, s[2], s[3]}), {heads / s[1], 1, 1});
  return b.reshape(repeated, {s[0], heads, s[2], s[3]});
}

}  // namespace

NodeId split_heads(Builder& b, NodeId x, int64_t heads) {
  const Extents& shape = b.shape(x);
  if (shape.size() != 3 || heads < 1 || shape[2].fixed() % heads != 0)
    reject("{} cannot be split into {} heads", to_string(b.type(x)), heads);
  return b.transpose(b.reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

NodeId join_heads(Builder& b, NodeId x) {
  const Extents& shape = b.shape(x);
  return b.reshape(b.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

float usual_scale(const Builder& b, NodeId queries) {
  return 1 / std::sqrt(static_cast<float>(b.shape(queries)[3].fixed()));
}

NodeId scores_of(Builder& b, NodeId queries, NodeId keys, float factor) {
  const Extents& shape = b.shape(queries);
  const NodeId products =
      b.matmul(queries, b.transpose(for_each_query_head(b, keys, shape[1].fixed()), {0, 1, 3, 2}));
  return scale(b, products, factor);
}

NodeId mix_values(Builder& b, NodeId weights, NodeId values) {
  return b.matmul(weights, for_each_query_head(b, values, b.shape(weights)[1].fixed()));
}

NodeId capped(const OperatorUse& use, NodeId scores) {
  const float cap = use.real("softcap", 0);
  if (cap <= 0) return scores;
  Formula f(use.builder);
  return f.map(tanh(f.input(scores) / cap) * cap);
}

NodeId with_bias(Builder& b, NodeId scores, NodeId bias) {
  return b.conform(combine(b, Fn::kAdd, scores, bias), b.shape(scores), [&] {
    return fmt::format("a mask of shape {} does not fit scores of shape {}", shape_text(b.shape(bias)),
                       shape_text(b.shape(scores)));
  });
}

NodeId bias_from(Builder& b, NodeId ends, const Extent& keys, double before, double after) {
  Formula f(b);
  const Scalar key = f.input(positions(b, keys));
  return f.map(select(key < f.input(ends), before, after));
}

NodeId masked_softmax(Builder& b, NodeId scores) {
  Formula f(b, {3});
  const Scalar score = f.input(scores);
  const Scalar e = exp(score - max(std::numeric_limits<float>::lowest(), f.largest(score)));
  return f.map(e / max(1, f.sum(e)));
}

// The two features of a pair lie along a new axis, which is the last if they interleave. Each then meets its
// partner through a view that reverses that axis, so the whole rotation is one Map.
NodeId rotated(Builder& b, NodeId x, NodeId cosines, NodeId sines, bool interleaved) {
  const Extents& shape = b.shape(x);
  const int64_t pairs = b.shape(cosines).back().fixed();
  if (b.rank(cosines) != 3 || b.rank(sines) != 3 || b.shape(sines).back().fixed() != pairs || pairs < 1 ||
      2 * pairs > shape[3].fixed())
    reject("cosines of {} and sines of {} cannot rotate {}", to_string(b.type(cosines)),
           to_string(b.type(sines)), to_string(b.type(x)));
  const int axis = interleaved ? 4 : 3;
  const auto with_axis = [&](Extents extents, int64_t extent) {
    extents.insert(extents.begin() + axis, extent);
    return extents;
  };
  const auto table = [&](NodeId rows) {
    return b.reshape(rows, with_axis({b.shape(rows)[0], 1, b.shape(rows)[1], pairs}, 1));
  };
  const Extents whole = with_axis({shape[0], shape[1], shape[2], pairs}, 2);
  const NodeId both = b.reshape(b.slice_axis(x, 3, 0, 2 * pairs), whole);
  const NodeId signs = convert(b, b.integers({-1, 1}, with_axis({1, 1, 1, 1}, 2)), DType::kFloat32);
  Formula f(b);
  const Scalar partner = f.input(b.slice_axis(both, axis, 1, 2, -1)) * f.input(signs);
  const NodeId turned =
      b.conform(f.map(f.input(both) * f.input(table(cosines)) + partner * f.input(table(sines))), whole,
                [] { return "the positions do not fit the tokens"; });
  return b.concat({b.reshape(turned, {shape[0], shape[1], shape[2], 2 * pairs}),
                   b.slice_axis(x, 3, 2 * pairs, shape[3] - 2 * pairs)},
                  3);
}

}  // namespace graph_tune::onnx_import
