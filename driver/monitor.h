// A tuning's clock, and its line to the caller.
#pragma once

#include <cmath>
#include <set>
#include <string>

#include "graph_tune/tune.h"
#include "support/stopwatch.h"

namespace graph_tune {

class Monitor {
 public:
  explicit Monitor(const TuneOptions& options) : options_(options) {}

  const TuneOptions& options() const { return options_; }
  bool may_measure() const { return options_.budget_s != 0 && options_.trials != 0; }
  double seconds() const { return watch_.seconds(); }
  void restart_clock() { watch_ = {}; }
  double seconds_left() const { return options_.budget_s.value_or(INFINITY) - seconds(); }

  void warn(const std::string& message) {
    if (options_.warn && warnings_.insert(message).second) options_.warn(message);
  }
  // Tells the caller of `progress`. Throws Interrupted if the caller has cancelled.
  void report() {
    if (options_.cancelled && options_.cancelled()) throw Interrupted();
    progress.elapsed_s = seconds();
    if (options_.progress) options_.progress(progress);
  }
  void enter_phase(const std::string& phase) {
    progress.phase = phase;
    progress.left_s = 0;
    report();
  }

  Progress progress;

 private:
  const TuneOptions& options_;
  Stopwatch watch_;
  std::set<std::string> warnings_;
};

}  // namespace graph_tune
