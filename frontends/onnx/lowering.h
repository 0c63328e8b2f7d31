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
  // What it says about the open dimensions. As the builder has the first three.
  std::vector<op::Control> requirements;
  std::vector<Match> matches;
  std::vector<Condition> assumptions;
  Extents needed_fixed;

  std::vector<SurveyedNode> nodes;  // from survey_model()
};

// The model has passed check_structure(). Throws InputError, naming the node.
Lowered lower_model(const ModelDef& model, const std::vector<std::optional<Extents>>& input_shapes,
                    int64_t max_folded_bytes, Specialisation specialisation = {});

// Goes on behind each node that it cannot lower, from the values whose shapes the file states. The graph is
// then the supported parts side by side, with inputs and outputs at their borders. An open dimension of such
// a value is that of an input with its name, or else kUsualExtent.
Lowered survey_model(const ModelDef& model, const std::vector<std::optional<Extents>>& input_shapes);
constexpr int64_t kUsualExtent = 64;

}  // namespace graph_tune::onnx_import
