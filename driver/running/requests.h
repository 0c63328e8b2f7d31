// What the shapes of a request mean for a model whose dimensions are open.
#pragma once

#include "driver/cache/model_cache.h"
#include "graph_tune/model.h"

namespace graph_tune {

// Of the tensors that are the model's inputs. Throws InputError on one that is missing, or whose shape is not
// as the model declares it.
NamedShapes checked_shapes(const ModelFacts& facts, const NamedTensors& tensors);

// Where a name of the model's stands for two extents, or else "". Some exporters give unrelated dimensions
// one name, so that alone is no error.
std::string disagreement(const ModelFacts& facts, const NamedShapes& shapes);

// Shapes that many a model takes. Nothing where it leaves a rank open.
std::optional<NamedShapes> usual_shapes(const ModelFacts& facts);

// Whether the shape has the declared rank, and the extents that are fixed there.
bool fits(const DeclaredTensor& declared, const Shape& shape);

}  // namespace graph_tune
