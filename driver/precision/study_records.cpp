// A study's times and harms as records: one for each option, one for each conversion, and one for all other
// steps.
#include <fmt/format.h>

#include <charconv>
#include <map>

#include "driver/precision/study.h"

namespace graph_tune {
namespace {

constexpr std::string_view kConversion = "conversion";
constexpr std::string_view kFused = "fused";

// Visits the name, the encoding, the time, and the harm if there is one, or else whether it fuses.
template <class S, class Visit>
void for_each_entry(S& study, const Visit& visit) {
  for (size_t number = 0; number < study.layers.size(); ++number) {
    const StudiedLayer& layer = study.layers[number];
    for (size_t i = 0; i < layer.encodings.size(); ++i) {
      auto& option = study.trade.layers[number][i];
      visit(study.graph[layer.id].name, layer.encodings[i].name, option.ns, option.harm);
    }
  }
  for (size_t i = 0; i < study.scalings.size(); ++i) {
    auto& tensor = study.trade.tensors[i];
    for (int form = 0; form < kNarrowForms; ++form)
      visit(study.scalings[i][form].name(), kConversion, tensor.ns[form], tensor.fuses);
  }
  bool unused = false;
  visit("", "other", study.other_ns, unused);
}

std::string text_of(double harm) { return fmt::format("{}", harm); }
std::string text_of(bool fuses) { return std::string(fuses ? kFused : ""); }

bool parse(const std::string& text, double& harm) {
  return std::from_chars(text.data(), text.data() + text.size(), harm).ec == std::errc() && harm >= 0 &&
         harm < 1e12;
}
bool parse(const std::string& text, bool& fuses) {
  fuses = text == kFused;
  return true;
}

}  // namespace

Recalled recall(Study& study, const Records& records, const Record& blank) {
  constexpr int64_t kLongestNs = int64_t{1} << 42;
  // The latest counts, and one with times before one without. Harms hold on any machine.
  const auto has_time = [&](const Record& record) {
    return record.checked && record.ns < kLongestNs &&
           std::tie(record.target, record.threads, record.codegen) ==
               std::tie(blank.target, blank.threads, blank.codegen);
  };
  const auto rank = [&](const Record& record) {
    return std::tuple(has_time(record), record.time_ms, record.ns, record.detail);
  };
  std::map<std::pair<std::string, std::string>, Record> known;
  records.for_each([&](const Record& record) {
    if (record.kind != Record::Kind::kLayer || record.computation != blank.computation) return;
    Record& held = known.try_emplace({record.layouts, record.schedule}, record).first->second;
    if (rank(record) > rank(held)) held = record;
  });
  Recalled recalled{true, true};
  for_each_entry(study, [&](const std::string& name, std::string_view encoding, Cost& ns, auto& detail) {
    const auto found = known.find({name, std::string(encoding)});
    recalled.harms = recalled.harms && found != known.end() && parse(found->second.detail, detail);
    recalled.times = recalled.times && recalled.harms && has_time(found->second);
    if (recalled.times) ns = found->second.ns;
  });
  return recalled;
}

void record(const Study& study, Records& records, const Record& blank, bool with_times) {
  for_each_entry(study, [&](const std::string& name, std::string_view encoding, Cost ns, auto detail) {
    Record entry = blank;
    std::tie(entry.layouts, entry.schedule, entry.ns, entry.checked, entry.detail) =
        std::tuple(name, encoding, with_times ? ns : 0, with_times, text_of(detail));
    records.append(entry);
  });
}

}  // namespace graph_tune
