#include "support/interrupts.h"

#include <unistd.h>

#include <mutex>

namespace graph_tune {
namespace {

struct Registry {
  std::shared_mutex writing;
  std::mutex mutex;
  std::list<std::function<void()>> undos;
};

// Never destroyed: a runner in a static variable may outlive any other.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

UndoOnInterrupt::UndoOnInterrupt(std::function<void()> undo) {
  const std::scoped_lock lock(registry().mutex);
  entry_ = registry().undos.insert(registry().undos.begin(), std::move(undo));
}

UndoOnInterrupt::~UndoOnInterrupt() {
  const std::scoped_lock lock(registry().mutex);
  registry().undos.erase(entry_);
}

std::shared_lock<std::shared_mutex> hold_off_interrupts() { return std::shared_lock(registry().writing); }

// The locks are kept, so the other threads stop before they start anything new, or report what was undone.
void exit_interrupted(int status) {
  registry().writing.lock();
  registry().mutex.lock();
  for (const auto& undo : registry().undos) undo();
  _exit(status);
}

}  // namespace graph_tune
