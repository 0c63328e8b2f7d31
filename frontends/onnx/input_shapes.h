// Fixes the open dimensions of a model's inputs.
#pragma once

#include "frontends/onnx.h"
#include "frontends/onnx/model.h"

namespace graph_tune::onnx_import {

struct InputShapes {
  std::vector<std::optional<Shape>> shapes;  // for each input; empty while it is open
  std::string still_open;                    // names what is open, and the flags to pass
  std::vector<std::string> notices;
};

// Throws InputError when the options contradict the model or each other. `fallback` fixes whatever they leave
// open.
InputShapes resolve_input_shapes(const std::vector<PortDef>& inputs, const ImportOptions& options,
                                 std::optional<int64_t> fallback = {});

}  // namespace graph_tune::onnx_import
