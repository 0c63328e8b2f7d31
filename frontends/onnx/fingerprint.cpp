// Each value has a digest of its operator and of its inputs' digests. Configs store the result, so it must
// not change from release to release.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <unordered_map>

#include "frontends/onnx/model.h"
#include "support/hash.h"

namespace graph_tune::onnx_import {
namespace {

// Short lists of int64 are shapes and axes. Any other tensor may have been learned.
std::string text_of(const StoredTensor& tensor) {
  constexpr int64_t kLongestShape = 16;
  std::string text = fmt::format("{}[{}]", static_cast<int>(tensor.type), fmt::join(tensor.shape, ","));
  if (tensor.type != ElementType::kInt64 || TensorType{.shape = tensor.shape}.elements() > kLongestShape)
    return text;
  const Tensor values = tensor.load();
  return text + fmt::to_string(fmt::join(values.values<int64_t>(), ","));
}

class Scope {
 public:
  explicit Scope(const Scope* outer = nullptr)
      : outer_(outer), depth_(outer != nullptr ? outer->depth_ + 1 : 0) {}

  std::string digest_of(const GraphDef& graph) {
    for (size_t i = 0; i < graph.inputs.size(); ++i)
      values_[graph.inputs[i].name] =
          fmt::format("input {} {} {}", depth_, i, static_cast<int>(graph.inputs[i].type));
    for (const Initializer& weights : graph.initializers) values_[weights.name] = text_of(weights.tensor);
    for (const NodeDef& node : graph.nodes) add(node);
    std::string text;
    for (const PortDef& output : graph.outputs) text += find(output.name) + ";";
    return digest(text);
  }

 private:
  std::string find(const std::string& name) const {
    const auto found = values_.find(name);
    if (found != values_.end()) return found->second;
    return outer_ != nullptr ? outer_->find(name) : "";
  }

  std::string attribute_text(const Attribute& attribute) const {
    const auto text = [&]<class T>(const T& value) -> std::string {
      if constexpr (std::is_same_v<T, std::monostate>) {
        return attribute.reference;
      } else if constexpr (std::is_same_v<T, StoredTensor>) {
        return text_of(value);
      } else if constexpr (std::is_same_v<T, std::shared_ptr<GraphDef>>) {
        return Scope(this).digest_of(*value);
      } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
        return fmt::to_string(fmt::join(value, ","));
      } else if constexpr (std::is_arithmetic_v<T>) {
        return {reinterpret_cast<const char*>(&value), sizeof value};
      } else {
        return {reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]};
      }
    };
    return std::visit(text, attribute.value);
  }

  // An exporter stores equal weights once, and hands them out through Identity nodes.
  void add(const NodeDef& node) {
    if (node.outputs.empty()) return;
    if (node.op_type == "Identity" && node.inputs.size() == 1) {
      values_[node.outputs[0]] = find(node.inputs[0]);
      return;
    }
    if (node.op_type == "Constant" && node.attributes.size() == 1) {
      const Attribute& value = node.attributes[0];
      values_[node.outputs[0]] = value.name.starts_with("value_float") ? value.name : attribute_text(value);
      return;
    }
    std::map<std::string_view, std::string> attributes;
    for (const Attribute& attribute : node.attributes) attributes[attribute.name] = attribute_text(attribute);
    std::string text = full_name(node);
    for (const auto& [name, value] : attributes) text += fmt::format(" {}={}", name, value);
    for (const std::string& input : node.inputs) text += ";" + find(input);
    text = digest(text);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) values_[node.outputs[i]] = text + std::to_string(i);
    }
  }

  const Scope* outer_;
  int depth_;
  std::unordered_map<std::string_view, std::string> values_;
};

}  // namespace

std::string fingerprint_of(const ModelDef& model) {
  std::string text = fmt::format("{} {}", model.opset.value_or(0), Scope().digest_of(model.graph));
  for (const auto& [name, function] : model.functions) text += name + Scope().digest_of(function.body);
  return digest(text);
}

}  // namespace graph_tune::onnx_import
