#include "frontends/onnx/findings.h"

#include "frontends/errors.h"

namespace graph_tune::onnx_import {

void Findings::add(const std::string& what, const std::string& where) {
  Places& places = places_[what];
  if (places.count++ == 0) places.first = where;
}

void Findings::add_operator(const NodeDef& node) {
  const std::string& type = node.op_type;
  const bool quantised = type.starts_with("QLinear") || type.find("uantize") != std::string::npos ||
                         type.find("Integer") != std::string::npos || type == "MatMulNBits" ||
                         type == "QGemm";
  quantised_ = quantised_ || quantised;
  // ONNX Runtime puts its fused operators in its own domains, but for one in the standard domain.
  const bool fused = node.domain.starts_with("com.microsoft") || type == "SimplifiedLayerNormalization";
  optimised_ = optimised_ || (fused && !quantised);
  add("operator " + full_name(node), describe(node));
}

std::vector<std::string> Findings::phrases() const {
  std::vector<std::string> result;
  if (quantised_) {
    result.emplace_back(
        "the model is quantised in a form that graph_tune lacks: use the float model, or a QDQ one");
  }
  if (optimised_) {
    result.emplace_back(
        "the model has already been optimised by ONNX Runtime, into operators of its own: use the file that "
        "the "
        "exporter wrote");
  }
  for (const auto& [what, places] : places_) {
    const std::string others = places.count > 1 ? fmt::format(" and {} more", places.count - 1) : "";
    result.push_back(printable(fmt::format("{} ({}{})", what, places.first, others)));
  }
  return result;
}

}  // namespace graph_tune::onnx_import
