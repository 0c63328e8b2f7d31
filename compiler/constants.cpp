#include "compiler/constants.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <numeric>

#include "runtime/pages.h"
#include "support/archive.h"
#include "support/cores.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

size_t aligned(size_t bytes) { return runtime::round_up(bytes, runtime::kCacheLine); }

std::shared_ptr<runtime::Pages> new_pages(size_t bytes) {
  auto pages = std::make_shared<runtime::Pages>();
  if (!pages->allocate(bytes)) throw std::bad_alloc();
  return pages;
}

PackedData pack_into(const Constant& constant, const std::shared_ptr<runtime::Pages>& pages, size_t offset) {
  std::byte* data = pages->as<std::byte>() + offset;
  constant.packing.fill(constant.operand, data);
  return {pages, data};
}

}  // namespace

std::vector<size_t> constant_offsets(std::span<const PackedConstant> constants) {
  std::vector<size_t> offsets = {0};
  for (const PackedConstant& constant : constants)
    offsets.push_back(offsets.back() + aligned(constant.bytes));
  return offsets;
}

size_t packed_bytes(std::span<const Constant> constants) {
  size_t bytes = 0;
  for (const Constant& constant : constants) bytes += aligned(constant.packing.bytes);
  return bytes;
}

std::vector<PackedData> pack_each(std::vector<Constant> constants,
                                  const std::function<PackedData(size_t, const Constant&)>& pack) {
  // The largest go first, so that the threads finish together.
  std::vector<size_t> order(constants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t i) { return constants[i].packing.bytes; });
  std::vector<PackedData> packed(constants.size());
  parallel_for(order.size(), usable_cores(), [&](size_t turn) {
    const size_t i = order[turn];
    packed[i] = pack(i, std::exchange(constants[i], {}));
  });
  return packed;
}

PackedData pack_alone(const Constant& constant) {
  if (!constant.packing.is_verbatim) return pack_into(constant, new_pages(constant.packing.bytes), 0);
  const auto tensor = std::make_shared<const Tensor>(constant.operand);
  return {tensor, tensor->data()};
}

std::vector<PackedData> pack_constants(std::vector<Constant> constants) {
  if (constants.empty()) return {};
  constexpr size_t kWorthSharing = size_t{1} << 20;
  const auto stays = [](const Constant& constant) {
    return constant.packing.is_verbatim && constant.packing.bytes >= kWorthSharing;
  };
  std::vector<size_t> offsets = {0};
  for (const Constant& constant : constants)
    offsets.push_back(offsets.back() + (stays(constant) ? 0 : aligned(constant.packing.bytes)));
  const auto pages = new_pages(offsets.back());
  return pack_each(std::move(constants), [&](size_t i, const Constant& constant) {
    return stays(constant) ? pack_alone(constant) : pack_into(constant, pages, offsets[i]);
  });
}

std::vector<PackedData> PackingCache::pack(const std::vector<Constant>& constants, bool skips_weights) {
  if (bytes_ > max_bytes_) clear();
  const auto is_skipped = [&](const Constant& constant) {
    return skips_weights && constant.packing.is_weights;
  };
  std::vector<Constant> missing;
  for (const Constant& constant : constants) {
    if (!is_skipped(constant) && !packed_.contains(constant.identity)) missing.push_back(constant);
  }
  const std::vector<PackedData> fresh = pack_constants(missing);
  for (size_t i = 0; i < missing.size(); ++i) packed_[missing[i].identity] = {fresh[i], missing[i].operand};
  bytes_ += packed_bytes(missing);

  std::vector<PackedData> packed;
  for (const Constant& constant : constants)
    packed.push_back(is_skipped(constant) ? nullptr : packed_[constant.identity].first);
  return packed;
}

void PackingCache::clear() {
  packed_.clear();
  bytes_ = 0;
}

void ConstantPool::share(std::vector<PackedConstant>& constants) {
  // Those that come without digests lie in one block of memory, and not in a file.
  const bool is_block = !constants.empty() && constants[0].digest.empty();
  parallel_for(is_block ? constants.size() : 0, usable_cores(), [&](size_t i) {
    constants[i].digest =
        blob_digest({reinterpret_cast<const char*>(constants[i].data.get()), constants[i].bytes});
  });
  const std::scoped_lock lock(mutex_);
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  std::vector<PackedConstant*> missing;
  for (PackedConstant& constant : constants) {
    const PackedData twin = known_[{constant.bytes, constant.digest}].lock();
    if (twin) constant.data = twin;
    if (!twin) missing.push_back(&constant);
  }
  // The block that held everything gives way to one with only what is new.
  if (is_block && missing.size() < constants.size()) {
    std::vector<Constant> copies;
    for (const PackedConstant* own : missing) {
      const auto copy = [own](const Tensor&, std::byte* to) { std::memcpy(to, own->data.get(), own->bytes); };
      copies.push_back({{.bytes = own->bytes, .fill = copy}});
    }
    const std::vector<PackedData> kept = pack_constants(std::move(copies));
    for (size_t i = 0; i < missing.size(); ++i) missing[i]->data = kept[i];
  }
  for (const PackedConstant* constant : missing) known_[{constant->bytes, constant->digest}] = constant->data;
}

size_t ConstantPool::live_bytes() {
  const std::scoped_lock lock(mutex_);
  size_t bytes = 0;
  for (const auto& [key, data] : known_) bytes += data.expired() ? 0 : key.first;
  return bytes;
}

}  // namespace graph_tune
