// What the choice of encodings rests on: each layer's options with their times and harms, and the scales.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "driver/precision/segments.h"
#include "driver/tuning/monitor.h"
#include "graph_tuner/trade.h"

namespace graph_tune {

struct StudiedLayer {
  NodeId id = 0;
  int tensor = 0;                   // its data, as the trade numbers it
  std::vector<Encoding> encodings;  // of the trade's options; fp32 is the first
};

struct Study {
  // Lists the options, without costs. `network` is `open` at fixed shapes.
  Study(const Graph& network, const Graph& open, const SpaceOptions& space);

  // With an encoding for each layer.
  Precision precision_of(std::span<const Encoding> encodings) const;
  Precision precision_of(const TradePlan& plan) const;
  // Every layer that has the encoding takes it.
  Precision all_in(const Encoding& encoding) const;
  std::vector<NodeId> layer_ids() const;

  const Graph& graph;
  int byte_weights_limit;
  std::vector<StudiedLayer> layers;
  TradeProblem trade;
  std::vector<std::array<Scaling, kNarrowForms>> scalings;  // by tensor
  Cost other_ns = 0;                                        // of the steps that are no such layers
};

// Sets the scalings, and returns float32's outputs for every sample.
std::vector<Tensors> calibrate(Study& study, Segments& segments, const Samples& samples, Monitor& monitor);

// Sets the harms.
void measure_harms(Study& study, Segments& segments, const Workshop& workshop, const Samples& samples,
                   std::span<const Tensors> expected, Monitor& monitor);

// Sets the times. Without `measures` they are estimates for `space`.
void time_options(Study& study, const Workshop& workshop, const Tensors& inputs, bool measures,
                  Monitor& monitor, const SpaceOptions& space);

// Times and harms in records. `blank` is a record of the study.
struct Recalled {
  bool harms = false;
  bool times = false;
};
Recalled recall(Study& study, const Records& records, const Record& blank);
void record(const Study& study, Records& records, const Record& blank, bool with_times);

}  // namespace graph_tune
