#include "runtime/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace graph_tune::runtime {

constexpr size_t kHugePage = size_t{2} << 20;

Pages::~Pages() { release(); }

void Pages::release() {
  if (data_ != nullptr) munmap(data_, mapped_);
  data_ = nullptr;
  mapped_ = 0;
}

void Pages::discard() {
  if (data_ != nullptr) madvise(data_, mapped_, MADV_DONTNEED);
}

void Pages::swap(Pages& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(mapped_, other.mapped_);
}

bool Pages::reserve(size_t bytes, bool keeps) {
  if (bytes < mapped_) return true;
  Pages larger;
  const auto allocate_larger = [&] {
    return larger.allocate(std::max(bytes, 2 * mapped_)) || larger.allocate(bytes);
  };
  if (!allocate_larger()) return false;
  // Huge pages move along, since new ones must be cleared, which in a virtual machine can take a millisecond.
  if (mapped_ >= kHugePage) {
    if (mremap(data_, mapped_, larger.mapped_, MREMAP_MAYMOVE | MREMAP_FIXED, larger.data_) != MAP_FAILED) {
      data_ = nullptr;
    } else {
      larger.data_ = nullptr;  // the call may have unmapped it, and another thread may own the range by now
      if (!allocate_larger()) return false;
    }
  }
  if (keeps && data_ != nullptr) std::memcpy(larger.data_, data_, mapped_);
  swap(larger);
  return true;
}

bool Pages::allocate(size_t bytes) {
  constexpr size_t kLargestSmallPage = size_t{64} << 10;
  release();
  if (bytes > SIZE_MAX / 2) return false;

  // A huge page is also contiguous in the physically indexed L2, which steadies timings from run to run.
  const bool huge = bytes >= kHugePage / 8;
  // A further one that would stay mostly empty is not worth its memory.
  const bool has_short_tail = bytes >= kHugePage && bytes % kHugePage < kHugePage / 2;
  const size_t mapped = round_up(bytes + 1, huge && !has_short_tail ? kHugePage : kLargestSmallPage);
  const size_t slack = huge ? kHugePage : 0;
  void* start = mmap(nullptr, mapped + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return false;
  data_ = static_cast<char*>(start);
  mapped_ = mapped;
  if (!huge) return true;

  const size_t lead = -reinterpret_cast<uintptr_t>(start) % kHugePage;
  if (lead > 0) munmap(start, lead);
  data_ += lead;
  munmap(data_ + mapped_, slack - lead);
  madvise(data_, mapped_, MADV_HUGEPAGE);
  return true;
}

}  // namespace graph_tune::runtime
