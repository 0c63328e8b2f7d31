// What a config makes of a model: its steps, what they cost, and why each is as it is.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph_tune/network.h"
#include "graph_tune/records.h"

namespace graph_tune {

// The best other choice for a kernel.
struct RunnerUp {
  std::string computation;
  std::string layouts;
  std::string algorithm;
  double extra_ms = 0;  // for the whole network, with all else adapted to it; negative if it is better
  bool measured = false;
};

// `ms` is predicted: the step's own timing in the records, or else an estimate.
struct ExplainedStep : StepProfile {
  std::string algorithm;           // those of a chain are joined by "+"
  std::vector<std::string> fused;  // the earlier nodes of a chain
  bool measured = false;
  std::optional<RunnerUp> runner_up;
  std::string reason;    // why a transform or a copy is there, or why a layer is not narrower
  std::string encoding;  // of a kernel, if the config was tuned with an error budget
};

// A box in a drawing of the network.
struct ExplainedNode {
  // "input", "constant", "kernel", "transform", "copy", "concat", "slice", "reshape", "transpose", "output"
  std::string kind;
  std::string name;
  TensorType type;
  std::string layout;
  std::vector<int> inputs;  // earlier nodes
  int concat = -1;          // the node in whose buffer this one writes
  int step = -1;
  std::string encoding;  // as a step has it
};

struct Explanation {
  std::string model;
  std::string cpu;
  int threads = 1;
  double predicted_ms = 0;
  std::vector<ExplainedStep> steps;  // in the order in which they run
  std::vector<ExplainedNode> nodes;
  // Of a config that was tuned with an error budget. `trade` has the predicted error and milliseconds of the
  // plans that other budgets lead to.
  std::optional<double> max_error;
  double precision_error = 0;
  std::vector<std::pair<double, double>> trade;
  // The mean number of tokens in the requests that `trade` times. 0 unless its errors are KL divergences.
  double tokens = 0;

  std::vector<NamedShapes> shapes;  // of the inputs, for each sample that the config was tuned for
};

// Measures nothing. Costs are for the config's CPU and thread count. Throws InputError on a bad config.
Explanation explain(const Model& model, const ConfigFile& config, const Records& records = {},
                    const Warn& warn = {});

// The nodes in Graphviz's language.
std::string to_dot(const Explanation& explanation);

}  // namespace graph_tune
