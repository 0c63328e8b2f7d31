#include "plan/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "plan/algorithm.h"

namespace graph_tune {

namespace {

template <class Counts>
bool agree(const StageSchedule& a, const StageSchedule& b, const Counts& counts) {
  return &a.algorithm() == &b.algorithm() && std::ranges::all_of(a.algorithm().knobs, [&](const Knob* knob) {
    return !counts(knob->kind) || a[*knob] == b[*knob];
  });
}

// The knob that makes the stage inexact, if one does.
const Knob* inexact_knob(const StageSchedule& stage) {
  for (const Knob* knob : stage.algorithm().knobs) {
    if (knob->inexactness > 0 && stage[*knob] != 0) return knob;
  }
  return nullptr;
}

}  // namespace

StageSchedule::StageSchedule(const Algorithm& algorithm)
    : algorithm_(&algorithm), values_(algorithm.knobs.size()) {}

bool StageSchedule::has(const Knob& knob) const { return std::ranges::count(algorithm_->knobs, &knob) > 0; }

size_t StageSchedule::place_of(const Knob& knob) const {
  const size_t place = std::ranges::find(algorithm_->knobs, &knob) - algorithm_->knobs.begin();
  if (place == values_.size())
    throw std::logic_error(fmt::format("{} has no knob {}", algorithm_->name, knob.name));
  return place;
}

StageSchedule StageSchedule::with(const Knob& knob, int value) const {
  StageSchedule changed = *this;
  changed[knob] = value;
  return changed;
}

std::strong_ordering StageSchedule::operator<=>(const StageSchedule& other) const {
  return std::tie(algorithm_->name, values_) <=> std::tie(other.algorithm_->name, other.values_);
}

std::string to_string(const Schedule& schedule) {
  const auto setting = [](std::string_view name, int value, int usual) {
    return value == usual ? "" : fmt::format(" {}={}", name, value);
  };
  std::string text;
  for (const StageSchedule& stage : schedule.stages) {
    text.append(text.empty() ? "" : " | ").append(stage.algorithm().name);
    for (const Knob* knob : stage.algorithm().knobs) text += setting(knob->name, stage[*knob], 0);
  }
  const std::string step =
      setting("strip", schedule.strip, 0) + setting("pixel_splits", schedule.pixel_splits, 1) +
      setting("channel_splits", schedule.channel_splits, 1) + setting("lanes", schedule.lanes, 0);
  return step.empty() ? text : text + ";" + step;
}

std::vector<SizedSchedule> by_nearest_size(std::vector<SizedSchedule> schedules) {
  std::vector<SizedSchedule> ranges;
  double previous = 0;
  for (auto& [size, schedule] : schedules) {
    const double before = std::exchange(previous, static_cast<double>(size));
    if (ranges.empty() || (before < previous && ranges.back().schedule != schedule))
      ranges.push_back({static_cast<int64_t>(std::ceil(std::sqrt(before * previous))), std::move(schedule)});
  }
  return ranges;
}

Schedule packing_like(const Schedule& other, Schedule schedule) {
  if (std::exchange(schedule.lanes, other.lanes) != other.lanes) schedule.stages = other.stages;
  for (size_t i = 0; i < schedule.stages.size(); ++i) {
    StageSchedule& stage = schedule.stages[i];
    if (&stage.algorithm() != &other.stages[i].algorithm()) {
      stage = other.stages[i];
    } else if (const auto packed_like = stage.algorithm().packed_like) {
      stage = packed_like(other.stages[i], stage);
    }
  }
  return schedule;
}

bool shares_code(const Schedule& a, const Schedule& b) {
  return a.lanes == b.lanes &&
         std::ranges::equal(a.stages, b.stages, [](const StageSchedule& x, const StageSchedule& y) {
           return agree(x, y, [](Knob::Kind kind) { return kind != Knob::Kind::kBlock; });
         });
}

bool shares_tile(const Schedule& a, const Schedule& b) {
  return std::ranges::equal(a.stages, b.stages, [](const StageSchedule& x, const StageSchedule& y) {
    return agree(x, y, [](Knob::Kind kind) { return kind == Knob::Kind::kSize; });
  });
}

bool shares_variant(const StageSchedule& a, const StageSchedule& b) {
  return agree(a, b, [](Knob::Kind kind) { return kind == Knob::Kind::kVariant; });
}

bool shares_variant(const Schedule& a, const Schedule& b) {
  return a.lanes == b.lanes && std::ranges::equal(a.stages, b.stages, [](const auto& x, const auto& y) {
           return shares_variant(x, y);
         });
}

bool needs_timing(const Schedule& schedule) {
  return schedule.lanes != 0 || std::ranges::any_of(schedule.stages, [](const StageSchedule& stage) {
           return std::ranges::any_of(stage.algorithm().knobs, [&](const Knob* knob) {
             return knob->needs_timing && stage[*knob] != 0;
           });
         });
}

bool is_exact(const Schedule& schedule) { return inexact_algorithm(schedule).empty(); }

int inexactness(const Schedule& schedule, const Workload& workload) {
  int worst = 0;
  for (size_t i = 0; i < std::min(schedule.stages.size(), workload.stages.size()); ++i) {
    const StageSchedule& stage = schedule.stages[i];
    if (const auto judge = stage.algorithm().inexactness)
      worst = std::max(worst, judge(workload.stages[i].op, stage));
    if (const Knob* knob = inexact_knob(stage)) worst = std::max(worst, knob->inexactness);
  }
  return worst;
}

std::string_view inexact_algorithm(const Schedule& schedule) {
  for (const StageSchedule& stage : schedule.stages) {
    if (stage.algorithm().inexactness != nullptr) return stage.algorithm().name;
    if (const Knob* knob = inexact_knob(stage)) return knob->name;
  }
  return {};
}

}  // namespace graph_tune
