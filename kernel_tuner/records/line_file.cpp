#include "kernel_tuner/records/line_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <tuple>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr std::string_view kSpaces = " \t\x1A";  // DOS tools end a file with 0x1A
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const size_t first = line.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return line.substr(first, line.find_last_not_of(kSpaces) - first + 1);
}

// Returns 0 or errno.
int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

}  // namespace

void read_lines(const std::string& path, const std::function<bool(int64_t, std::string_view)>& visit) {
  std::ifstream file(path, std::ios::binary);
  int64_t number = 0;
  for (std::string text; std::getline(file, text);) {
    std::string_view rest = text;
    do {  // a carriage return ends a line too
      const size_t end = std::min(rest.find('\r'), rest.size());
      const std::string_view line = trimmed(rest.substr(0, end));
      rest.remove_prefix(std::min(end + 1, rest.size()));
      ++number;
      if (!line.empty() && line.front() != '#' && !visit(number, line)) return;
    } while (!rest.empty());
  }
  if (!file.eof()) throw InputError(fmt::format("{}: cannot read it: {}", path, std::strerror(errno)));
}

LineAppender::LineAppender(std::string path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
  if (file_.get() < 0) throw InputError(fmt::format("{}: cannot write it: {}", path_, std::strerror(errno)));
}

void LineAppender::append(std::string_view line) {
  // Where the file system has no locks, O_APPEND still keeps whole writes apart.
  while (flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  const off_t size = lseek(file_.get(), 0, SEEK_END);
  char last = '\n';
  const bool torn = size > 0 && pread(file_.get(), &last, 1, size - 1) == 1 && last != '\n';
  const int error = write_all(file_.get(), fmt::format("{}{}\n", torn ? "\n" : "", line));
  if (error != 0 && size >= 0) std::ignore = ftruncate(file_.get(), size);
  flock(file_.get(), LOCK_UN);
  if (error != 0) {
    throw InputError(fmt::format("{}: cannot append to it: {}; what it holds is safe, and a new run resumes",
                                 path_, std::strerror(error)));
  }
}

}  // namespace graph_tune
