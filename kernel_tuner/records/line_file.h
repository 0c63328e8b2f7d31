// Text files of lines that several processes append to.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace graph_tune {

// Visits each line with its number until `visit` returns false. Blank lines, # comments, byte order marks and
// the spaces around a line are left out. Throws InputError if the file cannot be read.
void read_lines(const std::string& path, const std::function<bool(int64_t, std::string_view)>& visit);

class LineAppender {
 public:
  // Makes the file if it is missing. Throws InputError.
  explicit LineAppender(std::string path);

  // Writes the whole line, on a line of its own even after a torn one; or else nothing, and throws
  // InputError.
  void append(std::string_view line);

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace graph_tune
