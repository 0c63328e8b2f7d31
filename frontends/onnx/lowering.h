// Walks a model's nodes and lowers each through the operator table, expanding function calls on the way.
// It goes on past what is unsupported, so as to find all of it.
#pragma once

#include "frontends/onnx/findings.h"
#include "graph/builder.h"
#include "graph_tune/survey.h"

namespace graph_tune::onnx_import {

struct Lowered {
  std::optional<Graph> graph;  // unless something is unsupported or an input's shape is open
  Findings unsupported;
  std::vector<Condition> assumptions;  // on the open dimensions, which the graph needs and the model does not
  int lowerings = 1;                   // how often the model was walked

  std::vector<SurveyedNode> nodes;  // from survey_model()
};

// The model has passed check_structure(). Throws InputError, naming the node.
//
// The open dimensions are solved for on the way. A node that changes the solution is lowered again with it,
// and the nodes before it are rewritten. The whole model is lowered again only where an extent turns out to
// be constant after it was used, or must be constant, such as the number of parts of a SplitToSequence.
Lowered lower_model(const ModelDef& model, const std::vector<std::optional<Extents>>& input_shapes,
                    int64_t max_folded_bytes, OpenDimensions dimensions = {});

// Goes on behind each node that it cannot lower, from the values whose shapes the file states. The graph is
// then the supported parts side by side, with inputs and outputs at their borders. An open dimension of such
// a value is that of an input with its name, or else kUsualExtent.
Lowered survey_model(const ModelDef& model, const std::vector<std::optional<Extents>>& input_shapes);
constexpr int64_t kUsualExtent = 64;

}  // namespace graph_tune::onnx_import
