#include "support/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <span>

#include "graph_tune/error.h"
#include "support/replace_file.h"

namespace graph_tune {

namespace fs = std::filesystem;

namespace {

InputError failure(const char* action, const fs::path& path, int error) {
  return InputError(fmt::format("cannot {} {}: {}", action, path.string(), std::strerror(error)));
}

}  // namespace

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  const auto held = hold_off_interrupts();
  std::string path = fs::absolute(parent / ".graph_tune.XXXXXX");
  if (mkdtemp(path.data()) == nullptr) throw failure("write in", parent, errno);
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
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) throw failure("read", path, errno);
  // The size is only a hint: pipes and the files in /proc have none. The spare byte lets read() report the
  // end.
  std::string bytes(status.st_size + 1, '\0');
  for (size_t filled = 0;;) {
    if (filled == bytes.size()) bytes.resize(2 * filled + BUFSIZ);
    const ssize_t count = read(file.get(), bytes.data() + filled, bytes.size() - filled);
    if (count < 0 && errno != EINTR) throw failure("read", path, errno);
    if (count > 0) filled += count;
    if (count != 0) continue;
    bytes.resize(filled);
    return bytes;
  }
}

void write_file(const fs::path& path, std::string_view text) {
  const std::span bytes(text);
  std::error_code ignored;
  const fs::file_status old = fs::status(path, ignored);
  if (fs::is_other(old)) {
    if (std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes)).flush()) return;
    throw failure("write", path, errno);
  }
  const fs::path resolved = fs::is_regular_file(old) ? fs::canonical(path, ignored) : path;
  std::optional<mode_t> mode;
  if (fs::exists(old)) mode = static_cast<mode_t>(old.permissions());
  // Waiting for the disk is worth it only where there is something to lose.
  const bool syncs = fs::is_regular_file(old) && fs::file_size(path, ignored) > 0;
  if (const int error = replace_file(resolved, text, mode, syncs)) throw failure("write", path, error);
}

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored) || resolved(a) == resolved(b);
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
