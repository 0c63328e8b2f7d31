#include "graph/precision/precision.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/block_weights.h"
#include "graph/passes/formula.h"
#include "graph/precision/weights.h"

namespace graph_tune {

std::optional<Encoding> find_encoding(std::string_view name) {
  const auto* found = std::ranges::find(kEncodings, name, &Encoding::name);
  return found != kEncodings.end() ? std::optional(*found) : std::nullopt;
}

Blocks Encoding::blocks() const { return tuned_blocks(block_bits); }

std::string Scaling::name() const {
  return fmt::format("{}/int{}{}.{}", tensor, 8 * size_of(dtype), has_row_scales(form) ? "-rows" : "", axis);
}

bool Precision::is_narrow() const {
  return std::ranges::any_of(layers, [](const LayerPrecision& layer) { return layer.encoding != kFp32; });
}

int depth_axis(const Node& layer) { return layer.as<op::Conv>() != nullptr ? 1 : layer.type.rank() - 1; }

std::string why_not_encoded(const Graph& graph, NodeId id, const Encoding& encoding) {
  constexpr int64_t kLeastDepth = 8;
  const Node& node = graph[id];
  if (encoding == kFp32) return "";
  if (encoding == kBf16) return node.as<op::Attention>() != nullptr ? "" : "it is no attention";
  if (passes::epilogue_of(node) == nullptr) return "it is no convolution or matmul";
  const TensorType weights = graph[node.inputs[1]].type.typical();
  if (graph[node.inputs[1]].as<op::Constant>() == nullptr) return "it multiplies two tensors that vary";
  if (!is_real(weights.dtype)) return "the model has narrow weights for it already";
  const auto* conv = node.as<op::Conv>();
  const int64_t depth = weights.shape[conv != nullptr ? 1 : weights.rank() - 2];
  if (conv != nullptr ? conv->exact : weights.elements() != depth * weights.shape.back())
    return conv != nullptr ? "its sums must be exact" : "it has several matrices of weights";
  // A depthwise layer multiplies floats in any case, but bytes are a quarter of the traffic.
  const bool reads_bytes = is_depthwise(graph, node) && encoding == kInt8;
  if ((depth < kLeastDepth && !reads_bytes) || node.type.is_empty()) return "it sums over too few channels";
  if (passes::epilogue_of(node)->terms.size() + 4 > passes::kMostTerms ||
      node.inputs.size() + 1 > passes::kMostInputs)
    return "its epilogue has no room for a scale";
  if (reads_bytes) return "";
  if (conv != nullptr && (has_row_scales(encoding.form) || encoding.block_bits > 0)) return "it is no matmul";
  if (encoding.block_bits > 0 && depth % kLargestBlock != 0) return "its channels fill no whole blocks";
  if (encoding.form != DataForm::kFloat32 && depth % (is_bytes(encoding.form) ? 4 : 2) != 0)
    return "its channels fill no whole dot products";
  if (encoding.tile_h == 0) return "";
  const auto has_tiles = [](const WindowAxis& axis) {
    return axis.size == 3 && axis.stride <= 2 && axis.dilation == 1;
  };
  const bool fits = conv != nullptr && !conv->transposed && conv->groups == 1 && conv->window.size() == 2 &&
                    std::ranges::all_of(conv->window, has_tiles);
  return fits ? "" : "it is no plain 3x3 convolution";
}

}  // namespace graph_tune
