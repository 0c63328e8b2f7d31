#include "frontends/onnx/operator_use.h"

#include <algorithm>
#include <numeric>

namespace graph_tune::onnx_import {
namespace {

template <class T>
T attribute(const OperatorUse& use, std::string_view name, const char* kind, std::optional<T> fallback = {}) {
  const Attribute* found = use.find(name);
  if (found == nullptr) {
    if (!fallback) reject("the attribute \"{}\" is missing", name);
    return *std::move(fallback);
  }
  const T* value = std::get_if<T>(&found->value);
  if (value == nullptr) reject("the attribute \"{}\" is not {}", name, kind);
  return *value;
}

}  // namespace

NodeId OperatorUse::tensor(size_t input) const {
  if (!has(input)) reject("input {} is missing", input);
  if (builder.is_tuple(inputs[input].node)) reject("input {} is a sequence, not a tensor", input);
  return inputs[input].node;
}

NodeId OperatorUse::float_tensor(size_t input, int least_rank) const {
  const NodeId node = tensor(input);
  if (builder.dtype(node) != DType::kFloat32) refuse("{} operands", to_string(builder.dtype(node)));
  if (builder.rank(node) < least_rank) {
    reject("input {} is {}, but needs at least {} axes", input, to_string(builder.type(node)), least_rank);
  }
  return node;
}

NodeId OperatorUse::real_tensor(size_t input) const {
  return is_real(builder.dtype(tensor(input))) ? tensor(input) : float_tensor(input);
}

NodeId OperatorUse::sequence(size_t input) const {
  if (!has(input) || !builder.is_tuple(inputs[input].node)) reject("input {} is not a sequence", input);
  return inputs[input].node;
}

std::vector<NodeId> OperatorUse::tensors() const {
  std::vector<NodeId> nodes = {tensor(0)};
  for (size_t input = 1; input < inputs.size(); ++input) nodes.push_back(tensor(input));
  return nodes;
}

const Tensor& OperatorUse::constant(size_t input, std::string_view role) const {
  const Tensor* value = builder.value(tensor(input));
  if (value != nullptr) return *value;
  builder.known_integers(tensor(input)).value_or(Extents()).fixed();  // fixing some dimensions may help
  refuse("\"{}\" known only at run time", role);
}

Extents OperatorUse::sizes(size_t input, std::string_view role) const {
  const DType dtype = builder.dtype(tensor(input));
  if (dtype != DType::kInt64 && dtype != DType::kInt32)
    reject("\"{}\" is {}, not int64", role, to_string(dtype));
  return builder.integers_of(tensor(input));
}

Extent OperatorUse::size(size_t input, std::string_view role) const {
  const Extents values = sizes(input, role);
  if (values.size() != 1) reject("\"{}\" has {} values, not one", role, values.size());
  return values[0];
}

std::vector<int64_t> OperatorUse::constant_integers(size_t input, std::string_view role) const {
  constant(input, role);
  return sizes(input, role).fixed();
}

int64_t OperatorUse::constant_integer(size_t input, std::string_view role) const {
  constant(input, role);
  return size(input, role).fixed();
}

std::optional<std::vector<int64_t>> OperatorUse::moved_integers(std::string_view name, size_t input,
                                                                int64_t since) const {
  if (opset >= since && has(input)) constant(input, name);
  const std::optional<Extents> values = moved_sizes(name, input, since);
  return values ? std::optional(values->fixed()) : std::nullopt;
}

std::optional<Extents> OperatorUse::moved_sizes(std::string_view name, size_t input, int64_t since) const {
  if (opset < since && has(input)) reject("\"{}\" must be an attribute before opset {}", name, since);
  if (opset >= since && find(name) != nullptr)
    reject("\"{}\" must be an input from opset {} on", name, since);
  if (has(input)) return sizes(input, name);
  if (find(name) != nullptr) return integers(name);
  return std::nullopt;
}

const Attribute* OperatorUse::find(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found != attributes.end() ? &*found : nullptr;
}

int64_t OperatorUse::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return attribute(*this, name, "an integer", fallback);
}

float OperatorUse::real(std::string_view name, std::optional<float> fallback) const {
  return attribute(*this, name, "a float", fallback);
}

std::string OperatorUse::text(std::string_view name) const {
  return attribute<std::string>(*this, name, "a string");
}

std::string_view OperatorUse::choice(std::string_view name,
                                     std::initializer_list<std::string_view> known) const {
  const std::string given = find(name) != nullptr ? text(name) : "";
  if (given.empty()) return *known.begin();
  const auto* found = std::ranges::find(known, given);
  if (found == known.end()) refuse("{} \"{}\"", name, given);
  return *found;
}

std::vector<int64_t> OperatorUse::integers(std::string_view name,
                                           std::optional<std::vector<int64_t>> fallback) const {
  return attribute(*this, name, "a list of integers", std::move(fallback));
}

std::vector<float> OperatorUse::reals(std::string_view name,
                                      std::optional<std::vector<float>> fallback) const {
  return attribute(*this, name, "a list of floats", std::move(fallback));
}

std::vector<std::string> OperatorUse::texts(std::string_view name, std::vector<std::string> fallback) const {
  return attribute(*this, name, "a list of strings", std::optional(std::move(fallback)));
}

DType OperatorUse::result_type(std::string_view name) const {
  const auto type = static_cast<ElementType>(std::clamp<int64_t>(integer(name), 0, INT32_MAX));
  const std::optional<DType> dtype = dtype_of(type);
  if (!dtype) refuse("{} results", name_of(type));
  return *dtype;
}

NodeId OperatorUse::stored(std::string_view name) {
  const Value value = load(builder, attribute<StoredTensor>(*this, name, "a tensor"));
  foreign_result = value.foreign;
  return value.node;
}

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) reject("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> checked_axes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> result;
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, rank);
    if (std::ranges::count(result, axis) > 0) reject("axis {} is named twice", axis);
    result.push_back(axis);
  }
  return result;
}

std::vector<int> axis_range(int first, int last) {
  std::vector<int> axes(last - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value load(Builder& builder, const StoredTensor& tensor) {
  if (!tensor.load) refuse("{} tensors", name_of(tensor.type));
  if (tensor.type == ElementType::kFloat16)
    return {builder.weights(converted(tensor.load(), DType::kFloat32)), tensor.type};
  return {builder.weights(tensor.load()), dtype_of(tensor.type) ? ElementType::kUndefined : tensor.type};
}

}  // namespace graph_tune::onnx_import
