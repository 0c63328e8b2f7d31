// The loop of solving and measuring. The solver runs on hopeful costs, and what its plan uses is measured; so
// time goes only to the choices in or near the best plan.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "driver/monitor.h"
#include "driver/tuning/network_tasks.h"
#include "kernel_tuner/search/kernel_search.h"

namespace graph_tune {

class Measurer {
 public:
  // `settled` names the computations that came from the library.
  Measurer(NetworkTasks& network, Monitor& monitor, std::set<std::string> settled);

  // Searches unless the records say that as long a search has ended, and returns whether it did. Leaves
  // `reserve_s` of a budget unspent.
  bool search(double reserve_s);
  // Measures what the solver's plan lacks, in the time that is left.
  void complete(SolverKind solver);
  const SearchSummary& summary() const { return summary_; }

 private:
  void begin();
  double default_seconds() const;
  void start_clock(double seconds);
  double share_spent() const;
  void run_phase(Round round, SolverKind solver, double until);
  void record_end(double granted_s);

  NetworkTasks& network_;
  Monitor& monitor_;
  const TuneOptions& options_;
  std::set<std::string> settled_;
  std::optional<KernelSearch> kernels_;
  double start_s_ = 0;  // on the monitor's clock
  double allowed_s_ = 0;
  SearchSummary summary_;
};

// The baselines that the options ask for.
std::vector<SolverKind> baselines_of(const TuneOptions& options);

}  // namespace graph_tune
