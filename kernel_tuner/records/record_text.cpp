#include "kernel_tuner/records/record_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>
#include <tuple>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;
constexpr std::array<std::string_view, 8> kKinds = {"timing", "failure", "search", "race",
                                                    "step",   "reset",   "probe",  "layer"};
constexpr std::array<std::string_view, 7> kFailures = {"none",    "compile", "crash", "wrong",
                                                       "timeout", "build",   "lost"};

// A linker's message may be in any encoding, and JSON must be UTF-8.
std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

// A member of the line's object.
struct Member {
  const std::string& key;
  const Json& value;

  void require(bool holds, const char* otherwise = "has the wrong type") const {
    if (!holds) throw InputError(fmt::format("its \"{}\" {}", key, otherwise));
  }
  const std::string& text() const {
    require(value.is_string());
    return value.get_ref<const std::string&>();
  }
  bool flag() const {
    require(value.is_boolean());
    return value.get<bool>();
  }
  // A table library that has held the records may write 2 as 2.0.
  int64_t integer(int64_t least, int64_t most) const {
    require(value.is_number());
    const double real = value.get<double>();
    require(value.is_number_float() ? real == std::trunc(real) && std::abs(real) < 0x1p53
                                    : !value.is_number_unsigned() || value.get<uint64_t>() <= INT64_MAX);
    const auto whole = value.get<int64_t>();
    require(whole >= least && whole <= most, "is out of range");
    return whole;
  }
  template <class Enum, size_t N>
  Enum one_of(const std::array<std::string_view, N>& names) const {
    const auto found = std::ranges::find(names, text());
    require(found != names.end(), "is unknown");
    return static_cast<Enum>(found - names.begin());
  }
};

// Unknown members are passed over, so that a later release may add some.
void read_member(const Member& member, Record& record) {
  const std::string_view key = member.key;
  if (key == "kind") record.kind = member.one_of<Record::Kind>(kKinds);
  if (key == "computation") record.computation = member.text();
  if (key == "layouts") record.layouts = member.text();
  if (key == "schedule") record.schedule = member.text();
  if (key == "target") record.target = member.text();
  if (key == "threads") record.threads = static_cast<int>(member.integer(1, INT32_MAX));
  if (key == "codegen") record.codegen = static_cast<int>(member.integer(0, INT32_MAX));
  if (key == "ns") record.ns = member.integer(0, INT64_MAX);
  if (key == "checked") record.checked = member.flag();
  if (key == "disturbed") record.disturbed = member.flag();
  if (key == "failure") record.failure = member.one_of<Record::Failure>(kFailures);
  if (key == "detail") record.detail = member.text();
  if (key == "time_ms") record.time_ms = member.integer(INT64_MIN, INT64_MAX / 2);
}

}  // namespace

Record read_record(std::string_view line) {
  const Json object = Json::parse(line, nullptr, false);
  if (!object.is_object()) throw InputError("it is not a whole JSON object");
  const auto version = object.find("graph_tune");
  if (version == object.end() || !version->is_number()) throw InputError("it is no graph_tune record");
  if (*version != kFormatVersion) {
    throw InputError(fmt::format("it has format {}, and this graph_tune reads {}", version->get<double>(),
                                 kFormatVersion));
  }
  for (const char* key : {"kind", "computation", "target", "threads", "ns"}) {
    if (!object.contains(key)) throw InputError(fmt::format("it has no \"{}\"", key));
  }
  Record record;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) read_member({key, value}, record);
  return record;
}

Record parse_record(std::string_view text) {
  try {
    return read_record(text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot read the record: {}", error.what()));
  }
}

std::vector<Record> steps_in_race(const Record& race) {
  std::vector<Record> steps;
  const Json detail = race.layouts == "steps" ? Json::parse(race.detail, nullptr, false) : Json();
  if (!detail.contains("steps")) return steps;
  Record step = race;
  step.kind = Record::Kind::kStep;
  step.detail = race.computation;
  for (const auto& [computation, workloads] : detail["steps"].items()) {
    for (const auto& [layouts, schedules] : workloads.items()) {
      for (const auto& [schedule, ns] : schedules.items()) {
        if (!ns.is_number_integer()) continue;
        std::tie(step.computation, step.layouts, step.schedule, step.ns) =
            std::tuple(computation, layouts, schedule, ns.get<int64_t>());
        steps.push_back(step);
      }
    }
  }
  return steps;
}

std::string to_string(Record::Kind kind) { return std::string(kKinds.at(static_cast<size_t>(kind))); }

std::string to_string(Record::Failure failure) {
  return std::string(kFailures.at(static_cast<size_t>(failure)));
}

std::string to_string(const Record& record) {
  std::string text = fmt::format(R"({}{},"kind":"{}","computation":{})", kRecordPrefix, kFormatVersion,
                                 to_string(record.kind), json_string(record.computation));
  if (!record.layouts.empty()) text += R"(,"layouts":)" + json_string(record.layouts);
  if (!record.schedule.empty()) text += R"(,"schedule":)" + json_string(record.schedule);
  text += fmt::format(R"(,"target":{},"threads":{},"codegen":{},"ns":{})", json_string(record.target),
                      record.threads, record.codegen, record.ns);
  if (record.checked) text += R"(,"checked":true)";
  if (record.disturbed) text += R"(,"disturbed":true)";
  if (record.failure != Record::Failure::kNone) text += R"(,"failure":")" + to_string(record.failure) + '"';
  if (!record.detail.empty()) text += R"(,"detail":)" + json_string(record.detail);
  return text + fmt::format(R"(,"time_ms":{}}})", record.time_ms);
}

int64_t now_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

bool has_plausible_time(const Record& record) { return record.ns > 0 && record.ns <= int64_t{1} << 42; }

bool is_selectable(const Record& record) {
  return record.kind == Record::Kind::kTiming && record.checked && has_plausible_time(record);
}

bool supersedes(const Record& record, const Record& held) {
  return std::tie(held.codegen, record.disturbed, record.ns, record.schedule) <
         std::tie(record.codegen, held.disturbed, held.ns, held.schedule);
}

uint64_t text_hash(std::string_view text, uint64_t seed) {
  uint64_t hash = 0xcbf29ce484222325 ^ seed;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace graph_tune
