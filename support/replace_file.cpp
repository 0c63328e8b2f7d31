#include "support/replace_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "support/files.h"

namespace graph_tune {
namespace {

// Leaves the cause of a failure in errno.
bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace

int replace_file(const std::filesystem::path& path, std::string_view bytes, std::optional<mode_t> mode,
                 bool syncs) {
  const auto held = hold_off_interrupts();
  std::string temporary;
  int opened = -1;
  // mkstemp() would ignore the umask.
  do {
    temporary = fmt::format("{}.{:06x}", path.string(), std::random_device()() & 0xffffff);
    opened = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode.value_or(0666));
  } while (opened < 0 && errno == EEXIST);
  if (opened < 0) return errno;

  const Descriptor file(opened);
  if (mode) fchmod(file.get(), *mode);  // some file systems have no modes
  // Closing any descriptor of the file makes a network file system report the writes that failed.
  if (file.get() >= 0 && write_all(file.get(), bytes) && (!syncs || fsync(file.get()) == 0) &&
      close(fcntl(file.get(), F_DUPFD_CLOEXEC, file.get())) == 0 &&
      std::rename(temporary.c_str(), path.c_str()) == 0)
    return 0;
  const int error = errno;
  unlink(temporary.c_str());
  return error;
}

}  // namespace graph_tune
