// Reads the text of a schedule.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "algorithms/algorithms.h"
#include "graph_tune/error.h"

namespace graph_tune {

namespace {

bool set_knob(std::string_view name, int value, Schedule& schedule) {
  const std::pair<std::string_view, int*> of_step[] = {{"strip", &schedule.strip},
                                                       {"pixel_splits", &schedule.pixel_splits},
                                                       {"channel_splits", &schedule.channel_splits},
                                                       {"lanes", &schedule.lanes}};
  for (const auto& [known, setting] : of_step) {
    if (known != name) continue;
    *setting = value;
    return true;
  }
  StageSchedule& stage = schedule.stages.back();
  for (const Knob* knob : stage.algorithm().knobs) {
    if (knob->name == name) stage[*knob] = value;
  }
  return std::ranges::count(all_knobs(), name, &Knob::name) > 0;
}

// Whether `word` is an algorithm, which starts a stage, or a knob with its value.
bool read_word(std::string_view word, Schedule& schedule) {
  if (const auto found = std::ranges::find(all_algorithms(), word, &Algorithm::name);
      found != all_algorithms().end()) {
    schedule.stages.emplace_back(**found);
    return true;
  }
  const size_t equals = word.find('=');
  if (equals == std::string_view::npos || schedule.stages.empty()) return false;
  int value = 0;
  const char* last = word.data() + word.size();
  const auto [end, error] = std::from_chars(word.data() + equals + 1, last, value);
  return error == std::errc() && end == last && set_knob(word.substr(0, equals), value, schedule);
}

}  // namespace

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

}  // namespace graph_tune
