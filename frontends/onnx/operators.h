// The table of ONNX operators. To add one, write its lowering and one entry in a file of operators/, then
// regenerate docs/operators.md.
#pragma once

#include <functional>
#include <span>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operator_use.h"

namespace graph_tune::onnx_import {

using Results = std::vector<NodeId>;

// What an operator does with a value whose type is not a DType, such as bfloat16 weights.
enum class Foreign : uint8_t {
  kRefused,
  kMoved,    // its results have the type of input 0
  kNibbles,  // it takes int4 and uint4, which come as int8 and uint8, and refuses the others
  kRead,     // the lowering sees to it
};

inline constexpr int kAnyNumber = 1 << 30;

struct Operator {
  std::string_view name;
  int most_inputs = 1;
  std::string_view attributes;  // all that the lowering honours, between spaces; any other is refused
  Results (*lower)(OperatorUse& use) = nullptr;
  std::string_view note;  // for the manual
  Foreign foreign = Foreign::kRefused;
  bool has_weights = false;  // as its second input

  bool takes(std::string_view attribute) const;
};

std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> block_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> control_operators();
std::span<const Operator> fused_attention_operators();
std::span<const Operator> fused_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> matmul_operators();
std::span<const Operator> normalisation_operators();
// An attribute that no model has. ONNX Runtime's quantised average counts as padding what "ceil_mode" adds.
constexpr std::string_view kCountsOverhang = "count_overhang";

std::span<const Operator> quantised_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resampling_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> view_operators();
std::span<const Operator> window_operators();

// Null for an operator that we lack. Those with a body have no lowering here; control_flow.h has it.
const Operator* find_operator(std::string_view name);

// The table as Markdown.
std::string operator_table();

// Lowerings that several files share.

// NumPy's matmul for operands of rank 2 or more and of any one numeric type.
NodeId multiply_matrices(Builder& builder, NodeId a, NodeId b);
NodeId softmax_along(Builder& builder, NodeId x, std::vector<int> axes);
// The "activations" of a recurrent operator, with their "activation_alpha" and "activation_beta".
using Activation = std::function<Scalar(Scalar)>;
std::vector<Activation> listed_activations(const OperatorUse& use, const std::vector<std::string>& usual);
double norm_order(const OperatorUse& use);                // the "p" of a pool
NodeId positions(Builder& builder, const Extent& count);  // int64: 0, 1, ..., count - 1
NodeId pad_with(Builder& b, NodeId x, const Extents& before, const Extents& after, NodeId value);
// A convolution with the node's attributes, of operands of any types that the primitive takes.
NodeId convolve_integers(const OperatorUse& use, NodeId data, NodeId weights, Limits limits);
Results lower_affine_grid(OperatorUse& use);
Results lower_einsum(OperatorUse& use);
Results lower_grid_sample(OperatorUse& use);
Results lower_pad(OperatorUse& use);

}  // namespace graph_tune::onnx_import
