// Which dimensions of a model's inputs stay open, and the symbols that they start with.
#pragma once

#include "frontends/onnx.h"
#include "frontends/onnx/model.h"
#include "graph/open_dimensions.h"

namespace graph_tune::onnx_import {

// What `ranges` and `samples` leave open, beside the other options. A range becomes a few samples. A batch
// that nothing fixes stays open too. Throws InputError.
OpenShapes open_shapes_of(const std::vector<PortDef>& inputs, const ImportOptions& options,
                          const std::map<std::string, std::pair<int64_t, int64_t>>& ranges,
                          const std::vector<std::map<std::string, Shape>>& samples);

struct OpenInputs {
  std::vector<std::optional<Extents>> shapes;
  OpenDimensions dimensions;  // related as far as their names say
};

// For `options.open`. Throws InputError if its shapes are not those of the inputs.
OpenInputs open_inputs(const std::vector<PortDef>& inputs, const ImportOptions& options);

}  // namespace graph_tune::onnx_import
