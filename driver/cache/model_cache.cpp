#include "driver/cache/model_cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "driver/cache/engine_hash.h"
#include "driver/cache/headers.h"
#include "support/byte_sizes.h"
#include "support/hash.h"
#include "support/private_files.h"
#include "support/stopwatch.h"

namespace nlohmann {

// An extent, or the name of an open dimension.
template <>
struct adl_serializer<std::variant<int64_t, std::string>> {
  static void to_json(json& out, const std::variant<int64_t, std::string>& extent) {
    std::visit([&](const auto& value) { out = value; }, extent);
  }
  static void from_json(const json& in, std::variant<int64_t, std::string>& extent) {
    if (in.is_string()) extent = in.get<std::string>();
    if (in.is_number()) extent = in.get<int64_t>();
  }
};

}  // namespace nlohmann

namespace graph_tune {

void to_json(Header& out, const DeclaredTensor& tensor) {
  out = Header::array({tensor.name, tensor.element_type, tensor.shape ? Header(*tensor.shape) : Header()});
}

void from_json(const Header& in, DeclaredTensor& tensor) {
  tensor = {in.at(0).get<std::string>(), in.at(1).get<std::string>()};
  if (!in.at(2).is_null()) in.at(2).get_to(tensor.shape.emplace());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelMetadata, producer_name, graph_name, domain, description,
                                   graph_description, version, properties)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelFacts, inputs, optional_inputs, outputs, metadata)

namespace {

namespace fs = std::filesystem;

constexpr const char* kLimitVariable = "GRAPH_TUNE_CACHE_LIMIT";
constexpr size_t kDefaultLimit = size_t{10} << 30;

// A model's marker holds its path, for any version of graph_tune to read. It is also the file that processes
// lock, so it is never replaced while the model exists.
constexpr std::string_view kMarker = ".path";
fs::path marker_of(fs::path prefix) { return prefix += kMarker; }

size_t cache_limit() {
  const char* text = std::getenv(kLimitVariable);
  if (text == nullptr || text[0] == '\0') return kDefaultLimit;
  if (const std::optional<size_t> bytes = parse_bytes(text)) return *bytes;
  throw InputError(
      fmt::format(R"({} is "{}"; use a size such as 500M or 20G, or 0 to keep only single kernels)",
                  kLimitVariable, text));
}

// A model that lies in such a place may have been decrypted, and must not outlast it.
bool is_temporary(const fs::path& file) {
  std::error_code error;
  const fs::path resolved = fs::canonical(file, error);
  struct statfs system{};
  if (error || statfs(resolved.c_str(), &system) != 0 || system.f_type == TMPFS_MAGIC ||
      system.f_type == RAMFS_MAGIC)
    return true;
  std::vector<const char*> folders = {"/tmp", "/var/tmp", "/usr/tmp"};
  for (const char* variable : {"TMPDIR", "TEMP", "TMP"}) folders.push_back(std::getenv(variable));
  return std::ranges::any_of(folders, [&](const char* folder) {
    return folder != nullptr && lies_under(resolved, fs::canonical(folder, error));
  });
}

// Another host could remove a file there, which would end the processes that have it mapped.
bool is_on_a_network(const fs::path& folder) {
  // The wheel is built with headers of Linux that are too old to name these two.
  constexpr uint32_t kCifs = 0xFF534D42;
  constexpr uint32_t kSmb2 = 0xFE534D42;
  struct statfs system{};
  return statfs(folder.c_str(), &system) != 0 || system.f_type == NFS_SUPER_MAGIC || system.f_type == kCifs ||
         system.f_type == kSmb2;
}

// All but the marker.
void remove_files_of(const fs::path& prefix) {
  std::error_code ignored;
  for (const fs::path& path : files_in(prefix.parent_path())) {
    if (path.native().starts_with(prefix.native()) && path != marker_of(prefix)) fs::remove(path, ignored);
  }
}

// A model that is gone leaves no weights behind.
void remove_orphans(const fs::path& folder) {
  remove_abandoned_archives(folder);
  std::error_code ignored;
  for (const fs::path& path : files_in(folder)) {
    if (path.extension() != kMarker) continue;
    const std::string model = read_private_file(path);  // empty while it is being made
    if (model.empty() || fs::exists(model, ignored)) continue;
    remove_files_of(fs::path(path).replace_extension());
    fs::remove(path, ignored);
  }
}

}  // namespace

std::optional<ModelCache> ModelCache::of(const fs::path& model) {
  const size_t limit = cache_limit();
  const fs::path root = limit > 0 ? user_cache_folder() : fs::path();
  if (root.empty()) return std::nullopt;
  const fs::path folder = root / "programs";
  const Privacy privacy = make_private_folder(folder);
  if (privacy == Privacy::kUnusable || is_on_a_network(folder)) return std::nullopt;
  if (privacy == Privacy::kWasExposed) trim_folder(folder, 0);
  remove_orphans(folder);
  if (is_temporary(model)) return std::nullopt;
  return ModelCache(model, folder / digest(engine_hash() + model.native()), limit);
}

fs::path ModelCache::index_path() const { return fs::path(prefix_) += ".index"; }

fs::path ModelCache::path_of(const std::string& name) const {
  std::string key = name;
  for (const auto& [location, file] : files_) key += file.digest;
  return fs::path(prefix_) += "." + digest(key);
}

std::optional<ModelFacts> ModelCache::read_index() try {
  const std::optional<Archive> index = Archive::open(index_path());
  if (!index) return std::nullopt;
  const Header header = header_of(*index);
  auto facts = header.at("facts").get<ModelFacts>();
  header.at("files").get_to(files_);
  for (const auto& [location, file] : files_) {
    const fs::path path = locate_file(location, model_);
    facts.files[location] = stamp_of(path);
    if (file_digest(path) != file.digest) return std::nullopt;
  }
  return facts;
} catch (const InputError&) {
  return std::nullopt;  // the parser says which file is missing
}

bool ModelCache::write_index(const ModelFacts& facts) try {
  files_.clear();
  for (const auto& [location, stamp] : facts.files) {
    const fs::path path = locate_file(location, model_);
    if (is_temporary(path)) return false;
    std::error_code error;
    files_[location] = {.size = fs::file_size(path, error), .digest = file_digest(path)};
    if (error || files_[location].digest.empty() || stamp_of(path) != stamp) return false;
  }
  const Descriptor held = lock();
  if (const std::optional<Archive> index = Archive::open(index_path())) {
    if (header_of(*index).at("files") == Header(files_)) return true;  // another process was quicker
    remove_files_of(prefix_);
  }
  if (held.get() < 0) return false;  // without a marker, nobody would remove the files
  ArchiveWriter writer(index_path(), {});
  publish(writer, {{"facts", facts}, {"files", files_}});
  return true;
} catch (const InputError&) {
  return false;  // a file is gone
}

std::optional<Archive> ModelCache::open(const std::string& name) const {
  return Archive::open(path_of(name));
}

std::unique_ptr<ArchiveWriter> ModelCache::create(const std::string& name, std::span<Blob> blobs) const {
  constexpr size_t kRoomForAHeader = size_t{256} << 10;
  size_t bytes = kRoomForAHeader;
  for (const Blob& blob : blobs) bytes += blob.size;
  if (bytes > limit_) return nullptr;
  trim_folder(prefix_.parent_path(), limit_ - bytes, kMarker);
  auto writer = std::make_unique<ArchiveWriter>(path_of(name), blobs);
  return writer->is_good() ? std::move(writer) : nullptr;
}

std::function<std::optional<ModelBytes>()> ModelCache::copy_of_files() const {
  const std::string name = "files";
  std::optional<Archive> archive = open(name);
  if (!archive) {
    std::vector<Blob> blobs;
    size_t bytes = 0;
    for (const auto& [location, file] : files_) bytes += blobs.emplace_back(file).size;
    // Without room for a program beside it, the two would evict each other at every start.
    constexpr size_t kCopyAndProgram = 3;
    if (kCopyAndProgram * bytes > limit_) return {};
    const Descriptor held = lock();
    archive = open(name);
    const std::unique_ptr<ArchiveWriter> writer = archive ? nullptr : create(name, blobs);
    auto blob = blobs.begin();
    for (const auto& [location, file] : files_) {
      if (writer) writer->copy(*blob++, locate_file(location, model_));
    }
    if (writer) publish(*writer, blobs);
    if (!archive) archive = open(name);
  }
  if (!archive) return {};
  return [copy = *archive, files = files_, path = path_of(name)]() -> std::optional<ModelBytes> {
    const auto blobs = header_of(copy).get<std::vector<Blob>>();
    if (!copy.is_intact(blobs)) {
      unlink(path.c_str());
      return std::nullopt;
    }
    ModelBytes bytes;
    auto blob = blobs.begin();
    for (const auto& [location, file] : files) bytes[location] = copy.bytes_of(*blob++);
    return bytes;
  };
}

Descriptor ModelCache::lock() const {
  // A process that was stopped while it held the lock must not hold up the others for ever.
  constexpr double kMostSeconds = 30;
  const fs::path marker = marker_of(prefix_);
  Descriptor file(::open(marker.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
  const std::string& model = model_.native();
  if (read_private_file(marker) != model &&
      (ftruncate(file.get(), 0) != 0 || write(file.get(), model.data(), model.size()) < 0))
    return {};
  const Stopwatch watch;
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && watch.seconds() < kMostSeconds)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return file;
}

}  // namespace graph_tune
