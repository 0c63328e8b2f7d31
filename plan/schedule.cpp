#include "plan/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "graph_tune/error.h"
#include "plan/workload.h"

namespace graph_tune {
namespace {

constexpr std::array<std::string_view, 6> kAlgorithms = {"direct", "winograd", "depthwise",
                                                         "map",    "lookup",   "plain"};

template <class Owner>
struct Knob {
  std::string_view name;
  int Owner::* value;
};

constexpr std::array<Knob<StageSchedule>, 11> kStageKnobs = {{
    {"pixels", &StageSchedule::pixels},
    {"vectors", &StageSchedule::vectors},
    {"spread", &StageSchedule::spread},
    {"unroll", &StageSchedule::unroll},
    {"prefetch", &StageSchedule::prefetch},
    {"lookahead", &StageSchedule::lookahead},
    {"tile_h", &StageSchedule::tile_h},
    {"tile_w", &StageSchedule::tile_w},
    {"order", &StageSchedule::order},
    {"pixel_block", &StageSchedule::pixel_block},
    {"channel_block", &StageSchedule::channel_block},
}};

constexpr std::array<Knob<Schedule>, 3> kStepKnobs = {{
    {"strip", &Schedule::strip},
    {"pixel_splits", &Schedule::pixel_splits},
    {"channel_splits", &Schedule::channel_splits},
}};

// The knobs that differ from their defaults, each after a space.
template <class Owner, size_t N>
std::string knobs_text(const Owner& owner, const std::array<Knob<Owner>, N>& knobs) {
  const Owner defaults;
  std::string text;
  for (const auto& [name, value] : knobs) {
    if (owner.*value != defaults.*value) text += fmt::format(" {}={}", name, owner.*value);
  }
  return text;
}

template <class Owner, size_t N>
bool set_knob(Owner& owner, const std::array<Knob<Owner>, N>& knobs, std::string_view name, int value) {
  const auto knob = std::ranges::find(knobs, name, &Knob<Owner>::name);
  if (knob != knobs.end()) owner.*(knob->value) = value;
  return knob != knobs.end();
}

// Whether `word` is an algorithm, which starts a stage, or a knob with its value.
bool read_word(std::string_view word, Schedule& schedule) {
  if (const auto* found = std::ranges::find(kAlgorithms, word); found != kAlgorithms.end()) {
    schedule.stages.push_back({.algorithm = static_cast<Algorithm>(found - kAlgorithms.begin())});
    return true;
  }
  const size_t equals = word.find('=');
  if (equals == std::string_view::npos || schedule.stages.empty()) return false;
  int value = 0;
  const char* last = word.data() + word.size();
  const auto [end, error] = std::from_chars(word.data() + equals + 1, last, value);
  if (error != std::errc() || end != last) return false;
  const std::string_view name = word.substr(0, equals);
  return set_knob(schedule.stages.back(), kStageKnobs, name, value) ||
         set_knob(schedule, kStepKnobs, name, value);
}

}  // namespace

std::string to_string(Algorithm algorithm) { return std::string(kAlgorithms[static_cast<int>(algorithm)]); }

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const StageSchedule& stage : schedule.stages) {
    text += (text.empty() ? "" : " | ") + to_string(stage.algorithm) + knobs_text(stage, kStageKnobs);
  }
  const std::string step = knobs_text(schedule, kStepKnobs);
  return step.empty() ? text : text + ";" + step;
}

Schedule parse_schedule(std::string_view text) {
  constexpr std::string_view kSeparators = " \t|;";
  Schedule schedule;
  for (size_t start = text.find_first_not_of(kSeparators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(kSeparators, start);
    const std::string_view word = text.substr(start, end - start);
    if (!read_word(word, schedule)) {
      throw InputError(
          fmt::format(R"(schedule "{}": "{}" is neither an algorithm nor a knob of one)", text, word));
    }
    start = text.find_first_not_of(kSeparators, end);
  }
  if (schedule.stages.empty()) throw InputError("a schedule must name an algorithm");
  return schedule;
}

std::vector<int> knobs_of(const Schedule& schedule) {
  std::vector<int> knobs;
  for (const StageSchedule& stage : schedule.stages) {
    knobs.push_back(static_cast<int>(stage.algorithm));
    for (const auto& knob : kStageKnobs) knobs.push_back(stage.*knob.value);
  }
  for (const auto& knob : kStepKnobs) knobs.push_back(schedule.*knob.value);
  return knobs;
}

int winograd_points(int tile, const WindowAxis& axis) {
  const int64_t taps = (axis.size + axis.stride - 1) / axis.stride;  // of the longest phase
  return tile <= 1 || taps == 1 ? 0 : static_cast<int>(tile + taps - 1);
}

int inexactness(const Schedule& schedule, const Workload& workload) {
  int worst = 0;
  for (size_t i = 0; i < std::min(schedule.stages.size(), workload.stages.size()); ++i) {
    const StageSchedule& stage = schedule.stages[i];
    const auto* conv = std::get_if<op::Conv>(&workload.stages[i].op);
    if (stage.algorithm != Algorithm::kWinograd || conv == nullptr) continue;
    worst = std::max({worst, 1, winograd_points(stage.tile_h, conv->window.front()),
                      winograd_points(stage.tile_w, conv->window.back())});
  }
  return worst;
}

}  // namespace graph_tune
