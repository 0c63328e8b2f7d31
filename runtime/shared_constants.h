// The constants of a compiled library, which all of its contexts share.
#pragma once

#include <pthread.h>

#include <cstddef>

#include "runtime/pages.h"

namespace graph_tune::runtime {

// Pages of a file are small and lie anywhere, so the constants are copied to huge pages while any context
// lives. Safe to use from several threads, and before static constructors have run.
class SharedConstants {
 public:
  // `stored` is in the library's read-only data.
  constexpr SharedConstants(const char* stored, size_t bytes) : stored_(stored), bytes_(bytes) {}

  // Null when there is no memory; otherwise release() must follow.
  const char* acquire();
  void release();
  // Holds off both.
  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  bool copy();

  const char* stored_;
  size_t bytes_;
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  int users_ = 0;
  Pages* pages_ = nullptr;  // no member, since a context may outlive static destructors
};

}  // namespace graph_tune::runtime
