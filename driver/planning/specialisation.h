// A graph with open dimensions may serve fewer shapes than its model: it takes for granted what its samples
// show, such as that two extents which broadcast are equal. A session compiles again for other shapes. What
// cannot do that needs the general graph.
#pragma once

#include "driver/model.h"

namespace graph_tune {

// The shapes that a graph serves. Those that its model refuses may be among them.
struct ServedShapes {
  std::vector<Extents> inputs;
  std::vector<Condition> assumptions;
  // Most assumptions hold unless a dimension is 0. They are kept apart, so that other requests do not pay for
  // them.
  std::vector<Condition> assumptions_if_empty;

  bool contains(std::span<const Shape> shapes) const;
};

struct SpecialisedModel {
  Model model;
  ServedShapes served;
};

// As model_of().
SpecialisedModel specialised_model(const OnnxSource& source, ImportOptions options);

// The model in its original precision, with the same open dimensions, for all shapes that one graph can
// serve.
Model general_model(const Model& model);

}  // namespace graph_tune
