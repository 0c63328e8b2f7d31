// The provider's warnings. The logger that ONNX Runtime gives a new provider may be the process's, and only
// that of a run follows the session's log_severity_level. So a warning waits for the end of the next run.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "provider/ort.h"

namespace graph_tune::provider {

// Any thread may call any member.
class Log {
 public:
  void add(OrtLoggingLevel level, const std::string& message);
  void warn(const std::string& message) { add(ORT_LOGGING_LEVEL_WARNING, message); }
  void flush(Ort::KernelContext context);

 private:
  std::mutex mutex_;
  std::vector<std::pair<OrtLoggingLevel, std::string>> pending_;
  std::atomic<bool> has_pending_ = false;
};

void write_to(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message);

}  // namespace graph_tune::provider
