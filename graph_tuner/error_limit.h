// Solves a problem under a limit on error, by Lagrangian relaxation: the solver minimises time plus a
// multiple of the error, and the multiplier is searched for.
#pragma once

#include <functional>

#include "graph_tuner/problem.h"

namespace graph_tune {

// An error for each choice of each variable. Those of an assignment add up.
using ChoiceErrors = std::vector<std::vector<double>>;

struct LimitedAssignment : Assignment {
  double error = 0;
  // The time and the error of each assignment that was found on the way, from the least error to the most.
  std::vector<std::pair<Cost, double>> frontier;
};

double error_of(const ChoiceErrors& errors, const std::vector<int>& choices);

// The fastest assignment within the limit that some multiplier gives, or else the one with the least error.
// Its cost is time alone. If the bounds of `solve` are true, none within the limit is under its lower bound.
LimitedAssignment solve_within(const Problem& problem, const ChoiceErrors& errors, double limit,
                               const std::function<Assignment(const Problem&)>& solve);

}  // namespace graph_tune
