#include "driver/tuning/library_job.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "graph_tune/library.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

std::string describe_options(const TuneOptions& options, const Platform& platform) {
  nlohmann::json json = {{"target", target_key(platform)},
                         {"threads", platform.threads},
                         {"strategy", options.strategy},
                         {"solver", options.solver}};
  if (options.budget_s) json["budget_s"] = *options.budget_s;
  if (options.trials) json["trials"] = *options.trials;
  if (options.early_stopping) json["early_stopping"] = *options.early_stopping;
  if (options.seed != 0) json["seed"] = options.seed;
  if (!options.winograd) json["winograd"] = false;
  if (!options.tasks.empty()) json["tasks"] = options.tasks;
  if (!options.desired_layout.empty()) json["desired_layout"] = options.desired_layout;
  if (!options.pins.empty()) json["pins"] = options.pins;
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// The length of a search by its options, which unlike the time that it took is the same for equal commands.
double search_seconds(const TuneOptions& options) {
  constexpr double kTrialsInASecond = 50;
  if (!options.budget_s && !options.trials) return ConfigLibrary::kUsualSearchSeconds;
  return std::min(options.budget_s.value_or(INFINITY),
                  static_cast<double>(options.trials.value_or(INT64_MAX)) / kTrialsInASecond);
}

// Copies the library's better entries into the records. Returns the computations whose entries come from a
// search of at least `seconds`.
std::set<std::string> consult(const ConfigLibrary& library, NetworkTasks& network, double seconds) {
  History& history = network.history();
  std::set<std::string> seen;
  std::set<std::string> settled;
  for (const KernelTask& task : network.tasks()) {
    if (!seen.insert(task.computation).second) continue;
    for (const Record& entry : library.entries(task.computation)) {
      const WorkloadHistory& known = task.family->workloads[entry.layouts];
      if (!history.counts(entry)) history.add(entry);
      if (!history.counts(entry) || known.banned.contains(short_digest(entry.schedule))) continue;
      const auto is_as_fast = [&](const Trial& trial) { return trial.checked && trial.ns <= entry.ns; };
      if (std::ranges::none_of(known.fastest, is_as_fast)) history.append(entry);
      if (library.searched_s(entry) >= seconds) settled.insert(task.computation);
    }
  }
  return settled;
}

}  // namespace

void with_library(NetworkTasks& network, Monitor& monitor, const std::string& model_name,
                  const std::function<void(std::set<std::string>)>& work) {
  const std::string& path = monitor.options().library;
  if (path.empty()) return work({});
  const double seconds = search_seconds(monitor.options());
  ConfigLibrary library(path);
  // The records hold everything, so a library that cannot be written must not cost the tuning.
  TuningJob job;
  try {
    job.id = library.begin_job(model_name, describe_options(monitor.options(), network.platform()));
  } catch (const InputError& error) {
    monitor.warn(std::string(error.what()) + "; it is only read");
    return work(consult(library, network, seconds));
  }
  const auto end = [&](const std::string& outcome, const std::vector<Record>& best) {
    job.seconds = monitor.seconds();
    job.trials = monitor.progress.trials;
    job.outcome = outcome;
    try {
      library.add(best, seconds);
      library.end_job(job);
    } catch (const InputError& error) {
      monitor.warn(error.what());
    }
  };
  // A search that was cut short adds nothing, or other models would skip what it had barely begun.
  try {
    work(consult(library, network, seconds));
  } catch (const Interrupted&) {
    end("interrupted", {});
    throw;
  } catch (const std::exception& error) {
    end(std::string("failed: ") + error.what(), {});
    throw;
  }
  std::vector<Record> best;
  for (const KernelTask& task : network.tasks()) {
    if (task.best && !network.tasks().is_disturbed(task))
      best.push_back(timing_record(network.platform(), task.workload, task.best->schedule, task.ns, true));
  }
  end("finished", best);
}

}  // namespace graph_tune
