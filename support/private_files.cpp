#include "support/private_files.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <span>

#include "support/files.h"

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
  g_mkdir_with_parents(folder.c_str(), S_IRWXU);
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
std::string read_private_file(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || !is_own(status) ||
      (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    return "";
  std::string bytes(status.st_size, '\0');
  return read(file.get(), bytes.data(), bytes.size()) == status.st_size ? bytes : "";
}

void write_private_file(const fs::path& path, std::string_view text) {
  const std::span bytes(text);
  const auto held = hold_off_interrupts();
  unlink(path.c_str());  // GLib would give the new file the mode of the old
  const auto flags =
      static_cast<GFileSetContentsFlags>(G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING);
  g_file_set_contents_full(path.c_str(), bytes.data(), std::ssize(bytes), flags, S_IRUSR | S_IWUSR, nullptr);
}

fs::path user_cache_folder() {
  const fs::path home = cache_home();
  const fs::path folder = home / "graph_tune";
  return home.empty() || make_private_folder(folder) == Privacy::kUnusable ? fs::path() : folder;
}

}  // namespace graph_tune
