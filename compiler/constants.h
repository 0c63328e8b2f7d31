// Packs a program's constants, and shares them between programs.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "compiler/assembly.h"

namespace graph_tune {

using PackedData = std::shared_ptr<const std::byte>;

// Offsets for the constants laid end to end, each aligned to 64 bytes, and then their total size.
std::vector<size_t> constant_offsets(std::span<const Constant> constants);

// Fills one block of memory with the constants, in their order. A large one that is verbatim, such as an
// embedding table, stays where it is.
std::vector<PackedData> pack_constants(std::span<const Constant> constants, int threads);

// Packs each Constant::identity once: for the plans of one graph, or the schedules of one workload on the
// same tensors, which it keeps alive. Forgets everything when it has grown past `max_bytes`.
class PackingCache {
 public:
  explicit PackingCache(size_t max_bytes = size_t{1} << 30) : max_bytes_(max_bytes) {}

  std::vector<PackedData> pack(std::span<const Constant> constants, int threads);
  void clear();
  size_t bytes() const { return bytes_; }

 private:
  size_t max_bytes_;
  size_t bytes_ = 0;
  std::map<std::string, std::pair<PackedData, std::vector<Tensor>>> packed_;
};

// Makes programs share the constants that come out equal, wherever they came from: one model under several
// shapes, say. Keeps nothing alive itself. Safe to use from several threads.
class ConstantPool {
 public:
  std::vector<PackedData> pack(std::span<const Constant> constants, int threads);
  // Of the distinct constants that some program still has.
  size_t live_bytes();

 private:
  std::mutex mutex_;
  std::map<std::pair<size_t, uint64_t>, std::weak_ptr<const std::byte>> known_;  // by size and hash
};

}  // namespace graph_tune
