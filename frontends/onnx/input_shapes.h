// Fixes the open dimensions of a model's inputs.
#pragma once

#include "frontends/onnx.h"
#include "frontends/onnx/model.h"

namespace graph_tune::onnx_import {

struct InputShapes {
  std::vector<std::optional<Extents>> shapes;  // for each input; empty while it is open
  std::string still_open;                      // names what is open, and the flags to pass
  std::vector<std::string> notices;
};

// Throws InputError when the options contradict the model or each other. `fallback` fixes whatever they leave
// open.
InputShapes resolve_input_shapes(const std::vector<PortDef>& inputs, const ImportOptions& options,
                                 std::optional<int64_t> fallback = {}, int64_t batch = 1);

// A batch is called so, or else leads a shape and is not called like a length.
bool is_batch(const std::vector<Dimension>& shape, size_t axis);

// An exporter names a derived dimension by its formula, such as "past + fresh" or "2*width - 1". Nothing
// unless the name is such a sum of products, and all its names have a value.
std::optional<Extent> formula_named(const std::string& name,
                                    const std::function<std::optional<Extent>(const std::string&)>& value_of);

}  // namespace graph_tune::onnx_import
