#include "codegen/object_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "codegen/codegen.h"
#include "codegen/source_hash.h"
#include "support/fork_guard.h"
#include "support/hash.h"
#include "support/parallel.h"
#include "support/private_files.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;

// Each of the 256 subfolders is bounded on its own, so that trimming never lists the whole cache.
constexpr size_t kSubfolders = 256;
constexpr size_t kDigestLength = 32;

std::string key_of(const Kernel& kernel, const Target& target) {
  return digest(fmt::format("{} {} {} {} {} {} {} {} {}", kCodegenVersion, codegen_source_hash(),
                            kernel.symbol, target.triple, target.cpu, target.features + target.dot_products,
                            target.has_bfloat16, target.lanes, target.registers));
}

// An entry is the object, then a digest of its key and the object.
std::optional<std::string> read_entry(const fs::path& path, const std::string& key) {
  const std::string entry = read_private_file(path);
  if (entry.size() < kDigestLength) return std::nullopt;
  std::string object = entry.substr(0, entry.size() - kDigestLength);
  if (!entry.ends_with(digest(key + object))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return object;
}

// Whether the entries in a subfolder can be trusted. Those that others could have put there are removed.
bool secure(const fs::path& subfolder) {
  if (make_private_folder(subfolder.parent_path()) == Privacy::kUnusable) return false;
  const Privacy privacy = make_private_folder(subfolder);
  if (privacy == Privacy::kWasExposed) trim_folder(subfolder, 0);
  return privacy != Privacy::kUnusable;
}

}  // namespace

struct ObjectCache::State {
  using Bytes = std::shared_ptr<const std::string>;

  Bytes recall(const std::string& key) {
    const std::scoped_lock lock(mutex);
    const auto found = index.find(key);
    if (found == index.end()) return nullptr;
    recent.splice(recent.begin(), recent, found->second);
    return found->second->second;
  }

  void remember(const std::string& key, const Bytes& object) {
    const std::scoped_lock lock(mutex);
    if (index.contains(key)) return;
    index[key] = recent.emplace(recent.begin(), key, object);
    for (bytes += object->size(); bytes > limits.memory_bytes; recent.pop_back()) {
      bytes -= recent.back().second->size();
      index.erase(recent.back().first);
    }
  }

  std::string read_or_generate(const std::string& key, const Kernel& kernel, const Target& target) {
    const fs::path path = folder / key.substr(0, 2) / key.substr(2);
    if (folder.empty() || !secure(path.parent_path())) return generate(kernel, target);
    if (auto object = read_entry(path, key)) return std::move(*object);
    std::string object = generate(kernel, target);
    write_private_file(path, object + digest(key + object));
    trim_folder(path.parent_path(), limits.disk_bytes / kSubfolders);
    return object;
  }

  fs::path folder;
  CacheLimits limits;

  std::mutex mutex;
  std::list<std::pair<std::string, Bytes>> recent;
  std::unordered_map<std::string, decltype(recent)::iterator> index;
  size_t bytes = 0;
};

ObjectCache::ObjectCache(fs::path folder, CacheLimits limits) : state_(std::make_unique<State>()) {
  state_->folder = std::move(folder);
  state_->limits = limits;
}

ObjectCache::~ObjectCache() = default;

ObjectCode ObjectCache::get(const Kernel& kernel, const Target& target) {
  const std::string key = key_of(kernel, target);
  auto object = state_->recall(key);
  if (!object) {
    object = std::make_shared<const std::string>(state_->read_or_generate(key, kernel, target));
    state_->remember(key, object);
  }
  return {kernel.symbol, object};
}

std::vector<ObjectCode> ObjectCache::get(std::span<const Kernel> kernels, const Target& target, int threads) {
  const ForkGuard guard;
  std::vector<const Kernel*> distinct;
  std::unordered_set<std::string_view> symbols;
  for (const Kernel& kernel : kernels) {
    if (kernel.spec && symbols.insert(kernel.symbol).second) distinct.push_back(&kernel);
  }
  std::vector<ObjectCode> objects(distinct.size());
  parallel_for(distinct.size(), threads, [&](size_t i) { objects[i] = get(*distinct[i], target); });
  return objects;
}

ObjectCache& shared_object_cache() {
  static ObjectCache cache(user_cache_folder().empty() ? fs::path() : user_cache_folder() / "objects");
  return cache;
}

}  // namespace graph_tune
