// The selection problem of a graph. Its variables are kernels, tensors, concats and their fields. Every edge
// is 0 or infinite and only says what fits together; all cost is in the steps that choices run.
#pragma once

#include <vector>

#include "graph_tuner/error_limit.h"
#include "graph_tuner/tensor_states.h"

namespace graph_tune {

struct FieldChoice {
  Layout from;  // of the field's home
  Layout slot;
  int candidate = kNoCandidate;  // of the copy; none when the field lies in place
};

struct ConcatField {
  int variable = -1;  // none for an empty field
  std::vector<FieldChoice> choices;
};

struct NodeVariables {
  std::string name;
  std::vector<NodeId> inputs;
  int kernel = -1;  // chooses among NodeChoices::kernels
  int tensor = -1;  // chooses among `states`
  std::vector<TensorState> states;
  std::vector<ConcatField> fields;
};

// A step that is in the plan when its variable makes its choice.
struct Charge {
  int variable = 0;
  int choice = 0;
  int candidate = 0;
  Step::Kind kind = Step::Kind::kKernel;
  double frequency = 1;
};

struct Formulation {
  Config blank;  // all but the nodes
  Choices choices;
  std::vector<Candidate> candidates;
  std::vector<NodeVariables> nodes;
  std::vector<Charge> charges;
  Problem problem;  // with no cost for any choice
  ChoiceErrors errors;
};

Formulation formulate(const Graph& graph, const SelectionOptions& options);

// The config whose plan has exactly the steps that a feasible assignment is charged for, provided that no
// tensor has a copy which it could do without.
Config config_of(const Formulation& formulation, const std::vector<int>& assignment,
                 std::span<const Price> prices);
// Its precision, for the options that were formulated.
Precision precision_of(const Formulation& formulation, const EncodingOptions& options,
                       const std::vector<int>& assignment, std::span<const Price> prices);

}  // namespace graph_tune
