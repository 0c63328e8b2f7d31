// What selection needs to choose encodings: those that each layer may take, the scalings of their data, and
// the error that each causes.
#pragma once

#include <set>

#include "driver/calibration/observation.h"
#include "driver/calibration/output_parts.h"
#include "driver/calibration/stepper.h"
#include "driver/monitor.h"
#include "graph_tuner/encodings.h"

namespace graph_tune {

using EncodingPins = std::map<std::string, Encoding>;

// Without scalings and errors. Throws InputError on a pin that cannot hold.
EncodingOptions offer_encodings(const Model::Impl& model, const Observation& observation,
                                const Target& target, bool winograd, const EncodingPins& pins);

struct Calibration {
  std::vector<Tensors> expected;               // float32's outputs, by sample
  std::map<NodeId, std::set<size_t>> samples;  // by layer: those that reach it
};

// Sets the scalings and the rounded weights. A layer that no sample reaches keeps only float32. Throws
// BadSample.
Calibration calibrate(EncodingOptions& options, Stepper& stepper, const Samples& samples, Monitor& monitor);

// Sets the errors.
void measure_sensitivity(EncodingOptions& options, Stepper& stepper, const Samples& samples,
                         const Calibration& calibration, const OutputParts& parts, Monitor& monitor);

}  // namespace graph_tune
