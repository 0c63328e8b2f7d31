// Keeps generated objects in memory and on disk, so that a kernel is compiled once. Both stores are bounded.
// The disk is only ever a shortcut: a damaged entry or a folder that cannot be written costs time, no more.
// Its code is run, so the folder is kept private, and nothing is read that another user could have written.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plan/step_code.h"
#include "plan/target.h"

namespace graph_tune {

// The ELF object that defines one kernel.
struct ObjectCode {
  std::string symbol;
  std::shared_ptr<const std::string> bytes;
};

struct CacheLimits {
  size_t memory_bytes = size_t{64} << 20;
  size_t disk_bytes = size_t{512} << 20;
};

// Safe to use from several threads, and its folder from several processes.
class ObjectCache {
 public:
  // With an empty path, nothing goes to disk.
  explicit ObjectCache(std::filesystem::path folder, CacheLimits limits = {});
  ~ObjectCache();

  // The kernel must have a spec. Throws what generate() throws.
  ObjectCode get(const Kernel& kernel, const Target& target);

  // One object for each distinct kernel that has a spec, generated on up to `threads` threads.
  std::vector<ObjectCode> get(std::span<const Kernel> kernels, const Target& target, int threads);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The process's cache, in $XDG_CACHE_HOME/graph_tune/objects or ~/.cache/graph_tune/objects.
ObjectCache& shared_object_cache();

}  // namespace graph_tune
