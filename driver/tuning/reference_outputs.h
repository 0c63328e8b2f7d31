// What a network's outputs should be, by the reference evaluator on the graph as it was imported.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "driver/monitor.h"
#include "graph/graph.h"

namespace graph_tune {

// Ends a warning about the check.
const char* advice_on_inputs(const TuneOptions& options);

class ReferenceOutputs {
 public:
  // Gives up, with a warning, once the evaluator turns out to need too much of the budget. Throws InputError
  // on an index out of range.
  ReferenceOutputs(const Graph& imported, Monitor& monitor, std::vector<Tensor> inputs);

  // After it has given up, it is told to expect the outputs of exact algorithms.
  bool is_known() const { return expected_.has_value(); }
  void expect(std::vector<Tensor> outputs);

  // Of the worst output that can be judged, as a share of its largest magnitude, beyond its rounding_noise().
  // None can if they are all NaN.
  std::optional<double> error_of(std::span<const Tensor> outputs) const;

  // Finds the outputs with an error above `limit` that one rounding of the inputs and of each result would
  // move about as far, or that jump as far when a few hundred do, as the order of two near scores may. It
  // warns of them, and no longer judges them.
  void excuse_sensitive(std::span<const Tensor> outputs, double limit);

 private:
  std::vector<Tensor> evaluate(float perturbation, double seconds) const;

  const Graph& imported_;
  Monitor& monitor_;
  std::vector<Tensor> inputs_;
  std::optional<std::vector<Tensor>> expected_;
  std::vector<bool> says_nothing_;  // of each output
  std::vector<bool> is_excused_;
  std::vector<double> noise_;
};

}  // namespace graph_tune
