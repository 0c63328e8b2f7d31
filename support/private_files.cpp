#include "support/private_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "support/files.h"
#include "support/replace_file.h"

namespace graph_tune {

namespace fs = std::filesystem;

namespace {

bool is_own(const struct stat& status) { return status.st_uid == geteuid(); }

bool others_can_write(const struct stat& status) { return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0; }

fs::path cache_home() {
  const auto absolute = [](const char* value) { return value != nullptr && value[0] == '/'; };
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); absolute(cache)) return cache;
  const char* home = std::getenv("HOME");
  return absolute(home) ? fs::path(home) / ".cache" : fs::path();
}

}  // namespace

Privacy make_private_folder(const fs::path& folder) {
  fs::path ancestor;
  for (const fs::path& name : folder) mkdir((ancestor /= name).c_str(), S_IRWXU);
  struct stat link{};
  struct stat status{};
  if (lstat(folder.c_str(), &link) != 0 || stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      !is_own(link) || !is_own(status))
    return Privacy::kUnusable;
  const bool is_closed = (status.st_mode & ACCESSPERMS) == S_IRWXU ||
                         (!S_ISLNK(link.st_mode) && chmod(folder.c_str(), S_IRWXU) == 0);
  if (!others_can_write(status)) return Privacy::kPrivate;
  return is_closed ? Privacy::kWasExposed : Privacy::kUnusable;
}

// The open file is checked, not its path, since that might lead to another by the time it is read.
Descriptor open_private_file(const fs::path& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  const bool is_private = fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) && is_own(status) &&
                          (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  return is_private ? std::move(file) : Descriptor();
}

std::string read_private_file(const fs::path& path) {
  const Descriptor file = open_private_file(path);
  std::string bytes(std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0), '\0');
  return pread(file.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes) ? bytes : "";
}

void write_private_file(const fs::path& path, std::string_view bytes) {
  replace_file(path, bytes, S_IRUSR | S_IWUSR, /*syncs=*/false);
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator();
       file.increment(error))
    paths.push_back(file->path());
  return paths;
}

void trim_folder(const fs::path& folder, size_t max_bytes, std::string_view spared) {
  std::vector<std::tuple<fs::file_time_type, size_t, fs::path>> files;
  std::error_code vanished;
  for (const fs::path& path : files_in(folder)) {
    const size_t bytes = fs::file_size(path, vanished);
    if (!vanished && (spared.empty() || path.extension() != spared))
      files.emplace_back(fs::last_write_time(path, vanished), bytes, path);
  }
  std::ranges::sort(files, std::greater<>());
  size_t kept = 0;
  for (const auto& [time, bytes, path] : files) {
    kept += bytes;
    if (kept > max_bytes) fs::remove(path, vanished);
  }
}

fs::path user_cache_folder() {
  const fs::path home = cache_home();
  const fs::path folder = home / "graph_tune";
  return home.empty() || make_private_folder(folder) == Privacy::kUnusable ? fs::path() : folder;
}

}  // namespace graph_tune
