// Files and folders. Whatever fails throws an InputError with the path and the system's reason.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "support/interrupts.h"

namespace graph_tune {

// A new private folder, removed with all that it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove(); }

  const std::filesystem::path& path() const { return path_; }

 private:
  void remove() const;

  std::filesystem::path path_;
  std::optional<UndoOnInterrupt> undo_;
};

// Up to `count` bytes from the start of a regular file; none if it cannot be read.
std::string first_bytes(const std::filesystem::path& path, size_t count);

std::string read_file(const std::filesystem::path& path);

// Replaces the file in one step, so a reader never sees half of it and a failure leaves the old one. A
// symbolic link is followed, and a device or a pipe is written to.
void write_file(const std::filesystem::path& path, std::string_view bytes);

// Absolute, and with its symbolic links followed. It need not exist yet.
std::filesystem::path resolved(const std::filesystem::path& path);
// Neither needs to exist yet.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

// Both paths are canonical. Nothing lies under an empty one.
bool lies_under(const std::filesystem::path& file, const std::filesystem::path& folder);

// Text that changes whenever the file is written or replaced; empty if there is none. Its last word is the
// time of the last change to the file's status.
std::string stamp_of(const std::filesystem::path& path);

// An open file descriptor, which closes on exec. Its number is clear of those that a child is given, and of
// the standard streams: a program may have closed them, and what it prints must not land in a file of ours.
class Descriptor {
 public:
  Descriptor() = default;
  // Takes over what open() or the like has returned. If that is -1, so is get(), and errno stays.
  explicit Descriptor(int opened);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_ = -1;
};

}  // namespace graph_tune
