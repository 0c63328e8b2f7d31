#include "support/archive.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "runtime/pages.h"
#include "support/cores.h"
#include "support/hash.h"
#include "support/parallel.h"
#include "support/private_files.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunk = size_t{1} << 20;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMostHeaderBytes = size_t{64} << 20;
constexpr std::string_view kUnfinished = ".unfinished-";

// The file is the blobs, the header, and then this.
struct Trailer {
  uint64_t header_bytes;
  uint64_t header_digest;
};

// A digest of the chunks' digests, so that threads can share the work.
std::string digest_of_chunks(size_t size, int threads,
                             const std::function<std::string(size_t, size_t)>& digest_at) {
  std::vector<std::string> digests((size + kChunk - 1) / kChunk);
  parallel_for(digests.size(), threads,
               [&](size_t i) { digests[i] = digest_at(i * kChunk, std::min(kChunk, size - i * kChunk)); });
  std::string all;
  for (const std::string& each : digests) all += each;
  return digest(all);
}

// `visit` gets each chunk's offset and bytes. The file is not mapped, since its owner may cut it short.
std::string read_in_chunks(const fs::path& path, const std::function<void(size_t, std::string_view)>& visit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  std::atomic<bool> is_whole = true;
  std::string all = digest_of_chunks(status.st_size, usable_cores(), [&](size_t offset, size_t count) {
    const auto buffer = std::make_unique_for_overwrite<char[]>(count);
    if (pread(file.get(), buffer.get(), count, static_cast<off_t>(offset)) != static_cast<ssize_t>(count)) {
      is_whole = false;
      return std::string();
    }
    if (visit) visit(offset, {buffer.get(), count});
    return digest({buffer.get(), count});
  });
  return is_whole ? all : "";
}

// Empty if it fails. Huge pages matter as much to mapped weights as to any others.
SharedBytes mapped(const Descriptor& file, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return {};
  if (size >= kHugePage) madvise(start, size, MADV_HUGEPAGE);
  return {{static_cast<const char*>(start), size}, {start, [size](void* own) { munmap(own, size); }}};
}

// The pages stay in the system's cache, but no longer count as the process's until it reads them again.
void unmap_pages(std::string_view bytes) {
  static const auto kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % kPage;
  madvise(const_cast<char*>(bytes.data()) - lead, lead + bytes.size(), MADV_DONTNEED);
}

// A write past the process's limit would end it with a signal. And a cache must not fill the disk.
bool has_room(const fs::path& folder, size_t bytes) {
  rlimit limit{};
  std::error_code error;
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
         limit.rlim_cur >= bytes + kMostHeaderBytes + sizeof(Trailer) &&
         fs::space(folder, error).available / 2 >= bytes && !error;
}

}  // namespace

std::string blob_digest(std::string_view bytes) {
  return digest_of_chunks(bytes.size(), 1,
                          [&](size_t offset, size_t count) { return digest(bytes.substr(offset, count)); });
}

std::string file_digest(const fs::path& path) { return read_in_chunks(path, {}); }

std::optional<Archive> Archive::open(const fs::path& path) {
  const Descriptor file = open_private_file(path);
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size < static_cast<off_t>(sizeof(Trailer))) return std::nullopt;
  SharedBytes whole = mapped(file, size);
  if (!whole.owner) return std::nullopt;
  Trailer trailer{};
  const size_t end = size - sizeof trailer;
  std::memcpy(&trailer, whole.view.data() + end, sizeof trailer);
  if (trailer.header_bytes > end) return std::nullopt;
  const std::string_view header = whole.view.substr(end - trailer.header_bytes, trailer.header_bytes);
  if (short_digest(header) != trailer.header_digest) return std::nullopt;
  futimens(file.get(), nullptr);
  unmap_pages(whole.view);
  return Archive(std::move(whole), header);
}

bool Archive::is_intact(std::span<const Blob> blobs) const {
  constexpr size_t kWorthUnmapping = size_t{64} << 10;
  std::atomic<bool> is_intact = true;
  parallel_for(blobs.size(), usable_cores(), [&](size_t i) {
    const Blob& blob = blobs[i];
    const auto digest_at = [&](size_t offset, size_t count) {
      const std::string_view chunk = file_.view.substr(blob.offset + offset, count);
      std::string own = digest(chunk);
      if (count >= kWorthUnmapping) unmap_pages(chunk);
      return own;
    };
    if (blob.offset + blob.size > file_.view.size() ||
        digest_of_chunks(blob.size, 1, digest_at) != blob.digest)
      is_intact = false;
  });
  unmap_pages(file_.view);
  return is_intact;
}

SharedBytes Archive::bytes_of(const Blob& blob) const {
  return {file_.view.substr(blob.offset, blob.size), file_.owner};
}

ArchiveWriter::ArchiveWriter(fs::path path, std::span<Blob> blobs) : path_(std::move(path)) {
  size_t size = 0;
  for (Blob& blob : blobs)
    blob.offset = std::exchange(size, size + runtime::round_up(blob.size, runtime::kCacheLine));
  size += runtime::kCacheLine;  // a mapping cannot be empty
  if (!has_room(path_.parent_path(), size)) return;
  temporary_ = path_.string().append(kUnfinished).append("XXXXXX");
  file_ = Descriptor(mkostemp(temporary_.data(), O_CLOEXEC));
  // The lock tells others that the writer is alive.
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 || fchmod(file_.get(), S_IRUSR | S_IWUSR) != 0 ||
      posix_fallocate(file_.get(), 0, static_cast<off_t>(size)) != 0)
    return;
  mapping_ = mapped(file_, size);
  is_good_ = mapping_.owner != nullptr;
}

ArchiveWriter::~ArchiveWriter() {
  if (file_.get() >= 0) unlink(temporary_.c_str());
}

void ArchiveWriter::put(uint64_t offset, std::string_view bytes) {
  while (is_good_ && !bytes.empty()) {
    const ssize_t written = pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written <= 0) {
      is_good_ = false;
      return;
    }
    offset += written;
    bytes.remove_prefix(written);
  }
}

std::optional<SharedBytes> ArchiveWriter::write(Blob& blob, std::string_view bytes) {
  blob.digest = blob_digest(bytes);
  if (!is_good_) return std::nullopt;
  const std::string_view place = mapping_.view.substr(blob.offset, blob.size);
  // A read through the mapping puts huge pages into the system's cache, where a write alone would not.
  for (size_t at = -blob.offset % kHugePage; at < place.size(); at += kHugePage) {
    static_cast<void>(*static_cast<const volatile char*>(&place[at]));
    unmap_pages(mapping_.view.substr(blob.offset + at, kHugePage));
  }
  put(blob.offset, bytes);
  return is_good_ ? std::optional(SharedBytes{place, mapping_.owner}) : std::nullopt;
}

void ArchiveWriter::copy(const Blob& blob, const fs::path& file) {
  const auto write_chunk = [&](size_t offset, std::string_view chunk) {
    if (offset + chunk.size() <= blob.size) put(blob.offset + offset, chunk);
  };
  if (is_good_ && read_in_chunks(file, write_chunk) != blob.digest) is_good_ = false;
}

void ArchiveWriter::publish(std::string_view header) {
  if (header.size() > kMostHeaderBytes) return;
  const Trailer trailer{header.size(), short_digest(header)};
  put(mapping_.view.size(), header);
  put(mapping_.view.size() + header.size(), {reinterpret_cast<const char*>(&trailer), sizeof trailer});
  if (is_good_ && rename(temporary_.c_str(), path_.c_str()) == 0) file_ = {};
}

void remove_abandoned_archives(const fs::path& folder) {
  for (const fs::path& path : files_in(folder)) {
    if (path.filename().string().find(kUnfinished) == std::string::npos) continue;
    if (flock(open_private_file(path).get(), LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
  }
}

}  // namespace graph_tune
