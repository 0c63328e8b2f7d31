// Packs a program's constants, and shares them between programs.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "compiler/assembly.h"

namespace graph_tune {

// Offsets for the constants laid end to end, each aligned to 64 bytes, and then their total size.
std::vector<size_t> constant_offsets(std::span<const PackedConstant> constants);
size_t packed_bytes(std::span<const Constant> constants);

// Calls `pack` with the number of each constant, on all cores, and then lets go of that one's operand.
std::vector<PackedData> pack_each(std::vector<Constant> constants,
                                  const std::function<PackedData(size_t, const Constant&)>& pack);
// The constant in memory of its own. One that is verbatim stays where it is.
PackedData pack_alone(const Constant& constant);
// Fills one block of memory with the constants, in their order. A large one that is verbatim, such as an
// embedding table, stays where it is.
std::vector<PackedData> pack_constants(std::vector<Constant> constants);

// Packs each Constant::identity once: for the plans of one graph, or the schedules of one workload on the
// same tensors, which it keeps alive. Forgets everything when it has grown past `max_bytes`.
class PackingCache {
 public:
  explicit PackingCache(size_t max_bytes = size_t{1} << 30) : max_bytes_(max_bytes) {}

  // With `skips_weights`, the is_weights packings are null.
  std::vector<PackedData> pack(const std::vector<Constant>& constants, bool skips_weights = false);
  void clear();
  size_t bytes() const { return bytes_; }

 private:
  size_t max_bytes_;
  size_t bytes_ = 0;
  std::map<std::string, std::pair<PackedData, Tensor>> packed_;
};

// Makes programs share the constants that come out equal, wherever they came from: one model under several
// shapes, say. Keeps nothing alive itself. Safe to use from several threads.
class ConstantPool {
 public:
  void share(std::vector<PackedConstant>& constants);
  // Of the distinct constants that some program still has.
  size_t live_bytes();

 private:
  std::mutex mutex_;
  std::map<std::pair<size_t, std::string>, std::weak_ptr<const std::byte>> known_;  // by size and digest
};

}  // namespace graph_tune
