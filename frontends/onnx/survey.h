// What survey_model() needs to know beside the lowering.
#pragma once

#include "frontends/onnx/model.h"
#include "graph/builder.h"

namespace graph_tune::onnx_import {

// The values at which a supported part can begin.
class Borders {
 public:
  Borders(const GraphDef& graph, const std::vector<std::optional<Extents>>& input_shapes);

  // Nothing unless the file states the value's rank, and a type that we have.
  std::optional<std::pair<const PortDef*, Extents>> stated(const std::string& name) const;

 private:
  std::map<std::string_view, const PortDef*> values_;
  std::map<std::string_view, Extent> dimensions_;
};

// As SurveyedNode has these two.
bool multiplies(const NodeDef& node);
double flops_since(const Builder& builder, NodeId first);

}  // namespace graph_tune::onnx_import
