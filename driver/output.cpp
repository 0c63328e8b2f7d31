#include "graph_tune/output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "graph_tune/error.h"
#include "kernel_tuner/records/file_kind.h"
#include "support/files.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;

bool holds_measurements(const std::string& path) {
  if (std::error_code error; !fs::is_regular_file(path, error)) return false;
  const FileKind kind = kind_of_file(path);
  return kind == FileKind::kRecords || kind == FileKind::kAutoTvm || kind == FileKind::kSqlite;
}

}  // namespace

void require_output_path(const std::string& path, const std::vector<std::string>& keep) {
  if (path.empty()) return;
  const auto refuse = [&](const std::string& why) {
    throw InputError(fmt::format("cannot write {}: {}", path, why));
  };
  std::error_code error;
  if (fs::is_directory(path, error)) refuse("it is a folder");
  // A device such as /dev/null loses nothing by being named twice.
  for (const std::string& other : keep) {
    if (!other.empty() && !fs::is_other(path, error) && is_same_file(path, other))
      refuse("it would overwrite " + other);
  }
  if (holds_measurements(path)) refuse("it would overwrite the measurements in it");
  const fs::path place = fs::exists(path, error) ? fs::path(path) : fs::absolute(path, error).parent_path();
  if (access(place.c_str(), W_OK) != 0) refuse(std::strerror(errno));
}

}  // namespace graph_tune
