#include "graph_tune/records.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "kernel_tuner/records/autotvm.h"
#include "kernel_tuner/records/file_kind.h"
#include "kernel_tuner/records/line_file.h"
#include "kernel_tuner/records/record_text.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

constexpr int kMaxWarnings = 20;

// Throws InputError unless it is a kind that holds records or may come to.
FileKind usable_kind_of(const std::string& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error))
    throw InputError(path + ": it is a folder, not a records file");
  if (std::filesystem::is_other(path, error)) throw InputError(path + ": it is not an ordinary file");
  const FileKind kind = kind_of_file(path);
  if (kind == FileKind::kUtf16) throw InputError(path + ": it is UTF-16 text; save it as UTF-8");
  if (kind == FileKind::kSqlite || kind == FileKind::kForeign) {
    throw InputError(fmt::format("{}: it is not a records file, and was left untouched; {}", path,
                                 kind == FileKind::kSqlite
                                     ? "a config library is named with --library"
                                     : "name a records file, an AutoTVM log or a new file"));
  }
  return kind;
}

bool is_missing(const std::string& path) {
  std::error_code error;
  return !std::filesystem::exists(path, error);
}

// The last is the one that takes new records, and may be missing. An AutoTVM log has it beside itself.
std::vector<std::string> files_of(const std::string& path) {
  std::vector<std::string> files = {path};
  while (!is_missing(files.back()) && usable_kind_of(files.back()) == FileKind::kAutoTvm)
    files.push_back(files.back() + ".jsonl");
  return files;
}

void visit_file(const std::string& path, const Warn& warn, const std::function<void(const Record&)>& visit) {
  Record record;
  int64_t skipped = 0;
  read_lines(path, [&](int64_t number, std::string_view line) {
    try {
      record = read_record(line);
    } catch (const InputError& error) {
      if (is_autotvm_line(line)) {
        if (const auto hint = autotvm_hint(line)) visit(*hint);
      } else if (++skipped <= kMaxWarnings && warn) {
        warn(fmt::format("{}: skipped line {}: {}", path, number, error.what()));
      }
      return true;
    }
    visit(record);
    return true;
  });
  if (skipped > kMaxWarnings && warn) {
    warn(fmt::format("{}: skipped {} more lines", path, skipped - kMaxWarnings));
  }
}

}  // namespace

struct Records::State {
  LineAppender& writer() { return appender ? *appender : appender.emplace(path); }

  std::vector<std::string> files;
  std::string path;
  std::optional<LineAppender> appender;  // opened late, so that a read-only file serves while nothing is new
  std::deque<Record> memory;
  Warn warn;  // emptied by the first visit
};

Records::Records() : state_(std::make_shared<State>()) {}

Records Records::read(const std::string& path, const Warn& warn) {
  Records records;
  records.state_->files = usable_kind_of(path) == FileKind::kAutoTvm ? files_of(path) : std::vector{path};
  std::erase_if(records.state_->files, is_missing);
  records.state_->warn = warn;
  return records;
}

Records Records::open(const std::string& path, const Warn& warn) {
  Records records;
  if (path == "/dev/null") return records;
  State& state = *records.state_;
  state.warn = warn;
  state.files = files_of(path);
  state.path = state.files.back();
  if (is_missing(state.path)) state.writer();
  if (state.path != path && warn) {
    warn(fmt::format("{} is an AutoTVM log and is only read; records go to {}", path, state.path));
  }
  return records;
}

void Records::append(const Record& record) {
  if (state_->path.empty()) {
    state_->memory.push_back(record);
  } else {
    state_->writer().append(to_string(record));
  }
}

void Records::for_each(const std::function<void(const Record&)>& visit) const {
  const Warn warn = std::exchange(state_->warn, {});
  for (const std::string& file : state_->files) visit_file(file, warn, visit);
  // NOLINTNEXTLINE(modernize-loop-convert): `visit` may append, which would invalidate an iterator.
  for (size_t i = 0, count = state_->memory.size(); i < count; ++i) visit(state_->memory[i]);
}

const std::string& Records::path() const { return state_->path; }

std::vector<Record> best_records(const Records& records) {
  std::map<std::tuple<std::string, std::string, std::string, int>, Record, std::less<>> best;
  std::map<std::tuple<std::string, std::string, int, int>, int64_t, std::less<>> resets;
  const auto reset_key = [](const Record& record) {
    return std::tie(record.computation, record.target, record.threads, record.codegen);
  };
  const auto consider = [&](const Record& record) {
    if (record.kind == Record::Kind::kReset) {
      int64_t& time_ms = resets[reset_key(record)];
      time_ms = std::max(time_ms, record.time_ms);
    }
    if (!is_selectable(record) && record.target != kAutoTvmTarget) return;
    if (const auto reset = resets.find(reset_key(record));
        reset != resets.end() && record.time_ms <= reset->second)
      return;
    const auto key = std::tie(record.computation, record.layouts, record.target, record.threads);
    const auto held = best.find(key);
    if (held == best.end()) {
      best.emplace(key, record);
    } else if (supersedes(record, held->second)) {
      held->second = record;
    }
  };
  records.for_each(consider);
  if (!resets.empty()) {  // one may come after the timings that it voids
    best.clear();
    records.for_each(consider);
  }
  std::vector<Record> result;
  result.reserve(best.size());
  for (auto& [key, record] : best) result.push_back(std::move(record));
  return result;
}

int64_t merge_records(const Records& from, Records& into) {
  std::unordered_set<uint64_t> held;
  into.for_each([&](const Record& record) { held.insert(short_digest(to_string(record))); });
  int64_t added = 0;
  from.for_each([&](const Record& record) {
    if (!held.insert(short_digest(to_string(record))).second) return;
    into.append(record);
    ++added;
  });
  return added;
}

}  // namespace graph_tune
