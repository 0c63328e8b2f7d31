// What the operators of attention share. Tensors by heads are [batch, heads, tokens, width].
#pragma once

#include <limits>

#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// From [batch, tokens, heads * width], and back.
NodeId split_heads(Builder& b, NodeId x, int64_t heads);
NodeId join_heads(Builder& b, NodeId x);

float usual_scale(const Builder& b, NodeId queries);
// The products of each query with each key, times `factor`. Neighbouring query heads may share one head of
// keys and values.
NodeId scores_of(Builder& b, NodeId queries, NodeId keys, float factor);
NodeId mix_values(Builder& b, NodeId weights, NodeId values);
// By the attribute "softcap".
NodeId capped(const OperatorUse& use, NodeId scores);
// The bias may not enlarge the scores.
NodeId with_bias(Builder& b, NodeId scores, NodeId bias);
// Masks the keys from `ends` on, which is int64 and broadcasts to the scores, or else those before.
NodeId bias_from(Builder& b, NodeId ends, const Extent& keys, double before = 0, double after = kMasked);
// A row whose keys are all masked gives zeros.
NodeId masked_softmax(Builder& b, NodeId scores);

// Turns pairs of each head's first features. The cosines and sines are [batch, tokens, pairs].
NodeId rotated(Builder& b, NodeId x, NodeId cosines, NodeId sines, bool interleaved);

}  // namespace graph_tune::onnx_import
