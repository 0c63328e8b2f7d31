// A private file of large blobs, which are mapped where they lie, and a small header that describes them. It
// is for caches, so a failure is no error: a file that is damaged is missing. An archive is never changed,
// only replaced, so a mapping of it stays valid.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <span>

#include "support/files.h"
#include "support/shared_bytes.h"

namespace graph_tune {

struct Blob {
  uint64_t offset = 0;
  uint64_t size = 0;
  std::string digest;
};

// The digest that a blob with these bytes has. That of a file is empty if it cannot be read.
std::string blob_digest(std::string_view bytes);
std::string file_digest(const std::filesystem::path& path);

class Archive {
 public:
  // Checks the header, and marks the file as used.
  static std::optional<Archive> open(const std::filesystem::path& path);

  std::string_view header() const { return header_; }
  // Whether the blobs have their digests. It leaves few of their pages in the process's memory.
  bool is_intact(std::span<const Blob> blobs) const;
  SharedBytes bytes_of(const Blob& blob) const;

 private:
  Archive(SharedBytes file, std::string_view header) : file_(std::move(file)), header_(header) {}

  SharedBytes file_;
  std::string_view header_;
};

// Writes under a temporary name. Several threads may write blobs at once.
class ArchiveWriter {
 public:
  // Gives each blob its offset, in order, aligned to 64 bytes.
  ArchiveWriter(std::filesystem::path path, std::span<Blob> blobs);
  ArchiveWriter(const ArchiveWriter&) = delete;
  ArchiveWriter& operator=(const ArchiveWriter&) = delete;
  ~ArchiveWriter();

  // False once anything has failed, as for lack of room.
  bool is_good() const { return is_good_; }
  // Sets the blob's digest. Returns the bytes as they lie in the file, where they stay whatever fails later.
  std::optional<SharedBytes> write(Blob& blob, std::string_view bytes);
  // The file must have the blob's size and digest.
  void copy(const Blob& blob, const std::filesystem::path& file);
  // Gives the archive its name, unless anything has failed.
  void publish(std::string_view header);

 private:
  void put(uint64_t offset, std::string_view bytes);

  std::filesystem::path path_;
  std::string temporary_;
  Descriptor file_;
  SharedBytes mapping_;
  std::atomic<bool> is_good_ = false;
};

// Removes the unfinished archives of writers that have died.
void remove_abandoned_archives(const std::filesystem::path& folder);

}  // namespace graph_tune
