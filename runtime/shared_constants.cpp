#include "runtime/shared_constants.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>

namespace graph_tune::runtime {
namespace {

void discard(Pages* pages) {
  pages->~Pages();
  std::free(pages);
}

}  // namespace

bool SharedConstants::copy() {
  void* memory = std::malloc(sizeof(Pages));  // operator new would need the C++ library
  if (memory == nullptr) return false;
  pages_ = new (memory) Pages;
  if (!pages_->allocate(bytes_)) {
    discard(pages_);
    return false;
  }
  std::memcpy(pages_->data(), stored_, bytes_);
  // The mapped pages need not count against the process too; they come back from the file when next read.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = -reinterpret_cast<uintptr_t>(stored_) % page;
  if (bytes_ > lead) madvise(const_cast<char*>(stored_) + lead, (bytes_ - lead) / page * page, MADV_DONTNEED);
  return true;
}

const char* SharedConstants::acquire() {
  lock();
  const bool ready = users_ > 0 || copy();
  if (ready) ++users_;
  const char* data = ready ? pages_->data() : nullptr;
  unlock();
  return data;
}

void SharedConstants::release() {
  lock();
  if (--users_ == 0) discard(pages_);
  unlock();
}

}  // namespace graph_tune::runtime
