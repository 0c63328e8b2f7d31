// ONNX Runtime pins each of its threads to one core, and run_async() runs a request on one of those. Work
// that counts the cores or starts threads must not take that one core for all that the session may use.
#pragma once

#include <sched.h>

namespace graph_tune::provider {

// The CPUs of the thread that makes it.
class Affinity {
 public:
  Affinity() : is_known_(sched_getaffinity(0, sizeof cpus_, &cpus_) == 0) {}

  // Gives them to the calling thread.
  void apply() const {
    if (is_known_) sched_setaffinity(0, sizeof cpus_, &cpus_);
  }

 private:
  cpu_set_t cpus_{};
  bool is_known_;
};

class ScopedAffinity {
 public:
  explicit ScopedAffinity(const Affinity& affinity) { affinity.apply(); }
  ScopedAffinity(const ScopedAffinity&) = delete;
  ScopedAffinity& operator=(const ScopedAffinity&) = delete;
  ~ScopedAffinity() { before_.apply(); }

 private:
  Affinity before_;
};

}  // namespace graph_tune::provider
