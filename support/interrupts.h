// Ends the process in the middle of its work, without leaving temporary files or child processes behind.
#pragma once

#include <functional>
#include <list>
#include <shared_mutex>

namespace graph_tune {

// While this lives, exit_interrupted() calls `undo`, from another thread.
class UndoOnInterrupt {
 public:
  explicit UndoOnInterrupt(std::function<void()> undo);
  UndoOnInterrupt(const UndoOnInterrupt&) = delete;
  UndoOnInterrupt& operator=(const UndoOnInterrupt&) = delete;
  ~UndoOnInterrupt();

 private:
  std::list<std::function<void()>>::iterator entry_;
};

// exit_interrupted() waits for these locks, as for a library that writes a file under a name of its own.
std::shared_lock<std::shared_mutex> hold_off_interrupts();

// Undoes the latest first. Not for a signal handler.
[[noreturn]] void exit_interrupted(int status);

}  // namespace graph_tune
