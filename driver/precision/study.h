// What the choice of encodings rests on: each layer's options with their times and harms, and the scales.
#pragma once

#include <array>
#include <set>
#include <span>
#include <vector>

#include "driver/precision/output_parts.h"
#include "driver/precision/stepper.h"
#include "driver/tuning/monitor.h"
#include "graph_tuner/trade.h"

namespace graph_tune {

struct StudiedLayer {
  NodeId id = 0;
  int tensor = 0;                   // its data, as the trade numbers it
  std::vector<Encoding> encodings;  // of the trade's options; fp32 is the first
  std::set<size_t> samples;         // the calibrating ones that reach it
};

struct Study {
  // Lists the options, without costs. `samples` has the open dimensions of those that are tuned for.
  Study(const Graph& network, std::span<const SymbolValues> samples, const SpaceOptions& space);

  // With an encoding for each layer.
  Precision precision_of(std::span<const Encoding> encodings) const;
  Precision precision_of(const TradePlan& plan) const;
  // Every layer that has the encoding takes it.
  Precision all_in(const Encoding& encoding) const;

  const Graph& graph;
  int byte_weights_limit;
  std::vector<StudiedLayer> layers;
  TradeProblem trade;
  std::vector<std::array<Scaling, kNarrowForms>> scalings;  // by tensor
  Cost other_ns = 0;                                        // of the steps that are no such layers
};

// Sets the scalings, and returns float32's outputs for every sample. A layer that no sample reaches keeps
// only fp32.
std::vector<Tensors> calibrate(Study& study, Stepper& stepper, const Samples& samples, Monitor& monitor);

// Sets the harms.
void measure_harms(Study& study, Stepper& stepper, const Workshop& workshop, const Samples& samples,
                   std::span<const Tensors> expected, const OutputParts& parts, Monitor& monitor);

// Of the inputs that the precision's scaled tensors depend on.
std::vector<InputRange> input_ranges(const Graph& graph, const Precision& precision, const Samples& samples);

// A request, and the share of all that it stands for.
using WeightedRequest = std::pair<Tensors, double>;
// Sets the times, as means over the requests. Without `measures` they are estimates for `space`.
void time_options(Study& study, const Workshop& workshop, std::span<const WeightedRequest> requests,
                  bool measures, Monitor& monitor, const SpaceOptions& space);

// Times and harms in records. `blank` is a record of the study.
struct Recalled {
  bool harms = false;
  bool times = false;
};
Recalled recall(Study& study, const Records& records, const Record& blank);
void record(const Study& study, Records& records, const Record& blank, bool with_times);

}  // namespace graph_tune
