// Walks a model's nodes and lowers each through the operator table, expanding function calls on the way.
// It goes on past what is unsupported, so as to find all of it.
#pragma once

#include "frontends/onnx/findings.h"
#include "graph/graph.h"

namespace graph_tune::onnx_import {

struct Lowered {
  std::optional<Graph> graph;  // unless something is unsupported or an input's shape is open
  Findings unsupported;
  // What it says about the open dimensions. As the builder has the first two.
  std::vector<op::Control> requirements;
  std::vector<std::pair<Extent, Extent>> matches;
  Extents needed_fixed;
};

// The model has passed check_structure(). Throws InputError, naming the node.
Lowered lower_model(const ModelDef& model, const std::vector<std::optional<Extents>>& input_shapes,
                    int64_t max_folded_bytes);

}  // namespace graph_tune::onnx_import
