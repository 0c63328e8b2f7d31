#include "driver/tuning/lack_of_timings.h"

#include <fmt/format.h>

#include <filesystem>

#include "codegen/codegen.h"
#include "graph_tune/error.h"

namespace graph_tune {
namespace {

// A config of version 1 does not say whether it was measured, so it may have been.
bool would_lose_timings(const std::string& path, const Config& config) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return false;
  try {
    const Config old = read_config(path);
    return old.measured.value_or(old.nodes != config.nodes);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void heed_lack_of_timings(Session& session, const Config& config, bool tried_to_measure) {
  const Record* other = nullptr;
  for (int i = 0; i < session.tasks.size(); ++i) {
    const KernelTask& task = session.tasks[i];
    if (!task.history->timed.empty()) return;
    if (!task.family->hints.empty()) other = &task.family->hints.begin()->second;
  }
  if (session.tasks.size() == 0) return;

  const std::string records = session.records.path().empty() ? "the records" : session.records.path();
  if (tried_to_measure) {
    session.warn("nothing was measured, so the config rests on estimates; try a larger budget");
  }
  const Platform& platform = session.platform;
  if (other != nullptr && !tried_to_measure) {
    session.warn(fmt::format(
        "the timings in {} are for {} with {} threads{}, not for {} with {}; estimates are used", records,
        other->target, other->threads, other->codegen != kCodegenVersion ? " and older kernels" : "",
        target_key(platform), platform.threads));
  }
  if (would_lose_timings(session.options.config_path, config)) {
    throw InputError(
        fmt::format("there is no timing of this model for this CPU and thread count in {}, so estimates "
                    "would replace the "
                    "measured config {}; check --records, or write to another file",
                    records, session.options.config_path));
  }
}

}  // namespace graph_tune
