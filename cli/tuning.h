// What the main form and `tune` share: the flags of a search, and its progress on stderr.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "graph_tune/tune.h"

namespace graph_tune::cli {

Flags search_flags();
// Reads those flags and the machine's, but for --tasks.
TuneOptions search_options(const Arguments& arguments);
// The numbers in --tasks. As in tvmc, a range may leave out either end: "-2,7-".
std::vector<int> chosen_tasks(const Arguments& arguments, const Model& model);

// Opens `path`, and copies into it what --tuning-records adds.
Records open_records(const std::string& path, const Model& model, const Arguments& arguments);

// A file in the current folder: the stem of MODEL, and then `suffix`.
std::string beside_work(const Arguments& arguments, const std::string& suffix);

// --library, or else GRAPH_TUNE_LIBRARY, or "".
std::string library_path(const Arguments& arguments);

// A bar that is redrawn on a terminal, and a plain line now and then elsewhere.
class ProgressDisplay {
 public:
  // Takes over the options' progress and warnings, and has Ctrl-C cancel the tuning.
  explicit ProgressDisplay(TuneOptions& options);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { erase(); }

  void erase();

 private:
  void show(const Progress& progress);

  bool redraws_;
  bool is_drawn_ = false;
  std::string phase_;
  double shown_s_ = 0;
};

}  // namespace graph_tune::cli
