// What the phases of one tuning share: the model's choices, what the records say of them, and the caller.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph_tune/tune.h"
#include "graph_tuner/selection.h"
#include "kernel_tuner/search/task_table.h"
#include "support/stopwatch.h"

namespace graph_tune {

// Throws InputError on a value that is out of range or unknown.
void validate(const TuneOptions& options);

// Every computation of a single node, in the order of the graph.
std::vector<TuningTask> tasks_of(const Graph& graph);

struct Session {
  using CostOf = std::function<double(const KernelTask&)>;
  using ScheduleOf = std::function<std::optional<Schedule>(const KernelTask&)>;

  // Reads the records, but estimates nothing yet. A `given` platform takes the place of the options'.
  Session(const Model& model, Records& records, const TuneOptions& options,
          const std::optional<Platform>& given = {});

  // For Selection. Without `schedule_of`, a config that is solved from these is good for its cost alone.
  std::vector<Price> prices(const CostOf& cost_of, const ScheduleOf& schedule_of = {}) const;
  // The steps of a solution that run each task.
  std::map<int, int> uses_of(const Solution& solution) const;

  void append(const Record& record);
  void warn(const std::string& message) const;
  // Tells the caller of `progress`. Throws Interrupted if the caller has cancelled.
  void report();
  void enter_phase(const std::string& phase);

  Stopwatch watch;
  const Graph& graph;
  const Graph& imported;
  Records& records;
  const TuneOptions& options;
  Platform platform;
  SolverKind solver;
  Selection selection;
  History history;
  TaskTable tasks;
  std::vector<int> task_numbers;  // of the selection's candidates
  size_t weights_bytes = 0;
  // The `computation` of the records about the whole network: of its step times, which hold
  // whatever the options; of its races; and of this kind of search.
  std::string graph_key;
  std::string network_key;
  std::string search_key;
  Progress progress;
};

}  // namespace graph_tune
