// Fixed scales suit only inputs that are like the calibration samples. Larger values are clamped, NaN becomes
// a number, and on a flat picture the rounding errors of all pixels add up. A request whose inputs leave the
// range of the samples therefore runs in float32.
#pragma once

#include <cfloat>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph_tune/tensor.h"

namespace graph_tune {

// As runtime/input_bounds.h checks it.
struct InputRange {
  std::string name;
  int axis = -1;
  std::vector<float> least = {-FLT_MAX};
  std::vector<float> most = {FLT_MAX};
  double least_variation = 0;
  double most_variation = FLT_MAX;
};

// Whether inputs of this type are measurements, such as pixels or sound, and not indices or flags.
bool has_range(DType dtype);

struct Scaling;

// With room for further inputs of their kind, as far as `own` does not clamp those. The samples are finite,
// and `own` has the fixed scales of the input itself.
InputRange range_of_samples(const std::string& name, std::span<const Tensor> samples,
                            std::span<const Scaling> own);

// Whether each input that has a range lies within it. One with NaN or infinity never does.
bool is_within(std::span<const InputRange> ranges, const std::map<std::string, Tensor>& inputs);

}  // namespace graph_tune
