#include "support/fork_guard.h"

#include <pthread.h>

namespace graph_tune {
namespace {

// Preferring readers, the default, would let overlapping runs keep a fork waiting for ever.
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t lock = kUnlocked;
thread_local int depth = 0;

void before_fork() {
  if (depth == 0) pthread_rwlock_wrlock(&lock);
}

void in_parent() {
  if (depth == 0) pthread_rwlock_unlock(&lock);
}

void in_child() {
  lock = kUnlocked;
  if (depth > 0) pthread_rwlock_rdlock(&lock);
}

}  // namespace

ForkGuard::ForkGuard() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(before_fork, in_parent, in_child); });
  if (depth++ == 0) pthread_rwlock_rdlock(&lock);
}

ForkGuard::~ForkGuard() {
  if (--depth == 0) pthread_rwlock_unlock(&lock);
}

ForkGuard::Inherited::Inherited() { ++depth; }
ForkGuard::Inherited::~Inherited() { --depth; }

void stop_guarded_work() {
  if (depth++ == 0) pthread_rwlock_wrlock(&lock);
}

}  // namespace graph_tune
