// Runs one job inside the worker. Every schedule gets a short timing, and clear losers no more. Those that
// may become the best are checked against the reference, and then timed at length. Rivals always take turns,
// and times are corrected by the drift of the job's anchors, so that a busy moment favours nobody.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kernel_tuner/runner/builder.h"
#include "kernel_tuner/runner/fixture.h"
#include "runtime/thread_pool.h"
#include "support/stopwatch.h"

namespace graph_tune {

// What a worker keeps from job to job.
struct WorkerState {
  Activity& activity;
  FixtureCache fixtures;
  WeightPool weights;
  std::shared_ptr<runtime::ThreadPool> pool;
  bool disturbed = false;
  std::optional<Stopwatch> since_probe;  // that found it so, or not
};

// One record for each schedule.
std::vector<Record> measure_job(const Job& job, CandidateBuilder& builder, WorkerState& state);

}  // namespace graph_tune
