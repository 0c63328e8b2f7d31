#include "frontends/onnx/known_reals.h"

#include <variant>

namespace graph_tune::onnx_import {
namespace {

constexpr int kDeepest = 8;  // nodes between a list and the shapes

// Nothing known, a constant float, or a whole number that follows from the shapes.
using Element = std::variant<std::monostate, float, Extent>;

std::optional<float> constant_of(const Element& element) {
  if (const auto* real = std::get_if<float>(&element)) return *real;
  const auto* whole = std::get_if<Extent>(&element);
  return whole != nullptr && whole->is_fixed() ? std::optional(static_cast<float>(whole->fixed()))
                                               : std::nullopt;
}

Element quotient(const Element& dividend, const Element& divisor) {
  if (const auto a = constant_of(dividend), b = constant_of(divisor); a && b) return *a / *b;
  const auto* a = std::get_if<Extent>(&dividend);
  const auto* b = std::get_if<Extent>(&divisor);
  if (a == nullptr || b == nullptr || *a % *b != 0 || !(*a / *b).is_fixed()) return {};
  return *a / *b;
}

Element element_of(const Builder& b, NodeId id, int64_t index, int depth);

Element mapped(const Builder& b, const Node& node, int64_t index, int depth) {
  std::vector<Element> values;
  for (const Term& term : node.as<op::Map>()->expr.terms) {
    Element value;
    const bool is_float = term.dtype == DType::kFloat32;
    if (term.fn == Fn::kInput) {
      const NodeId input = node.inputs[term.integer];
      if (b.shape(input) == node.type.shape || b.type(input).elements() == 1)
        value = element_of(b, input, b.type(input).elements() == 1 ? 0 : index, depth);
    }
    if (is_float && term.fn == Fn::kConstant) value = static_cast<float>(term.real);
    if (is_float && term.fn == Fn::kCast) value = values[term.args[0]];
    if (is_float && term.fn == Fn::kDiv) value = quotient(values[term.args[0]], values[term.args[1]]);
    values.push_back(std::move(value));
  }
  return values.back();
}

Element element_of(const Builder& b, NodeId id, int64_t index, int depth) {
  const Node& node = b[id];
  if (!node.type.is_fixed() || ++depth > kDeepest) return {};
  if (const Tensor* value = b.value(id); value != nullptr && value->dtype() == DType::kFloat32)
    return value->values<float>()[index];
  if (const std::optional<Extents> integers = b.known_integers(id)) return (*integers)[index];
  if (node.as<op::Map>() != nullptr) return mapped(b, node, index, depth);
  if (node.as<op::Reshape>() != nullptr) return element_of(b, node.inputs[0], index, depth);
  if (node.type.rank() != 1) return {};
  if (const auto* slice = node.as<op::Slice>()) {
    const Extent source = slice->starts[0] + index * slice->steps[0];
    return source.is_fixed() ? element_of(b, node.inputs[0], source.fixed(), depth) : Element();
  }
  if (node.as<op::Concat>() == nullptr) return {};
  for (const NodeId field : node.inputs) {
    if (!b.type(field).is_fixed()) break;
    const int64_t length = b.shape(field)[0].fixed();
    if (index < length) return element_of(b, field, index, depth);
    index -= length;
  }
  return {};
}

}  // namespace

std::vector<std::optional<float>> known_reals(const Builder& builder, NodeId list) {
  std::vector<std::optional<float>> reals(builder.type(list).elements().fixed());
  for (int64_t i = 0; i < std::ssize(reals); ++i) reals[i] = constant_of(element_of(builder, list, i, 0));
  return reals;
}

}  // namespace graph_tune::onnx_import
