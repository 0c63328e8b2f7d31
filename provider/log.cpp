#include "provider/log.h"

namespace graph_tune::provider {

void Log::add(OrtLoggingLevel level, const std::string& message) {
  const std::scoped_lock lock(mutex_);
  pending_.emplace_back(level, message);
  has_pending_ = true;
}

void Log::flush(Ort::KernelContext context) {
  if (!has_pending_) return;
  decltype(pending_) messages;
  {
    const std::scoped_lock lock(mutex_);
    messages.swap(pending_);
    has_pending_ = false;
  }
  for (const auto& [level, message] : messages) write_to(context.GetLogger(), level, message);
}

void write_to(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message) {
  const Ort::Status ignored = logger.LogMessage(level, "graph_tune", 0, kName, message.c_str());
}

}  // namespace graph_tune::provider
