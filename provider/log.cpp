#include "provider/log.h"

namespace graph_tune::provider {

void Log::warn(const std::string& message) {
  const std::scoped_lock lock(mutex_);
  pending_.push_back(message);
  has_pending_ = true;
}

void Log::flush(Ort::KernelContext context) {
  if (!has_pending_) return;
  std::vector<std::string> messages;
  {
    const std::scoped_lock lock(mutex_);
    messages.swap(pending_);
    has_pending_ = false;
  }
  for (const std::string& message : messages)
    write_to(context.GetLogger(), ORT_LOGGING_LEVEL_WARNING, message);
}

void write_to(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message) {
  const Ort::Status ignored = logger.LogMessage(level, "graph_tune", 0, kName, message.c_str());
}

}  // namespace graph_tune::provider
