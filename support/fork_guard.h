// Keeps fork(), and the end of the process, out of the middle of work that holds locks or uses static data. A
// child has only the thread that forked, so a lock that another thread held would never be freed there.
#pragma once

namespace graph_tune {

// Guards may nest, and any number of threads may hold one. Their holder must not wait for the thread that
// forks, as by calling into Python.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

  // For a thread that works for the holder of a guard, who waits for it. Its own guards then wait for no
  // fork.
  struct Inherited {
    Inherited();
    Inherited(const Inherited&) = delete;
    Inherited& operator=(const Inherited&) = delete;
    ~Inherited();
  };
};

// For the end of the process: waits for the guards of other threads, and makes their later ones wait for
// ever.
void stop_guarded_work();

}  // namespace graph_tune
