// The estimate of a whole step, from what its algorithms say of one task of each stage.
#include <algorithm>
#include <cmath>

#include "algorithms/algorithms.h"
#include "algorithms/scheduling/knobs.h"
#include "algorithms/scheduling/task_share.h"

namespace graph_tune {

namespace {

constexpr double kMeetingNs = 700;  // for the threads to start a step and to meet after it

double stage_cycles(const TaskShare& task) {
  return task.facts.result_bytes == 0 ? 0 : task.schedule.algorithm().cycles(task);
}

double chain_cycles(const std::vector<StageFacts>& stages, const Schedule& schedule, const Target& target,
                    const Rates& rates) {
  const StageFacts& last = stages.back();
  const double own_rows = real(ceil_div(last.images * last.rows, schedule.pixel_splits));
  const double strips = std::max(std::ceil(own_rows / schedule.strip), own_rows / real(last.rows));
  double share = own_rows / real(last.images * last.rows);
  double cycles = 0;
  double footprint = 0;
  double weights = 0;
  double traffic = 0;
  for (size_t i = stages.size(); i-- > 0;) {
    const StageFacts& p = stages[i];
    cycles +=
        stage_cycles({p, schedule.stages[i], target, rates, share, 1, strips, i > 0, i + 1 < stages.size()});
    // Neighbouring tasks both compute the rows that their windows share.
    const double halo = real(std::max<int64_t>(0, p.window[1].size - p.window[1].stride)) /
                        real(p.images * p.rows * p.window[1].stride);
    if (schedule.pixel_splits > last.images) share += halo * (schedule.pixel_splits > 2 ? 1 : 0.5);
    footprint += p.input_bytes * (share / strips + halo);
    weights += p.packed ? p.weight_bytes : p.weight_bytes / real(p.images);
    if (i > 0) traffic += 2 * p.input_bytes * share;
  }

  if (strips > 1 && stages[0].waits_for_input() && stages[0].input_bytes > real(target.l2_bytes) &&
      std::ranges::any_of(schedule.stages, fetches_next_block)) {
    cycles -= 0.1 * stages[0].input_bytes * share / rates.l3;
  }
  const TaskShare whole{last, schedule.stages.back(), target, rates};
  return cycles + whole.reread(traffic + weights * (strips - 1), footprint + weights);
}

double lone_cycles(const StageFacts& facts, const Schedule& schedule, const Target& target,
                   const Rates& rates, int threads) {
  const int64_t pieces = std::max<int64_t>(1, schedule.stages[0].algorithm().pieces(facts));
  const double share = real(ceil_div(pieces, schedule.pixel_splits)) / real(pieces);
  const double cycles =
      stage_cycles({facts, schedule.stages[0], target, rates, share, schedule.channel_splits});
  // Threads that split the channels read input that other cores wrote.
  const bool reads_from_others = threads > 1 && schedule.pixel_splits < threads;
  return cycles + (reads_from_others ? 0.25 * facts.input_bytes * share / rates.l3 : 0);
}

}  // namespace

double estimate_ns(const std::vector<StageFacts>& stages, const Schedule& schedule, const Target& target,
                   const Rates& rates, int threads) {
  if (schedule.lanes > 0 && schedule.lanes != target.lanes) {
    const double pace = target.splits_vectors() ? 2 : 1;
    return estimate_ns(stages, schedule, target.with_lanes(schedule.lanes),
                       {rates.cycles_per_ns * pace, rates.l2 / pace, rates.l3 / pace, rates.memory / pace},
                       threads);
  }
  const int64_t tasks = int64_t{schedule.pixel_splits} * schedule.channel_splits;
  const double cycles = stages.size() > 1 ? chain_cycles(stages, schedule, target, rates)
                                          : lone_cycles(stages[0], schedule, target, rates, threads);
  return 1 + real(ceil_div(tasks, threads)) * cycles / rates.cycles_per_ns + (tasks > 1 ? kMeetingNs : 0);
}

}  // namespace graph_tune
