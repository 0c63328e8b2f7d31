// The schedules worth trying for a workload, and what each should cost.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/symbols.h"
#include "plan/rates.h"
#include "plan/schedule.h"
#include "plan/target.h"
#include "plan/workload.h"

namespace graph_tune {

struct SpaceOptions {
  Target target;
  int threads = 1;
  int max_inexactness = kAnyInexactness;  // 0 leaves only exact schedules
  Rates rates;
  // The best schedule with these lanes that is known for a stage_workload(), if any. A chain's schedules are
  // built around these.
  std::function<std::optional<Schedule>(const Workload&, int lanes)> best_known;
};

// Legal schedules, the lowest estimate first; up to a few thousand. Empty unless is_supported(workload).
std::vector<Schedule> schedule_space(const Workload& workload, const SpaceOptions& options);

// What runs untuned: a schedule at or near the head of the space, found in a small part of the time. It
// needs no timing, unless it is a chain's and takes that from a stage's best.
std::optional<Schedule> default_schedule(const Workload& workload, const SpaceOptions& options);

// Likewise, among those that pack their weights as `other` does.
Schedule best_packed_like(const Workload& workload, const Schedule& other, const SpaceOptions& options);

// For a workload whose extents vary: `typical`, and for sizes far from the typical one, the schedules with
// its packing that should be clearly faster. `observed` overrides the typical values of some symbols.
std::vector<SizedSchedule> sized_schedules(const Workload& workload, const Schedule& typical,
                                           const SpaceOptions& options, const SymbolValues& observed);

// A schedule as a row of numbers, equally long for all schedules of a workload: of each stage its algorithm
// and every knob that there is, and then the step's own settings.
std::vector<int> knobs_of(const Schedule& schedule);

// The analytical estimate of a legal schedule, in nanoseconds.
double estimate_ns(const Workload& workload, const Schedule& schedule, const SpaceOptions& options);

}  // namespace graph_tune
