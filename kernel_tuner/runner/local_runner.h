// Runs jobs in a worker process on this machine. When the worker crashes or hangs, the schedule that it was
// at gets a failure record, and a new worker goes on with the others.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph_tune/build.h"
#include "kernel_tuner/runner/job.h"
#include "kernel_tuner/runner/worker_process.h"
#include "support/files.h"

namespace graph_tune {

struct JobEvents {
  // Receives the records of a job as soon as they exist, perhaps in several parts.
  std::function<void(size_t job, const std::vector<Record>& records)> records;
  // Asked many times a second. Returning true, or throwing, abandons the unfinished jobs.
  std::function<bool()> should_stop;
};

using RunJobs = std::function<void(std::vector<Job> jobs, const JobEvents& events)>;

class LocalRunner {
 public:
  LocalRunner(BuildFunction build, int parallel);

  void run(std::vector<Job> jobs, const JobEvents& events);

 private:
  enum class Outcome : uint8_t { kDone, kDied, kHung, kStopped };

  void run_batch(std::vector<Job>& jobs, const JobEvents& events);
  Outcome await_job(const Job& job, const JobEvents& events, std::vector<Record>& records);
  bool link(const Message& request, const JobEvents& events);  // false if told to stop
  std::vector<Record> blame(Job& job, Outcome outcome, bool& build_ahead);

  BuildFunction build_;
  int parallel_;
  int kills_in_a_row_ = 0;
  std::optional<TemporaryFolder> folder_;
  std::optional<WorkerProcess> worker_;
};

}  // namespace graph_tune
