#include "kernel_tuner/search/history.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "kernel_tuner/records/record_text.h"

namespace graph_tune {
namespace {

constexpr size_t kKeptTrials = 96;

auto rank_of(const Trial& trial) { return std::tuple(!trial.checked, trial.ns, trial.hash); }

// Checked timings are long and corrected for drift, so the least of them counts. Of short ones the greatest
// does: one that was lucky then stops asking to be measured again.
void add_timing(WorkloadHistory& history, const Record& record) {
  const uint64_t hash = text_hash(record.schedule);
  if (history.banned.contains(hash)) return;
  history.timed.insert(hash);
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
  const uint64_t hash = text_hash(record.schedule);
  if (record.failure == Record::Failure::kBuild || record.failure == Record::Failure::kLost) return;
  // Version 0.1 recorded this failure of the machine against the schedule.
  if (record.detail.starts_with("cannot load generated code")) return;
  if (record.failure == Record::Failure::kTimeout) {
    const bool more_time_now = static_cast<double>(record.ns) + 1 < timeout_s * 1e9;
    if (more_time_now || history.timed_out_once.insert(hash).second) return;
  }
  history.banned.insert(hash);
  std::erase_if(history.fastest, [&](const Trial& trial) { return trial.hash == hash; });
}

}  // namespace

int64_t ComputationHistory::trials() const {
  int64_t count = 0;
  for (const auto& [layouts, workload] : workloads) count += std::ssize(workload.timed);
  return count;
}

History::History(const Platform& platform, double timeout_s)
    : blank_(new_record(platform, Record::Kind::kTiming, "")), timeout_s_(timeout_s) {}

bool History::is_native(const Record& record) const {
  return record.threads == blank_.threads && record.codegen == blank_.codegen &&
         record.target == blank_.target;
}

void History::add(const Record& record) {
  const auto found = computations_.find(record.computation);
  if (found == computations_.end()) return;
  ComputationHistory& history = found->second;
  const bool is_timing = record.kind == Record::Kind::kTiming;
  if (is_timing && !is_plausible_timing(record)) return;
  if (!is_native(record)) {
    if (!is_timing) return;
    const auto [hint, is_new] = history.hints.try_emplace(record.layouts, record);
    if (!is_new && supersedes(record, hint->second)) hint->second = record;
  } else if (record.kind == Record::Kind::kSearch) {
    history.searched_ns = std::max(history.searched_ns, record.ns);
  } else if (record.kind == Record::Kind::kRace) {
    history.races[record.layouts] = record.detail;
  } else {
    WorkloadHistory& workload = history.workloads[record.layouts];
    ++workload.records;
    is_timing ? add_timing(workload, record) : add_failure(workload, record, timeout_s_);
  }
}

uint64_t History::fingerprint() const {
  uint64_t sum = 0;  // so the order does not matter
  for (const auto& [computation, history] : computations_) {
    for (const auto& [layouts, workload] : history.workloads) {
      const uint64_t key = text_hash(layouts, text_hash(computation));
      for (const Trial& trial : workload.fastest) {
        if (trial.checked) sum += text_hash(std::to_string(trial.ns), key ^ trial.hash);
      }
      for (const uint64_t hash : workload.banned) sum += text_hash("banned", key ^ hash);
    }
  }
  return sum;
}

std::vector<Record> History::best_records() const {
  std::vector<Record> records;
  for (const auto& [computation, history] : computations_) {
    for (const auto& [layouts, workload] : history.workloads) {
      const auto best = std::ranges::min_element(workload.fastest, {}, rank_of);
      if (best == workload.fastest.end() || !best->checked) continue;
      Record& record = records.emplace_back(blank_);
      record.computation = computation;
      record.layouts = layouts;
      record.schedule = best->schedule;
      record.ns = best->ns;
      record.checked = true;
    }
  }
  return records;
}

}  // namespace graph_tune
