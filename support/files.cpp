#include "support/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <span>

#include "graph_tune/error.h"

namespace graph_tune {

namespace fs = std::filesystem;

namespace {

// GLib's message names its temporary file, and ends with the system's reason.
InputError failure(const char* action, const fs::path& path, const GError& error) {
  const std::string_view message = error.message;
  return InputError(
      fmt::format("cannot {} {}:{}", action, path.string(), message.substr(message.rfind(':') + 1)));
}

}  // namespace

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  const auto held = hold_off_interrupts();
  std::string path = fs::absolute(parent / ".graph_tune.XXXXXX");
  if (mkdtemp(path.data()) == nullptr) {
    throw InputError(fmt::format("cannot write in {}: {}", parent.string(), std::strerror(errno)));
  }
  path_ = path;
  undo_.emplace([this] { remove(); });
}

void TemporaryFolder::remove() const {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string first_bytes(const fs::path& path, size_t count) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return "";  // reading a pipe would use it up
  std::string bytes(count, '\0');
  bytes.resize(std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

std::string read_file(const fs::path& path) {
  g_autofree gchar* bytes = nullptr;
  g_autoptr(GError) error = nullptr;
  gsize count = 0;
  if (g_file_get_contents(path.c_str(), &bytes, &count, &error) == 0) throw failure("read", path, *error);
  return {bytes, count};
}

void write_file(const fs::path& path, std::string_view text) {
  const std::span bytes(text);
  std::error_code ignored;
  const fs::file_status old = fs::status(path, ignored);
  if (fs::is_other(old)) {
    if (std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes)).flush()) return;
    throw InputError(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
  }
  const fs::path resolved = fs::is_regular_file(old) ? fs::canonical(path, ignored) : path;
  const int mode = fs::exists(old) ? static_cast<int>(old.permissions()) : 0666;
  // Waiting for the disk is worth it only where there is something to lose.
  const auto flags =
      static_cast<GFileSetContentsFlags>(G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING);
  const auto held = hold_off_interrupts();
  g_autoptr(GError) error = nullptr;
  if (g_file_set_contents_full(resolved.c_str(), bytes.data(), std::ssize(bytes), flags, mode, &error) == 0)
    throw failure("write", path, *error);
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  return fs::equivalent(a, b, error) || fs::weakly_canonical(fs::absolute(a, error), error) ==
                                            fs::weakly_canonical(fs::absolute(b, error), error);
}

bool lies_under(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

std::string stamp_of(const fs::path& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return "";
  return fmt::format("{} {} {} {}.{} {}.{}", file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec,
                     file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}

Descriptor::Descriptor(int opened) {
  constexpr int kLeastNumber = 10;
  if (opened < 0) return;
  number_ = fcntl(opened, F_DUPFD_CLOEXEC, kLeastNumber);
  close(opened);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

}  // namespace graph_tune
