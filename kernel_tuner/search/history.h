// What the records say about a network and its computations on one platform, in whatever order they come.
// Only the fastest trials of a workload are kept whole, so its size is bounded by the schedule spaces,
// however many records there are.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph_tune/records.h"
#include "kernel_tuner/runner/job.h"
#include "plan/rates.h"

namespace graph_tune {

struct Trial {
  std::string schedule;
  uint64_t hash = 0;  // of `schedule`
  int64_t ns = 0;
  bool checked = false;
};

// Schedules are known by short_digest() of their text.
struct WorkloadHistory {
  std::vector<Trial> fastest;  // in no order; none is banned
  std::unordered_set<uint64_t> timed;
  std::unordered_set<uint64_t> banned;
  std::unordered_set<uint64_t> timed_out_once;
  std::map<std::string, int64_t> steps;  // by schedule, the least time inside this network
  bool was_hindered = false;             // a schedule failed, and was not banned for it
  bool has_faulted = false;              // a schedule crashed, or did not compile
};

struct ComputationHistory {
  std::map<std::string, WorkloadHistory> workloads;  // by layouts
  std::map<std::string, Record> hints;               // by layouts, the best timing that does not count
  bool searched = false;
  bool disturbed = false;
  int64_t reset_ms = INT64_MIN;
  std::optional<int64_t> latest_ms;  // of the records that a reset would void

  int64_t trials() const;
};

// The key of the probe that holds the machine's rates.
constexpr char kRatesProbe[] = "machine";

struct NetworkHistory {
  std::string key;                   // of the graph
  std::string search_key;            // of the graph and the options of this search
  int64_t searched_ns = -1;          // the longest such search that ended
  std::map<std::string, bool> lost;  // of each config that a tuning ended with: whether it lost its race
  std::optional<Rates> rates;
};

class History {
 public:
  History(Records records, const Platform& platform, double timeout_s);

  // Only records of computations that were asked for are kept. References stay valid.
  ComputationHistory& of(const std::string& computation) { return computations_[computation]; }
  const NetworkHistory& network() const { return network_; }
  void read(NetworkHistory keys);
  void add(const Record& record);
  // Adds it to the records too.
  void append(Record record);
  // Makes hints of the computations' timings, so that they are measured again.
  void reset(const std::set<std::string>& computations);

  // Whether the record was made on this platform, by this code generator, and after its computation's reset.
  bool counts(const Record& record) const;
  Record new_record(Record::Kind kind, std::string computation, int64_t ns = 0) const;

 private:
  void add_to_network(const Record& record);
  int64_t reset_ms(const std::string& computation) const;

  Records records_;
  Record blank_;
  double timeout_s_;
  std::unordered_map<std::string, ComputationHistory> computations_;
  NetworkHistory network_;
  int64_t last_reset_ms_ = INT64_MIN;  // of any computation, which voids what is known of the network
  bool is_stale_ = false;              // a reset came after records that it may void
};

}  // namespace graph_tune
