#include "compiler/arena_plan.h"

#include <algorithm>
#include <map>

#include "runtime/pages.h"

namespace graph_tune {
namespace {

using runtime::kCacheLine;
using runtime::round_up;

// A load that follows a store to the same offset in another page stalls, and a kernel walks its operands and
// its result in step. So large buffers start at offsets in the page that differ from their neighbours' in
// time.
constexpr size_t kPage = 4096;
constexpr size_t kStaggeredFrom = 16 * kPage;
constexpr size_t kStagger = 21 * kCacheLine;

// Placing by size looks at every pair of buffers.
constexpr size_t kMaxBuffersBySize = 4096;

struct Block {
  int buffer = 0;
  size_t bytes = 0;  // with room to stagger
  int first = 0;
  int last = 0;
  size_t offset = 0;

  size_t end() const { return offset + bytes; }
};
using Blocks = std::vector<Block>;

size_t size_of(const Blocks& blocks) {
  size_t size = 0;
  for (const Block& block : blocks) size = std::max(size, block.end());
  return size;
}

// Each block goes as low as those before it allow. In the order of time that is what an allocator does: the
// small tensors of late layers reuse the same few lines, which are still in cache.
void place(Blocks& blocks) {
  const bool is_in_time_order = std::ranges::is_sorted(blocks, {}, &Block::first);
  std::vector<const Block*> placed;  // by offset
  for (Block& block : blocks) {
    if (is_in_time_order)
      std::erase_if(placed, [&](const Block* other) { return other->last < block.first; });
    block.offset = 0;
    for (const Block* other : placed) {
      if (other->offset >= block.end()) break;
      if (other->first <= block.last && block.first <= other->last)
        block.offset = std::max(block.offset, other->end());
    }
    placed.insert(std::ranges::upper_bound(placed, block.offset, {}, &Block::offset), &block);
  }
}

// While `best` misses the goal, tries the largest first, and then gives the first pick to the block that ends
// highest.
void improve_by_size(Blocks& best, size_t goal) {
  constexpr int kAttempts = 25;
  Blocks blocks = best;
  std::ranges::stable_sort(blocks, std::greater<>(), &Block::bytes);
  for (int attempt = 0; attempt < kAttempts && size_of(best) > goal; ++attempt) {
    place(blocks);
    if (size_of(blocks) < size_of(best)) best = blocks;
    const auto highest = std::ranges::max_element(blocks, {}, &Block::end);
    std::rotate(blocks.begin(), highest, highest + 1);
  }
}

size_t largest_live_set(std::span<const Lifetime> buffers) {
  std::map<int, size_t> changes;
  for (const Lifetime& buffer : buffers) {
    if (buffer.first > buffer.last) continue;
    changes[buffer.first] += round_up(buffer.bytes, kCacheLine);
    changes[buffer.last + 1] -= round_up(buffer.bytes, kCacheLine);
  }
  size_t live = 0;
  size_t largest = 0;
  for (const auto& [phase, change] : changes) largest = std::max(largest, live += change);
  return largest;
}

}  // namespace

ArenaPlan plan_arena(std::span<const Lifetime> buffers) {
  Blocks blocks;
  for (int i = 0; i < buffers.size(); ++i) {
    const auto [bytes, first, last] = buffers[i];
    if (bytes == 0 || first > last) continue;
    blocks.push_back({i, round_up(bytes, kCacheLine) + (bytes >= kStaggeredFrom ? kPage : 0), first, last});
  }
  const auto in_time = [](const Block& block) { return std::pair(block.first, block.buffer); };
  std::ranges::sort(blocks, {}, in_time);

  ArenaPlan plan{.offsets = std::vector<size_t>(buffers.size()), .live_bytes = largest_live_set(buffers)};
  place(blocks);
  if (blocks.size() <= kMaxBuffersBySize) improve_by_size(blocks, plan.live_bytes + plan.live_bytes / 16);
  std::ranges::sort(blocks, {}, in_time);
  plan.bytes = size_of(blocks);
  size_t in_page = 0;
  for (const Block& block : blocks) {
    plan.offsets[block.buffer] = block.offset;
    if (buffers[block.buffer].bytes < kStaggeredFrom) continue;
    plan.offsets[block.buffer] += (in_page - block.offset) % kPage;
    in_page += kStagger;
  }
  return plan;
}

}  // namespace graph_tune
