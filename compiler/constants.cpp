#include "compiler/constants.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <numeric>
#include <string_view>

#include "runtime/pages.h"
#include "support/hash.h"
#include "support/parallel.h"

namespace graph_tune {

std::vector<size_t> constant_offsets(std::span<const Constant> constants) {
  std::vector<size_t> offsets = {0};
  for (const Constant& constant : constants) {
    offsets.push_back(offsets.back() + runtime::round_up(constant.packing.bytes, runtime::kCacheLine));
  }
  return offsets;
}

std::vector<PackedData> pack_constants(std::span<const Constant> constants, int threads) {
  if (constants.empty()) return {};
  constexpr size_t kWorthSharing = size_t{1} << 20;
  const auto stays = [](const Constant& constant) {
    return constant.packing.verbatim && constant.packing.bytes >= kWorthSharing;
  };
  std::vector<size_t> offsets = {0};
  for (const Constant& constant : constants)
    offsets.push_back(offsets.back() +
                      (stays(constant) ? 0 : runtime::round_up(constant.packing.bytes, runtime::kCacheLine)));
  const auto pages = std::make_shared<runtime::Pages>();
  if (!pages->allocate(offsets.back())) throw std::bad_alloc();

  // The largest go first, so that the threads finish together.
  std::vector<size_t> order(constants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater<>(), [&](size_t i) { return constants[i].packing.bytes; });
  std::vector<PackedData> packed(constants.size());
  parallel_for(order.size(), threads, [&](size_t turn) {
    const size_t i = order[turn];
    if (stays(constants[i])) {
      const auto tensor =
          std::make_shared<const Tensor>(constants[i].operands[constants[i].packing.verbatim.value()]);
      packed[i] = PackedData(tensor, tensor->data());
      return;
    }
    std::byte* data = pages->as<std::byte>() + offsets[i];
    constants[i].packing.fill(constants[i].operands, data);
    packed[i] = PackedData(pages, data);
  });
  return packed;
}

std::vector<PackedData> PackingCache::pack(std::span<const Constant> constants, int threads) {
  if (bytes_ > max_bytes_) clear();
  std::vector<Constant> missing;
  for (const Constant& constant : constants) {
    if (!packed_.contains(constant.identity)) missing.push_back(constant);
  }
  const std::vector<PackedData> fresh = pack_constants(missing, threads);
  for (size_t i = 0; i < missing.size(); ++i) packed_[missing[i].identity] = {fresh[i], missing[i].operands};
  bytes_ += constant_offsets(missing).back();

  std::vector<PackedData> packed;
  for (const Constant& constant : constants) packed.push_back(packed_[constant.identity].first);
  return packed;
}

void PackingCache::clear() {
  packed_.clear();
  bytes_ = 0;
}

std::vector<PackedData> ConstantPool::pack(std::span<const Constant> constants, int threads) {
  std::vector<PackedData> packed = pack_constants(constants, threads);
  const std::scoped_lock lock(mutex_);
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });

  std::vector<std::pair<size_t, size_t>> keys;
  std::vector<size_t> missing;
  std::vector<Constant> copies;
  for (size_t i = 0; i < constants.size(); ++i) {
    const size_t bytes = constants[i].packing.bytes;
    const std::byte* data = packed[i].get();
    keys.emplace_back(bytes, short_digest({reinterpret_cast<const char*>(data), bytes}));
    if (const PackedData twin = known_[keys[i]].lock(); twin && std::memcmp(twin.get(), data, bytes) == 0) {
      packed[i] = twin;
      continue;
    }
    missing.push_back(i);
    const auto copy = [=](std::span<const Tensor>, std::byte* to) { std::memcpy(to, data, bytes); };
    copies.push_back({{bytes, copy}});
  }
  // The block that held everything gives way to one with only what is new.
  const std::vector<PackedData> kept =
      missing.size() == constants.size() ? packed : pack_constants(copies, threads);
  for (size_t i = 0; i < missing.size(); ++i) known_[keys[missing[i]]] = packed[missing[i]] = kept[i];
  return packed;
}

size_t ConstantPool::live_bytes() {
  const std::scoped_lock lock(mutex_);
  size_t bytes = 0;
  for (const auto& [key, data] : known_) bytes += data.expired() ? 0 : key.first;
  return bytes;
}

}  // namespace graph_tune
