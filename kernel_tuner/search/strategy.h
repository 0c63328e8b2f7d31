// A strategy picks the schedules to measure next. A new one is a file and a line in strategy.cpp's table.
#pragma once

#include <random>
#include <span>
#include <string>
#include <vector>

#include "kernel_tuner/search/task_table.h"

namespace graph_tune {

struct SearchState {
  const KernelTask& task;
  std::span<const Timing> timings;           // the fastest first; may be empty
  std::span<const Schedule* const> untried;  // the lowest estimate first; not empty
  const SpaceOptions& options;
  std::mt19937_64& random;
};

// Gives up to `count` distinct members of `state.untried`, and at least one.
using Strategy = std::vector<const Schedule*>(const SearchState& state, size_t count);

Strategy genetic_strategy;
Strategy guided_strategy;

// Throws InputError on an unknown name.
Strategy* find_strategy(const std::string& name);

}  // namespace graph_tune
