// What a program's requests say about the shapes to tune for.
#pragma once

#include "driver/model.h"

namespace graph_tune {

// The size of a request.
double elements_of(const NamedShapes& shapes);
// The larger size over the smaller.
double size_ratio(const NamedShapes& a, const NamedShapes& b);
// 0 if there are no samples.
size_t nearest_in_size(const std::vector<NamedShapes>& samples, const NamedShapes& shapes);

// The model with the smallest, the median and the largest of the requests as its samples. `all` is as
// LoadOptions has its usage.
Model model_for_usage(const OnnxSource& source, ImportOptions import,
                      const std::map<NamedShapes, double>& all);

}  // namespace graph_tune
