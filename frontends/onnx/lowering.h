// Walks a model's nodes and lowers each through the operator table, expanding function calls and constant
// branches on the way. It goes on past what is unsupported, so as to find all of it.
#pragma once

#include "frontends/onnx/findings.h"
#include "graph/graph.h"

namespace graph_tune::onnx_import {

struct Lowered {
  std::optional<Graph> graph;  // unless something is unsupported or an input's shape is open
  Findings unsupported;
};

// The model has passed check_structure(). Throws InputError, naming the node.
Lowered lower_model(const ModelDef& model, const std::vector<std::optional<Shape>>& input_shapes,
                    int64_t max_folded_bytes);

}  // namespace graph_tune::onnx_import
