// ONNX Runtime's own operators of attention, taken apart so that they fuse like any other spelling.
#include <algorithm>
#include <array>

#include "frontends/onnx/operators/heads.h"

namespace graph_tune::onnx_import {
namespace {

float scale_of(const OperatorUse& use, NodeId queries) {
  return use.real("scale", 0) != 0 ? use.real("scale") : usual_scale(use.builder, queries);
}

// The bias of the queries, keys and values is one input.
NodeId with_part_of_bias(const OperatorUse& use, size_t input, NodeId rows, const Extent& first) {
  Builder& b = use.builder;
  if (!use.has(input)) return rows;
  const NodeId bias = use.float_tensor(input, 1);
  if (b.rank(bias) != 1 || b.shape(bias)[0].fixed() < (first + b.shape(rows).back()).fixed())
    reject("the bias is {}, which is too short", to_string(b.type(bias)));
  return combine(b, Fn::kAdd, rows, b.slice_axis(bias, 0, first, b.shape(rows).back()));
}

// Whether each key may be attended to, as bools that broadcast to [batch, heads, queries, keys].
NodeId open_keys(Builder& b, NodeId given, const Extent& batch, const Extent& queries, const Extent& keys) {
  const NodeId mask = convert(b, given, DType::kInt64);
  const Extents& shape = b.shape(mask);
  Formula f(b);
  if (shape.size() == 1 && (shape[0] == batch || shape[0] == 2 * batch)) {  // the ends, and then the starts
    const auto bound = [&](const Extent& first) {
      return f.input(b.reshape(b.slice_axis(mask, 0, first, batch), {batch, 1, 1, 1}));
    };
    const Scalar key = f.input(positions(b, keys));
    const Scalar is_before_end = key < bound(0);
    return f.map(shape[0] == batch ? is_before_end : is_before_end & (bound(batch) <= key));
  }
  // A mask may repeat along its axes, but not enlarge the scores.
  const Extents whole = shape.size() == 2 ? Extents{batch, keys} : Extents{batch, queries, keys};
  if (shape.size() != whole.size()) (shape.product() * batch).fixed();  // it may be one of the forms above
  if (shape.size() != whole.size() ||
      (shape.is_fixed() && whole.is_fixed() && b.broadcast(shape, whole) != whole))
    refuse("a mask of the shape {}", shape_text(shape));
  return f.map(
      0 < f.input(b.reshape(mask, {shape[0], 1, shape.size() == 2 ? Extent(1) : shape[1], shape.back()})));
}

// `mask` and `bias` number inputs. Under a causal mask the first query sees `past` keys and its own.
NodeId attend(const OperatorUse& use, const std::array<NodeId, 3>& parts, size_t mask, size_t bias,
              const Extent& past) {
  Builder& b = use.builder;
  const auto [queries, keys, values] = parts;
  const Extents& shape = b.shape(queries);
  const Extent length = b.shape(keys)[2];
  NodeId scores = scores_of(b, queries, keys, scale_of(use, queries));
  if (use.has(bias)) scores = with_bias(b, scores, use.tensor(bias));
  if (use.has(mask)) {
    Formula f(b);
    const Scalar is_open = f.input(open_keys(b, use.tensor(mask), shape[0], shape[2], length));
    scores = with_bias(b, scores, f.map(select(is_open, 0, use.real("mask_filter_value", -10000))));
  }
  if (use.flag("unidirectional")) {
    // In ONNX Runtime the last query sees all keys, even if there are more than the past and the queries.
    Formula g(b);
    const Scalar query = g.input(b.reshape(positions(b, shape[2]), {shape[2], 1}));
    const NodeId last =
        g.map(select(query < g.integer(shape[2] - 1), query + g.integer(past), g.integer(length - 1)));
    Formula f(b);
    const Scalar is_open = f.input(combine(b, Fn::kLessEqual, positions(b, length), last));
    scores = f.map(select(is_open, f.input(scores), std::numeric_limits<float>::lowest()));
  }
  return join_heads(b, mix_values(b, softmax_along(b, scores, {3}), values));
}

// The queries, keys and values, each as [batch, heads, length, width].
std::array<NodeId, 3> project(const OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.float_tensor(0);
  const NodeId weights = use.float_tensor(1);
  if (b.rank(x) != 3 || b.rank(weights) != 2)
    reject("the input is {} and the weights are {}", to_string(b.type(x)), to_string(b.type(weights)));
  const int64_t all = b.shape(weights)[1].fixed();
  const int64_t heads = use.integer("num_heads");
  const std::vector<int64_t> sizes = use.integers("qkv_hidden_sizes", std::vector(3, all / 3));
  const auto suits = [&](int64_t size) { return size > 0 && size <= all && heads > 0 && size % heads == 0; };
  if (sizes.size() != 3 || !std::ranges::all_of(sizes, suits) || sizes[0] + sizes[1] + sizes[2] != all)
    reject("{} columns of weights do not make {} heads of the sizes {}", all, heads, shape_text(sizes));
  if (use.has(2) && b.shape(use.tensor(2)).fixed() != Shape{all})
    reject("the bias is {} for {} columns", to_string(b.type(use.tensor(2))), all);
  std::array<NodeId, 3> parts{};
  for (int64_t part = 0, first = 0; part < 3; first += sizes[part++]) {
    const NodeId rows = b.matmul(x, b.slice_axis(weights, 1, first, sizes[part]));
    parts[part] = split_heads(b, with_part_of_bias(use, 2, rows, first), heads);
  }
  return parts;
}

Results attention(OperatorUse& use) {
  Builder& b = use.builder;
  std::array<NodeId, 3> parts = project(use);
  auto& [queries, keys, values] = parts;
  if (use.has(4)) {
    const NodeId past = use.float_tensor(4);
    if (b.rank(past) != 5 || b.shape(past)[0].fixed() != 2)
      reject("the past is {}, not [2, batch, heads, length, width]", to_string(b.type(past)));
    for (const int half : {0, 1}) {
      const NodeId earlier =
          b.reshape(b.slice_axis(past, 0, half, 1), {b.shape(past).begin() + 1, b.shape(past).end()});
      parts[1 + half] = b.concat({earlier, parts[1 + half]}, 2);
    }
  }
  const NodeId result = attend(use, parts, 3, 5, b.shape(keys)[2] - b.shape(queries)[2]);
  return use.wants(1) ? Results{result, b.concat({b.with_rank(keys, 5), b.with_rank(values, 5)}, 0)}
                      : Results{result};
}

Results multi_head_attention(OperatorUse& use) {
  Builder& b = use.builder;
  if (use.wants(3)) refuse("the scores as an output");
  std::array<NodeId, 3> parts{};
  Extent first = 0;
  for (size_t part = 0; part < parts.size(); ++part) {
    // An input of the shape [batch, tokens, heads, parts, width] also holds the parts that follow.
    size_t input = part;
    while (input > 0 && !use.has(input)) --input;
    NodeId x = use.float_tensor(input, 3);
    if (const Extents& shape = b.shape(x);
        shape.size() == 5 && shape[3] == static_cast<int64_t>(parts.size() - input)) {
      x = b.reshape(b.slice_axis(x, 3, static_cast<int64_t>(part - input), 1),
                    {shape[0], shape[1], shape[2] * shape[4]});
    } else if (input != part) {
      reject("input {} is missing", part);
    }
    // Keys and values that come by heads have their bias already.
    const bool has_heads = part > 0 && b.rank(x) == 4;
    parts[part] =
        has_heads ? x : split_heads(b, with_part_of_bias(use, 3, x, first), use.integer("num_heads"));
    first += b.shape(parts[part])[1] * b.shape(parts[part])[3];
  }
  if (use.has(6) != use.has(7)) reject("the past needs both keys and values");
  for (size_t half = 0; half < 2 && use.has(6); ++half)
    parts[1 + half] = b.concat({use.float_tensor(6 + half, 4), parts[1 + half]}, 2);
  return {attend(use, parts, 4, 5, use.has(6) ? b.shape(use.tensor(6))[2] : Extent()), parts[1], parts[2]};
}

// `tables` is the input of the cosines, which the sines follow. `places` is int64 [batch, tokens].
NodeId rotated_at(const OperatorUse& use, NodeId x, size_t tables, NodeId places,
                  std::optional<int64_t> pairs, bool interleaved) {
  Builder& b = use.builder;
  const auto rows = [&](size_t input) {
    const NodeId table = use.float_tensor(input, 2);
    if (b.rank(table) != 2 || pairs > b.shape(table)[1].fixed())
      reject("input {} is {}, which is no table of rotations for it", input, to_string(b.type(table)));
    if (pairs && *pairs < b.shape(table)[1].fixed()) refuse("a table that is wider than its rotation");
    return b.gather(table, places, 0);
  };
  const NodeId cosines = rows(tables);
  return rotated(b, x, cosines, rows(tables + 1), interleaved);
}

// Counts on from each item's first place, as [batch, tokens].
NodeId places_from(Builder& b, NodeId firsts, const Extent& tokens) {
  return combine(b, Fn::kAdd, b.reshape(firsts, {b.type(firsts).elements(), 1}), positions(b, tokens));
}

Results rotary_embedding(OperatorUse& use) {
  Builder& b = use.builder;
  if (use.real("scale", 1) != 1 || use.flag("is_packed_batching")) refuse("a scale, or packed batching");
  const NodeId given = use.float_tensor(0, 3);
  const int64_t width = use.integer("rotary_embedding_dim", 0);
  const int64_t of_table = 2 * b.shape(use.float_tensor(2, 2)).back().fixed();
  const int64_t heads =
      width > 0 || of_table == 0 ? use.integer("num_heads", 0) : b.shape(given).back().fixed() / of_table;
  const NodeId x = b.rank(given) == 4 ? given : split_heads(b, given, heads);
  const NodeId ids = convert(b, use.tensor(1), DType::kInt64);
  const NodeId result =
      rotated_at(use, x, 2, b.rank(ids) < 2 ? places_from(b, ids, b.shape(x)[2]) : ids,
                 width > 0 ? std::optional(width / 2) : std::nullopt, use.flag("interleaved"));
  return {b.rank(given) == 4 ? result : join_heads(b, result)};
}

// The queries, keys and values by heads, after their rotation.
std::array<NodeId, 3> grouped_parts(const OperatorUse& use, NodeId starts) {
  Builder& b = use.builder;
  const int64_t heads = use.integer("num_heads");
  const int64_t shared = use.integer("kv_num_heads");
  if (heads < 1 || shared < 1 || heads > kMaxElements || heads % shared != 0)
    reject("{} query heads cannot share {} heads of keys", heads, shared);
  const auto turned = [&](NodeId x) {
    if (!use.flag("do_rotary")) return x;
    const NodeId places =
        use.has(9) ? convert(b, use.tensor(9), DType::kInt64) : places_from(b, starts, b.shape(x)[2]);
    return rotated_at(use, x, 7, places, std::nullopt, use.flag("rotary_interleaved"));
  };
  if (use.has(1)) {
    return {turned(split_heads(b, use.float_tensor(0), heads)),
            turned(split_heads(b, use.float_tensor(1), shared)), split_heads(b, use.float_tensor(2), shared)};
  }
  const NodeId all = split_heads(b, use.float_tensor(0), heads + 2 * shared);
  const NodeId both = turned(b.slice_axis(all, 1, 0, heads + shared));
  return {b.slice_axis(both, 1, 0, heads), b.slice_axis(both, 1, heads, shared),
          b.slice_axis(all, 1, heads + shared, shared)};
}

// The cache may have room for more rows than it holds, and then keeps its size.
NodeId appended(const OperatorUse& use, size_t input, NodeId fresh, NodeId starts, const Extent& total) {
  Builder& b = use.builder;
  Extents shape = b.shape(fresh);
  shape[2] = use.has(input) ? b.shape(use.float_tensor(input, 4))[2] : Extent();
  const NodeId past =
      !use.has(input) ? b.slice_axis(fresh, 2, 0, 0) : b.conform(use.tensor(input), shape, [&] {
        return fmt::format("the past is {}, but the new rows are {}", to_string(b.type(use.tensor(input))),
                           to_string(b.type(fresh)));
      });
  shape[2] = max(shape[2], total);
  return b.add(op::Append{}, {past, fresh, starts}, {DType::kFloat32, b.checked(shape)});
}

// An item has seqlens_k + 1 tokens. A first prompt is padded on the right, and later the new tokens are an
// item's last.
Results group_query_attention(OperatorUse& use) {
  Builder& b = use.builder;
  if (use.wants(3) || use.integer("smooth_softmax", 0) == 1)
    refuse("a smooth softmax, or the scores as an output");
  if (use.flag("sliding_window_cache")) refuse("a cache that holds only a window");
  const Extents& shape = b.shape(use.float_tensor(0, 3));
  const Extent tokens = shape[1];
  const Extent total = max(use.size(6, "total length"), 0);
  require(b, tokens <= total, "the total length is {}, but there are {} new tokens", total, tokens);
  const NodeId given = convert(b, use.tensor(5), DType::kInt64);
  const NodeId lasts = b.conform(b.reshape(given, {b.type(given).elements()}), {shape[0]},
                                 [] { return "seqlens_k needs one entry for each item"; });
  Formula first(b);
  const NodeId starts = first.map(max(0, first.input(lasts) + first.integer(1 - tokens)));

  const auto [queries, fresh_keys, fresh_values] = grouped_parts(use, starts);
  const NodeId keys = appended(use, 3, fresh_keys, starts, total);
  const NodeId values = appended(use, 4, fresh_values, starts, total);
  NodeId scores = capped(use, scores_of(b, queries, b.slice_axis(keys, 2, 0, total), scale_of(use, queries)));
  if (use.has(10)) scores = with_bias(b, scores, use.float_tensor(10));
  // For each query, one past the last key that it sees, less `back`.
  const auto ends = [&](int64_t back) {
    Formula g(b);
    const Scalar last = g.input(b.reshape(lasts, {shape[0], 1, 1, 1}));
    const Scalar own = g.input(b.reshape(places_from(b, starts, tokens), {shape[0], 1, tokens, 1}));
    return g.map((use.flag("causal", true) ? min(own, last) : last) + g.integer(1 - back));
  };
  // The score of a hidden key is replaced, since its row of the cache may hold NaN.
  Formula f(b);
  const Scalar key = f.input(positions(b, total));
  Scalar is_seen = key < f.input(ends(0));
  if (const int64_t window = use.integer("local_window_size", -1); window >= 0)
    is_seen = is_seen & (f.input(ends(std::min(window, kMaxElements))) <= key);
  scores = f.map(select(is_seen, f.input(scores), kMasked));
  return {join_heads(b, mix_values(b, masked_softmax(b, scores), b.slice_axis(values, 2, 0, total))), keys,
          values};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.Attention", 6, "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional",
     attention, "masks of 1 to 3 axes", Foreign::kRefused, true},
    {"com.microsoft.GroupQueryAttention", 11,
     "causal do_rotary k_quant_type kv_num_heads local_window_size num_heads qk_norm_epsilon qk_output "
     "rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type",
     group_query_attention, "no smooth softmax, head sinks, normalisation, or quantised or sliding cache"},
    {"com.microsoft.MultiHeadAttention", 8, "mask_filter_value num_heads scale unidirectional",
     multi_head_attention, "masks of 1 to 3 axes"},
    {"com.microsoft.RotaryEmbedding", 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", rotary_embedding,
     "no scale or packed batching; tables as wide as the rotation"},
};

}  // namespace

std::span<const Operator> fused_attention_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
