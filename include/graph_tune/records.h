// Records are everything that tuning has learned, one fact each. docs/records.md has their format.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph_tune/model.h"

namespace graph_tune {

struct Record {
  enum class Kind : uint8_t {
    kTiming,   // `schedule` took `ns`
    kFailure,  // `schedule` could not be timed
    kSearch,   // the search of a computation or of a network ended, after at most `ns`
    kRace,     // a network's tuning ended with the config that `layouts` names; `detail` has the winner
    kStep,     // `schedule` took `ns` as a step of the network that `detail` names
    kReset,    // the computation's timings up to `time_ms` no longer count
    kProbe,    // `detail` has the machine's rates, or the extents that a model was timed at
    kLayer,    // of version 0.2, and no longer used: a layer's time and error in one encoding
  };
  enum class Failure : uint8_t {
    kNone,
    kCompile,  // these three are the schedule's fault, and ban it
    kCrash,
    kWrong,
    kTimeout,  // after `ns`; the second bans the schedule, until a longer time is allowed
    kBuild,    // the user's build function failed; a later run tries again
    kLost,     // the worker was killed from outside or ran out of memory; likewise
  };

  Kind kind = Kind::kTiming;
  std::string computation;  // what is computed, whatever the layouts
  std::string layouts;      // of the operands and the result: "NHWC>NCHW8c"
  std::string schedule;
  std::string target;  // the CPU model and its features
  int threads = 1;
  int codegen = 0;  // version of the code generator
  int64_t ns = 0;
  bool checked = false;  // the output matched the reference; no other timing is ever selected
  Failure failure = Failure::kNone;
  std::string detail;      // of a failure: its message
  int64_t time_ms = 0;     // when it was made, since 1970
  bool disturbed = false;  // other programs took the cores meanwhile; the next tuning measures again

  bool operator==(const Record&) const = default;
};

// One line of JSON without its newline, and back. Parsing throws InputError.
std::string to_string(const Record& record);
Record parse_record(std::string_view text);

std::string to_string(Record::Kind kind);        // "timing"
std::string to_string(Record::Failure failure);  // "crash"

// An append-only list of records, in memory or in a file. Copies share the list.
class Records {
 public:
  // Held in memory alone.
  Records();

  // The file is made if it is missing, and other processes may append to it too. A file that holds
  // something else is refused with InputError and left untouched. An AutoTVM log is only read: new records
  // go to a file beside it, which path() and a warning name.
  static Records open(const std::string& path, const Warn& warn = {});
  // The file must exist and is never written; appended records stay in memory.
  static Records read(const std::string& path, const Warn& warn = {});

  // When this returns, the record outlives the process. Throws InputError if the write fails.
  void append(const Record& record);
  // Visits the records in order. The first visit warns of each line that it skips.
  void for_each(const std::function<void(const Record&)>& visit) const;
  // The file that append() writes, or "".
  const std::string& path() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// The fastest checked timing of each computation, layouts, target and thread count, in that order. A newer
// code generator's timing beats any of an older one. Timings before a reset are left out. An AutoTVM log
// gives its fastest hints.
std::vector<Record> best_records(const Records& records);

// Appends the records of `from` that `into` lacks, and returns their number.
int64_t merge_records(const Records& from, Records& into);

}  // namespace graph_tune
