// Attention and rotary embeddings, spelled out as exporters did before opset 23, so that they fuse alike.
#include <cmath>
#include <limits>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// An input as [batch, heads, tokens, width]. It may be given as [batch, tokens, heads * width].
NodeId by_heads(const OperatorUse& use, size_t input, std::string_view heads_attribute) {
  Builder& b = use.builder;
  const NodeId x = use.float_tensor(input, 3);
  const Extents& shape = b.shape(x);
  if (shape.size() == 4) return x;
  const int64_t heads = use.integer(heads_attribute);
  if (shape.size() != 3 || heads < 1 || shape[2].fixed() % heads != 0) {
    reject("{} cannot be split into {} heads", to_string(b.type(x)), heads);
  }
  return b.transpose(b.reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

// Undoes by_heads() if input 0 needed it.
NodeId as_given(const OperatorUse& use, NodeId x) {
  Builder& b = use.builder;
  if (b.rank(use.tensor(0)) == 4) return x;
  const Extents& shape = b.shape(x);
  return b.reshape(b.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

NodeId after_past(const OperatorUse& use, size_t input, size_t past) {
  const NodeId fresh = by_heads(use, input, "kv_num_heads");
  return use.has(past) ? use.builder.concat({use.float_tensor(past, 4), fresh}, 2) : fresh;
}

// Neighbouring query heads may share one head of keys and values.
NodeId for_each_query_head(Builder& b, NodeId x, int64_t heads) {
  const Extents& s = b.shape(x);
  if (s[1] == heads) return x;
  if (s[1] == 0 || heads % s[1].fixed() != 0)
    reject("{} query heads cannot share {} heads of keys", heads, s[1]);
  const NodeId repeated = b.expand(b.reshape(x, {s[0], s[1], 1, s[2], s[3]}), {heads / s[1], 1, 1});
  return b.reshape(repeated, {s[0], heads, s[2], s[3]});
}

NodeId capped(const OperatorUse& use, NodeId scores) {
  const float cap = use.real("softcap", 0);
  if (cap <= 0) return scores;
  Formula f(use.builder);
  return f.map(tanh(f.input(scores) / cap) * cap);
}

// The "attn_mask" input as a term to add. From opset 24 on, keys past its end are masked.
NodeId given_bias(const OperatorUse& use, const Extent& keys) {
  Builder& b = use.builder;
  NodeId bias = b.with_rank(use.tensor(3), std::max(1, b.rank(use.tensor(3))));
  if (b.dtype(bias) == DType::kBool) {
    Formula f(b);
    bias = f.map(select(f.input(bias), 0, kMasked));
  }
  Extents rest = b.shape(bias);
  if (rest.back() == 1 ? use.opset < 24 : use.opset < 24 && !(rest.back() - keys).is_fixed()) return bias;
  rest.back() = max(keys - rest.back(), 0);
  if (rest.back() == 0) return bias;
  return b.concat({bias, b.expand(b.scalar(kMasked, DType::kFloat32), rest)}, b.rank(bias) - 1);
}

// Masks the keys from `ends` on, which is int64 and broadcasts to the scores, or else those before.
NodeId bias_from(Builder& b, NodeId ends, const Extent& keys, double before = 0, double after = kMasked) {
  Formula f(b);
  const Scalar key = f.input(positions(b, keys));
  return f.map(select(key < f.input(ends), before, after));
}

// How many keys a query sees on one side of its own, or -1 for all.
int64_t window_size(const OperatorUse& use, std::string_view name) {
  const int64_t size = use.integer(name, -1);
  if (size < -1) reject("\"{}\" is {}", name, size);
  return std::min(size, kMaxElements);
}

NodeId masked(const OperatorUse& use, NodeId scores) {
  Builder& b = use.builder;
  const Extents& shape = b.shape(scores);
  const auto add = [&](NodeId bias) {
    scores = b.conform(combine(b, Fn::kAdd, scores, bias), shape, [&] {
      return fmt::format("a mask of shape {} does not fit scores of shape {}", shape_text(b.shape(bias)),
                         shape_text(shape));
    });
  };
  const auto lengths = [&] { return b.reshape(use.tensor(6), {shape[0], 1, 1, 1}); };
  if (use.has(3)) add(given_bias(use, shape[3]));
  // For each query, the key that lies `distance` after it. The last query meets the last key that is no
  // padding.
  const auto key_after = [&](int64_t distance) {
    const Extent past = use.has(4) ? b.shape(use.tensor(4))[2] : Extent();
    const NodeId queries = b.reshape(positions(b, shape[2]), {shape[2], 1});
    const NodeId first = use.has(6) ? combine(b, Fn::kAdd, lengths(), b.integers({distance - shape[2]}, {}))
                                    : b.integers({past + distance}, {});
    return combine(b, Fn::kAdd, queries, first);
  };
  const int64_t right = use.flag("is_causal") ? 0 : window_size(use, "right_window_size");
  if (right >= 0) add(bias_from(b, key_after(right + 1), shape[3]));
  if (const int64_t left = window_size(use, "left_window_size"); left >= 0)
    add(bias_from(b, key_after(-left), shape[3], kMasked, 0));
  if (use.has(6)) add(bias_from(b, lengths(), shape[3]));
  return scores;
}

// A row whose keys are all masked gives zeros.
NodeId masked_softmax(Builder& b, NodeId scores) {
  Formula f(b, {3});
  const Scalar score = f.input(scores);
  const Scalar e = exp(score - max(std::numeric_limits<float>::lowest(), f.largest(score)));
  return f.map(e / max(1, f.sum(e)));
}

Results attention(OperatorUse& use) {
  Builder& b = use.builder;
  if (const int64_t type = use.integer("softmax_precision", 1); type != 1)
    refuse("softmax_precision {}", type);
  const NodeId queries = by_heads(use, 0, "q_num_heads");
  const NodeId keys = after_past(use, 1, 4);
  const NodeId values = after_past(use, 2, 5);
  const int64_t heads = b.shape(queries)[1].fixed();
  const float factor = use.real("scale", 1 / std::sqrt(static_cast<float>(b.shape(queries)[3].fixed())));

  // What "qk_matmul_output_mode" chooses from.
  Results stages = {
      scale(b, b.matmul(queries, b.transpose(for_each_query_head(b, keys, heads), {0, 1, 3, 2})), factor)};
  stages.push_back(capped(use, stages.back()));
  stages.push_back(masked(use, stages.back()));
  const bool may_mask_all = use.has(3) || use.has(6) || window_size(use, "left_window_size") >= 0;
  stages.push_back(may_mask_all ? masked_softmax(b, stages.back()) : softmax_along(b, stages.back(), {3}));
  const int64_t shown = use.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) refuse("qk_matmul_output_mode {}", shown);
  const NodeId mixed = b.matmul(stages.back(), for_each_query_head(b, values, heads));
  return {as_given(use, mixed), keys, values, stages[shown]};
}

// The cosines or sines as [batch, 1, tokens, pairs].
NodeId rotations(const OperatorUse& use, size_t input, int64_t pairs) {
  Builder& b = use.builder;
  const NodeId cache = use.float_tensor(input, 2);
  const NodeId table = use.has(3) ? b.gather(cache, use.tensor(3), 0) : cache;
  const Extents& shape = b.shape(table);
  if (shape.size() != 3 || shape[2].fixed() != pairs) {
    reject("input {} is {}, which does not fit {} pairs", input, to_string(b.type(cache)), pairs);
  }
  return b.reshape(table, {shape[0], 1, shape[1], pairs});
}

Results rotary_embedding(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = by_heads(use, 0, "num_heads");
  const Extents& shape = b.shape(x);
  const int64_t given = use.integer("rotary_embedding_dim", 0);
  const int64_t width = given == 0 ? shape[3].fixed() : given;
  if (width < 2 || width > shape[3].fixed() || width % 2 != 0)
    reject("it cannot rotate {} of {} features", width, shape[3]);
  const int64_t pairs = width / 2;
  const bool interleaved = use.flag("interleaved");
  const NodeId first = b.slice_axis(x, 3, 0, pairs, interleaved ? 2 : 1);
  const NodeId second = b.slice_axis(x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const NodeId cosines = rotations(use, 1, pairs);
  const NodeId sines = rotations(use, 2, pairs);

  // The two halves are stacked along a new axis, which is the last if they interleave.
  Extents half = {shape[0], shape[1], shape[2], pairs};
  const int stacked = interleaved ? 4 : 3;
  half.insert(half.begin() + stacked, 1);
  const auto turn = [&](NodeId along, Fn fn, NodeId across) {
    const NodeId kept = combine(b, Fn::kMul, along, cosines);
    return b.reshape(combine(b, fn, kept, combine(b, Fn::kMul, across, sines)), half);
  };
  const NodeId halves = b.concat({turn(first, Fn::kSub, second), turn(second, Fn::kAdd, first)}, stacked);
  const NodeId rotated = b.reshape(halves, {shape[0], shape[1], shape[2], width});
  return {as_given(use, b.concat({rotated, b.slice_axis(x, 3, width, shape[3] - width)}, 3))};
}

constexpr Operator kOperators[] = {
    {"Attention", 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
     "softcap softmax_precision",
     attention, "float32 `softmax_precision`"},
    {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
