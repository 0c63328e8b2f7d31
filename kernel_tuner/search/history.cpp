#include "kernel_tuner/search/history.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "kernel_tuner/probe.h"
#include "kernel_tuner/records/record_text.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

constexpr size_t kKeptTrials = 96;

auto rank_of(const Trial& trial) { return std::tuple(!trial.checked, trial.ns, trial.hash); }

// Checked timings are long and corrected for drift, so the least of them counts. Of short ones the greatest
// does: one that was lucky then stops asking to be measured again.
void add_timing(WorkloadHistory& history, const Record& record) {
  const uint64_t hash = short_digest(record.schedule);
  history.timed.insert(hash);
  if (history.banned.contains(hash)) return;
  const auto held = std::ranges::find(history.fastest, hash, &Trial::hash);
  if (held == history.fastest.end()) {
    history.fastest.push_back({record.schedule, hash, record.ns, record.checked});
    if (history.fastest.size() > kKeptTrials) {
      std::swap(*std::ranges::max_element(history.fastest, {}, rank_of), history.fastest.back());
      history.fastest.pop_back();
    }
  } else if (record.checked) {
    held->ns = std::exchange(held->checked, true) ? std::min(held->ns, record.ns) : record.ns;
  } else if (!held->checked) {
    held->ns = std::max(held->ns, record.ns);
  }
}

void add_failure(WorkloadHistory& history, const Record& record, double timeout_s) {
  const uint64_t hash = short_digest(record.schedule);
  // Release 0.1 recorded the last of these failures of the machine against the schedule.
  const bool is_blameless = record.failure == Record::Failure::kBuild ||
                            record.failure == Record::Failure::kLost ||
                            record.detail.starts_with("cannot load generated code");
  const bool more_time_now = static_cast<double>(record.ns) + 1 < timeout_s * 1e9;
  if (is_blameless || (record.failure == Record::Failure::kTimeout &&
                       (more_time_now || history.timed_out_once.insert(hash).second))) {
    history.was_hindered = true;
    return;
  }
  history.banned.insert(hash);
  history.has_faulted |=
      record.failure == Record::Failure::kCrash || record.failure == Record::Failure::kCompile;
  std::erase_if(history.fastest, [&](const Trial& trial) { return trial.hash == hash; });
}

}  // namespace

int64_t ComputationHistory::trials() const {
  int64_t count = 0;
  for (const auto& [layouts, workload] : workloads) count += std::ssize(workload.timed);
  return count;
}

History::History(Records records, const Platform& platform, double timeout_s)
    : records_(std::move(records)),
      blank_(graph_tune::new_record(platform, Record::Kind::kTiming, "")),
      timeout_s_(timeout_s) {}

void History::read(NetworkHistory keys) {
  const NetworkHistory blank{std::move(keys.key), std::move(keys.search_key)};
  do {
    is_stale_ = false;
    network_ = blank;
    for (auto& [computation, history] : computations_) {
      history.searched = history.disturbed = false;
      history.latest_ms.reset();
      for (auto& [layouts, workload] : history.workloads) workload = {};
    }
    records_.for_each([&](const Record& record) { add(record); });
  } while (is_stale_);
}

int64_t History::reset_ms(const std::string& computation) const {
  const auto found = computations_.find(computation);
  if (found != computations_.end()) return found->second.reset_ms;
  return computation == network_.key || computation == network_.search_key ? last_reset_ms_ : INT64_MIN;
}

bool History::counts(const Record& record) const {
  return record.threads == blank_.threads && record.codegen == blank_.codegen &&
         record.target == blank_.target &&
         (record.kind == Record::Kind::kFailure || record.time_ms > reset_ms(record.computation));
}

void History::add_to_network(const Record& record) {
  if (record.kind == Record::Kind::kSearch && record.computation == network_.search_key) {
    network_.searched_ns = std::max(network_.searched_ns, record.ns);
  } else if (record.kind == Record::Kind::kRace && record.computation == network_.key) {
    network_.lost[record.layouts] |= record.detail == "untuned";
    for (const Record& step : steps_in_race(record)) add(step);
  } else if (record.kind == Record::Kind::kProbe && record.computation == kRatesProbe) {
    network_.rates = std::max(network_.rates, parse_rates(record.detail));
  }
}

void History::add(const Record& record) {
  const auto found = computations_.find(record.computation);
  if (found == computations_.end()) return counts(record) ? add_to_network(record) : void();
  ComputationHistory& history = found->second;
  const bool is_timing = record.kind == Record::Kind::kTiming && has_plausible_time(record);
  if (!counts(record)) {
    if (!is_timing) return;
    Record& hint = history.hints.try_emplace(record.layouts, record).first->second;
    if (supersedes(record, hint)) hint = record;
    return;
  }
  if (record.kind != Record::Kind::kFailure)
    history.latest_ms = std::max(history.latest_ms.value_or(0), record.time_ms);
  history.searched |= record.kind == Record::Kind::kSearch;
  history.disturbed |= record.disturbed;
  if (record.kind == Record::Kind::kReset) {
    history.reset_ms = record.time_ms;
    last_reset_ms_ = std::max(last_reset_ms_, history.reset_ms);
    is_stale_ = true;
  }
  WorkloadHistory& workload = history.workloads[record.layouts];
  if (is_timing) add_timing(workload, record);
  if (record.kind == Record::Kind::kFailure) add_failure(workload, record, timeout_s_);
  if (record.kind == Record::Kind::kStep && record.detail == network_.key && has_plausible_time(record)) {
    int64_t& ns = workload.steps.try_emplace(record.schedule, record.ns).first->second;
    ns = std::min(ns, record.ns);
  }
}

// The clock of the machine that made it may be behind that of the one that reset.
void History::append(Record record) {
  record.time_ms = std::max(record.time_ms, reset_ms(record.computation) + 1);
  records_.append(record);
  add(record);
}

void History::reset(const std::set<std::string>& computations) {
  for (const std::string& computation : computations) {
    Record record = new_record(Record::Kind::kReset, computation);
    record.time_ms = std::max(record.time_ms, of(computation).latest_ms.value_or(0));
    append(record);
  }
  if (is_stale_) read(network_);
}

Record History::new_record(Record::Kind kind, std::string computation, int64_t ns) const {
  Record record = blank_;
  std::tie(record.kind, record.computation, record.ns, record.time_ms) =
      std::tuple(kind, std::move(computation), ns, now_ms());
  return record;
}

}  // namespace graph_tune
