// The config library: the best schedules of many models, and a history of tuning jobs, in one SQLite file
// that several processes may use at once. docs/records.md has its tables.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph_tune/records.h"

namespace graph_tune {

struct TuningJob {
  int64_t id = 0;
  std::string model;
  std::string options;  // JSON text
  std::string started;  // "2026-01-31 12:00:00", in UTC
  double seconds = 0;
  int64_t trials = 0;
  // "finished", "interrupted", "failed: ...", or "unfinished" while running or if killed.
  std::string outcome;
};

// Every member throws InputError when the file is no library or cannot be written.
class ConfigLibrary {
 public:
  // The file is made if it is missing.
  explicit ConfigLibrary(const std::string& path);

  // What a search with the default settings counts as.
  static constexpr double kUsualSearchSeconds = 30;

  // Keeps each checked timing that beats the entry of its computation, layouts, target and thread count, as
  // best_records() judges. They come from a search that was allowed `searched_s`. Returns how many it kept.
  int64_t add(std::span<const Record> records, double searched_s = kUsualSearchSeconds);
  // The longest search that the entry has won or withstood.
  double searched_s(const Record& entry) const;
  // All entries, or those of one computation.
  std::vector<Record> entries(const std::string& computation = "") const;
  // Removes the entries of older code generators and, if `days` is above 0, entries and jobs older than
  // that. Returns how many rows went.
  int64_t prune(double days = 0);

  // Adds a job to the history and returns its id; end_job() stores its seconds, trials and outcome.
  int64_t begin_job(const std::string& model, const std::string& options);
  void end_job(const TuningJob& job);
  std::vector<TuningJob> jobs() const;

 private:
  struct Connection;
  std::shared_ptr<Connection> connection_;
};

}  // namespace graph_tune
