#include "frontends/onnx/operators.h"

#include <algorithm>

namespace graph_tune::onnx_import {
namespace {

const std::map<std::string_view, const Operator*>& all_operators() {
  static const auto table = [] {
    std::map<std::string_view, const Operator*> result;
    for (const auto group :
         {activation_operators(), arithmetic_operators(),      attention_operators(), block_operators(),
          constant_operators(),   control_operators(),         random_operators(),    selection_operators(),
          fused_operators(),      fused_attention_operators(), quantised_operators(), indexing_operators(),
          matmul_operators(),     normalisation_operators(),   recurrent_operators(), reduction_operators(),
          resampling_operators(), sequence_operators(),        view_operators(),      window_operators()}) {
      for (const Operator& entry : group) result.emplace(entry.name, &entry);
    }
    return result;
  }();
  return table;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> result;
  while (!text.empty()) {
    result.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(result.back().size() + 1, text.size()));
  }
  return result;
}

}  // namespace

bool Operator::takes(std::string_view attribute) const {
  return std::ranges::count(words(attributes), attribute) > 0;
}

const Operator* find_operator(std::string_view name) {
  const auto found = all_operators().find(name);
  return found != all_operators().end() ? found->second : nullptr;
}

Results OperatorUse::as(std::string_view name, const std::vector<NodeId>& operands, int64_t at_opset) const {
  OperatorUse other{builder, at_opset, {}, attributes, wanted};
  for (const NodeId operand : operands) other.inputs.push_back({operand});
  return find_operator(name)->lower(other);
}

std::string operator_table() {
  std::string table = "| Operator | Attributes | Notes |\n| --- | --- | --- |\n";
  for (const auto& [name, entry] : all_operators()) {
    std::string attributes;
    for (const std::string_view word : words(entry->attributes)) {
      attributes += fmt::format("{}`{}`", attributes.empty() ? "" : ", ", word);
    }
    table += fmt::format("| {} | {} | {} |\n", name, attributes, entry->note);
  }
  return table;
}

}  // namespace graph_tune::onnx_import
