#include "graph_tune/library.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "codegen/codegen.h"
#include "kernel_tuner/records/record_text.h"
#include "kernel_tuner/records/sqlite.h"

namespace graph_tune {
namespace {

constexpr int64_t kApplicationId = 0x67746C62;  // "gtlb"
constexpr int64_t kFormatVersion = 1;
constexpr const char* kIsEntry = "computation = ? AND layouts = ? AND target = ? AND threads = ?";

void create_tables(sqlite::Database& database) {
  database.run(R"(CREATE TABLE entries (
    computation TEXT NOT NULL, layouts TEXT NOT NULL, target TEXT NOT NULL, threads INTEGER NOT NULL,
    schedule TEXT NOT NULL, codegen INTEGER NOT NULL, ns INTEGER NOT NULL, time_ms INTEGER NOT NULL,
    searched_s REAL NOT NULL, PRIMARY KEY (computation, layouts, target, threads)))");
  database.run(R"(CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT NOT NULL, options TEXT NOT NULL, time_ms INTEGER NOT NULL,
    seconds REAL NOT NULL DEFAULT 0, trials INTEGER NOT NULL DEFAULT 0,
    outcome TEXT NOT NULL DEFAULT 'unfinished'))");
  database.run(fmt::format("PRAGMA application_id = {}", kApplicationId));
  database.run(fmt::format("PRAGMA user_version = {}", kFormatVersion));
}

bool is_blank(sqlite::Database& database) {
  return database.integer("PRAGMA application_id") == 0 &&
         database.integer("SELECT count(*) FROM sqlite_master") == 0;
}

Record entry_of(const sqlite::Row& row) {
  return {.computation = row.text(0),
          .layouts = row.text(1),
          .schedule = row.text(4),
          .target = row.text(2),
          .threads = static_cast<int>(row.integer(3)),
          .codegen = static_cast<int>(row.integer(5)),
          .ns = row.integer(6),
          .checked = true,
          .time_ms = row.integer(7)};
}

}  // namespace

struct ConfigLibrary::Connection : sqlite::Database {
  using Database::Database;
};

ConfigLibrary::ConfigLibrary(const std::string& path) : connection_(std::make_shared<Connection>(path)) {
  sqlite::Database& database = *connection_;
  // SQLite takes a file of one byte for an empty database, and would overwrite it.
  std::error_code error;
  if (std::filesystem::file_size(path, error) != 1 && is_blank(database)) {
    database.transact([&] {
      if (is_blank(database)) create_tables(database);
    });
  }
  if (database.integer("PRAGMA application_id") != kApplicationId) {
    throw InputError(path + ": it is not a graph_tune library, and was left untouched");
  }
  if (const int64_t version = database.integer("PRAGMA user_version"); version != kFormatVersion) {
    throw InputError(
        fmt::format("{}: it has format {}, and this graph_tune reads {}", path, version, kFormatVersion));
  }
}

int64_t ConfigLibrary::add(std::span<const Record> records, double searched_s) {
  int64_t kept = 0;
  connection_->transact([&] {
    for (const Record& record : records) {
      if (!is_selectable(record) || record.disturbed) continue;
      kept += connection_->run(
          R"(INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE
             SET schedule = excluded.schedule, codegen = excluded.codegen, ns = excluded.ns,
                 time_ms = excluded.time_ms, searched_s = iif(excluded.codegen = codegen, searched_s, 0)
             WHERE excluded.codegen > codegen OR (excluded.codegen = codegen AND excluded.ns < ns))",
          {record.computation, record.layouts, record.target, int64_t{record.threads}, record.schedule,
           int64_t{record.codegen}, record.ns, record.time_ms});
      connection_->run(
          "UPDATE entries SET searched_s = max(searched_s, ?) WHERE codegen = ? AND " + std::string(kIsEntry),
          {searched_s, int64_t{record.codegen}, record.computation, record.layouts, record.target,
           int64_t{record.threads}});
    }
  });
  return kept;
}

double ConfigLibrary::searched_s(const Record& entry) const {
  double seconds = 0;
  connection_->run("SELECT searched_s FROM entries WHERE " + std::string(kIsEntry),
                   {entry.computation, entry.layouts, entry.target, int64_t{entry.threads}},
                   [&](const sqlite::Row& row) { seconds = row.real(0); });
  return seconds;
}

std::vector<Record> ConfigLibrary::entries(const std::string& computation) const {
  std::vector<Record> entries;
  const char* filter = computation.empty() ? "? = ''" : "computation = ?";
  connection_->run(fmt::format("SELECT * FROM entries WHERE {} ORDER BY 1, 2, 3, 4", filter), {computation},
                   [&](const sqlite::Row& row) { entries.push_back(entry_of(row)); });
  return entries;
}

int64_t ConfigLibrary::prune(double days) {
  constexpr double kMsPerDay = 24 * 3600e3;
  const double oldest = days > 0 ? static_cast<double>(now_ms()) - days * kMsPerDay : -1;
  int64_t removed = 0;
  connection_->transact([&] {
    removed += connection_->run("DELETE FROM entries WHERE codegen < ? OR time_ms < ?",
                                {int64_t{kCodegenVersion}, oldest});
    removed += connection_->run("DELETE FROM jobs WHERE time_ms < ?", {oldest});
  });
  return removed;
}

int64_t ConfigLibrary::begin_job(const std::string& model, const std::string& options) {
  connection_->run("INSERT INTO jobs (model, options, time_ms) VALUES (?, ?, ?)", {model, options, now_ms()});
  return connection_->integer("SELECT last_insert_rowid()");
}

void ConfigLibrary::end_job(const TuningJob& job) {
  connection_->run("UPDATE jobs SET seconds = ?, trials = ?, outcome = ? WHERE id = ?",
                   {job.seconds, job.trials, job.outcome, job.id});
}

std::vector<TuningJob> ConfigLibrary::jobs() const {
  std::vector<TuningJob> jobs;
  connection_->run(
      "SELECT id, model, options, datetime(time_ms / 1000, 'unixepoch'), seconds, trials, outcome FROM jobs "
      "ORDER BY id",
      {}, [&](const sqlite::Row& row) {
        jobs.push_back({row.integer(0), row.text(1), row.text(2), row.text(3), row.real(4), row.integer(5),
                        row.text(6)});
      });
  return jobs;
}

}  // namespace graph_tune
