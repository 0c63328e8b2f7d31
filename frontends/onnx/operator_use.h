// One use of an ONNX operator, as its lowering sees it: checked access to inputs and attributes. What is
// wrong throws InputError and what we lack throws UnsupportedError; the caller adds which node it was.
#pragma once

#include <initializer_list>

#include "frontends/errors.h"
#include "frontends/onnx/model.h"
#include "graph/builder.h"

namespace graph_tune::onnx_import {

struct Value {
  static constexpr NodeId kAbsent = -1;   // an optional input that was left out
  static constexpr NodeId kUnknown = -2;  // lies behind something unsupported

  NodeId node = kAbsent;
  // The model's type, where the node holds the values widened. Any operator may read a float16, which is
  // computed as float32; of the other such types, only those that move or cast them.
  ElementType foreign = ElementType::kUndefined;
};

struct OperatorUse {
  Builder& builder;
  int64_t opset = 0;
  std::vector<Value> inputs;
  std::vector<Attribute> attributes;
  std::vector<bool> wanted;  // for each output, whether the node names it

  int64_t number = 0;  // counts the nodes of the model

  // Set by the lowering.
  ElementType foreign_result = ElementType::kUndefined;
  bool sets_result_type = false;  // otherwise any float16 input makes the result float16

  bool has(size_t input) const { return input < inputs.size() && inputs[input].node != Value::kAbsent; }
  bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }

  NodeId tensor(size_t input) const;
  NodeId optional_tensor(size_t input) const { return has(input) ? tensor(input) : Value::kAbsent; }
  NodeId float_tensor(size_t input, int least_rank = 0) const;
  NodeId real_tensor(size_t input) const;  // float32 or float64
  NodeId sequence(size_t input) const;
  std::vector<NodeId> tensors() const;

  // Inputs that decide a shape or a mode must be constant. `role` names the input in a refusal.
  const Tensor& constant(size_t input, std::string_view role) const;
  std::vector<int64_t> constant_integers(size_t input, std::string_view role) const;
  int64_t constant_integer(size_t input, std::string_view role) const;
  // Sizes and positions may also follow from the open dimensions, or from the data.
  Extents sizes(size_t input, std::string_view role) const;
  Extent size(size_t input, std::string_view role) const;
  // A list that was the attribute `name` before opset `since`, and is an input from then on.
  std::optional<std::vector<int64_t>> moved_integers(std::string_view name, size_t input,
                                                     int64_t since) const;

  std::optional<Extents> moved_sizes(std::string_view name, size_t input, int64_t since) const;

  // An attribute without a fallback is required.
  const Attribute* find(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  float real(std::string_view name, std::optional<float> fallback = {}) const;
  std::string text(std::string_view name) const;
  // One of `known`, by default the first. Any other is refused.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> known) const;
  std::vector<int64_t> integers(std::string_view name,
                                std::optional<std::vector<int64_t>> fallback = {}) const;
  std::vector<float> reals(std::string_view name, std::optional<std::vector<float>> fallback = {}) const;
  std::vector<std::string> texts(std::string_view name, std::vector<std::string> fallback) const;
  // An attribute that numbers an element type. One that is not a DType is refused.
  DType result_type(std::string_view name) const;
  // The same operands or others, through another operator at the given opset.
  std::vector<NodeId> as(std::string_view name, const std::vector<NodeId>& operands,
                         int64_t at_opset = kNewestOpset) const;
  // Sets `foreign_result` when the tensor's type is not a DType.
  NodeId stored(std::string_view name);
};

// As Builder::require(), with a message as for reject().
template <class... Args>
void require(Builder& builder, const Condition& condition, fmt::format_string<const Args&...> format,
             const Args&... args) {
  builder.require(condition, [&] { return fmt::vformat(format, fmt::make_format_args(args...)); });
}

// Counts a negative axis from the end. Throws InputError when it is out of range.
int checked_axis(int64_t axis, int rank);
// Likewise, in the given order; none may come twice.
std::vector<int> checked_axes(const std::vector<int64_t>& axes, int rank);
// first, first + 1, ..., last - 1
std::vector<int> axis_range(int first, int last);

// A stored tensor as a constant. Throws UnsupportedError for a type that we cannot read.
Value load(Builder& builder, const StoredTensor& tensor);

}  // namespace graph_tune::onnx_import

template <>
struct fmt::formatter<graph_tune::Extent> : formatter<string_view> {
  auto format(const graph_tune::Extent& extent, format_context& out) const {
    return formatter<string_view>::format(to_string(extent), out);
  }
};
