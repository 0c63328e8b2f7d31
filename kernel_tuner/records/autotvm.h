// Reads AutoTVM's logs. Its x86 convolution schedules become hints: records of the target "autotvm", which
// are never selected, but say what to measure first.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "graph_tune/records.h"
#include "plan/schedule.h"
#include "plan/target.h"
#include "plan/workload.h"

namespace graph_tune {

constexpr std::string_view kAutoTvmTarget = "autotvm";

bool is_autotvm_line(std::string_view line);

// Nothing for a failed trial, another task, or a line of version 0.1.
std::optional<Record> autotvm_hint(std::string_view line);

// The `computation` of the hints that fit this workload, or "" if none could.
std::string autotvm_key(const Workload& workload);

// The first exact schedule of `space`, with as much of the register tile of a hint's
// `schedule` as fits the target.
std::optional<Schedule> nearest_to_autotvm(const std::string& hint, std::span<const Schedule> space,
                                           const Target& target);

}  // namespace graph_tune
