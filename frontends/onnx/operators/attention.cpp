// ONNX's attention and rotary embeddings, spelled out as exporters did before opset 23, so that they fuse
// alike.
#include "frontends/onnx/operators/heads.h"

namespace graph_tune::onnx_import {
namespace {

// An input by heads. It may be given as [batch, tokens, heads * width].
NodeId by_heads(const OperatorUse& use, size_t input, std::string_view heads_attribute) {
  const NodeId x = use.float_tensor(input, 3);
  return use.builder.rank(x) == 4 ? x : split_heads(use.builder, x, use.integer(heads_attribute));
}

// Undoes by_heads() if input 0 needed it.
NodeId as_given(const OperatorUse& use, NodeId x) {
  return use.builder.rank(use.tensor(0)) == 4 ? x : join_heads(use.builder, x);
}

NodeId after_past(const OperatorUse& use, size_t input, size_t past) {
  const NodeId fresh = by_heads(use, input, "kv_num_heads");
  return use.has(past) ? use.builder.concat({use.float_tensor(past, 4), fresh}, 2) : fresh;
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
  const NodeId padded =
      b.concat({bias, b.expand(b.scalar(kMasked, DType::kFloat32), rest)}, b.rank(bias) - 1);
  rest.back() = keys;
  return b.conform(padded, rest, [] { return "the mask is longer than the keys"; });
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
  const auto add = [&](NodeId bias) { scores = with_bias(b, scores, bias); };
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

Results attention(OperatorUse& use) {
  Builder& b = use.builder;
  if (const int64_t type = use.integer("softmax_precision", 1); type != 1)
    refuse("softmax_precision {}", type);
  const NodeId queries = by_heads(use, 0, "q_num_heads");
  const NodeId keys = after_past(use, 1, 4);
  const NodeId values = after_past(use, 2, 5);

  // What "qk_matmul_output_mode" chooses from.
  const float factor = use.real("scale", usual_scale(b, queries));
  Results stages = {scores_of(b, queries, keys, factor)};
  stages.push_back(capped(use, stages.back()));
  stages.push_back(masked(use, stages.back()));
  const bool may_mask_all = use.has(3) || use.has(6) || window_size(use, "left_window_size") >= 0;
  stages.push_back(may_mask_all ? masked_softmax(b, stages.back()) : softmax_along(b, stages.back(), {3}));
  const int64_t shown = use.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) refuse("qk_matmul_output_mode {}", shown);
  return {as_given(use, mix_values(b, stages.back(), values)), keys, values, stages[shown]};
}

Results rotary_embedding(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = by_heads(use, 0, "num_heads");
  const int64_t given = use.integer("rotary_embedding_dim", 0);
  const int64_t width = given == 0 ? b.shape(x)[3].fixed() : given;
  const auto table = [&](size_t input) {
    const NodeId cache = use.float_tensor(input, 2);
    if (2 * b.shape(cache).back().fixed() != width)
      reject("input {} is {}, which cannot rotate {} features", input, to_string(b.type(cache)), width);
    return use.has(3) ? b.gather(cache, use.tensor(3), 0) : cache;
  };
  const NodeId cosines = table(1);
  return {as_given(use, rotated(b, x, cosines, table(2), use.flag("interleaved")))};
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
