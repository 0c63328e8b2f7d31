#include "provider/status.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace graph_tune::provider {

std::string to_string(const Status& status) {
  const std::string model = status.model.empty() ? "a model that came as bytes" : status.model;
  if (status.partitions == 0) return fmt::format("graph_tune leaves {} to ONNX Runtime", model);
  const std::string share =
      status.is_whole ? "all" : fmt::format("{} nodes, in {} partitions,", status.nodes, status.partitions);
  const std::string how =
      status.configs.empty()
          ? status.has_records ? "by its records" : "untuned"
          : fmt::format("{}with {}", status.is_narrow ? "narrow, " : "", fmt::join(status.configs, " and "));
  const std::string padding = status.padding.empty() ? "" : "; padding by " + status.padding;
  return fmt::format("graph_tune runs {} of {}: {}{}{}", share, model, how, padding,
                     status.is_cached ? "" : "; not cached");
}

}  // namespace graph_tune::provider
