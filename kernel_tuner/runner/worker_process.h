// A running graph_tune_worker, seen from the tuner.
#pragma once

#include <memory>
#include <optional>

#include "kernel_tuner/runner/channel.h"
#include "support/files.h"
#include "support/process.h"

namespace graph_tune {

class WorkerProcess {
 public:
  // Looks for the program beside the running binary or library, or in its libexec folder.
  WorkerProcess();
  int socket() const { return socket_.get(); }
  const Activity& activity() const { return *activity_; }

  // Whether a message, or the worker's end, arrived in that time.
  bool wait(double seconds) const;
  // The CPU time that it has had, or -1 where the system does not tell.
  int64_t cpu_ns() const;
  // Ends the worker unless it has ended, and returns its status as waitpid() does.
  int stop() { return process_->stop(); }

 private:
  Descriptor socket_;
  std::shared_ptr<const Activity> activity_;
  std::optional<ChildProcess> process_;
};

}  // namespace graph_tune
