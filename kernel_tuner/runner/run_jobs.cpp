#include "kernel_tuner/runner/run_jobs.h"

#include <fmt/format.h>

namespace graph_tune {
namespace {

RunJobs through(const Runner& runner) {
  return [runner](const std::vector<Job>& jobs, const JobEvents& events) {
    std::vector<std::string> texts;
    texts.reserve(jobs.size());
    for (const Job& job : jobs) texts.push_back(serialise(job));
    const std::vector<std::string> results = runner.run(texts);
    if (results.size() != jobs.size()) {
      throw InputError(
          fmt::format("the runner returned {} results for {} jobs", results.size(), jobs.size()));
    }
    for (size_t i = 0; i < jobs.size(); ++i) {
      std::vector<Record> records = split_records(results[i]);
      for (size_t k = 0; results[i].empty() && k < jobs[i].schedules.size(); ++k) {
        records.push_back(
            failure_record(jobs[i], jobs[i].schedules[k], Record::Failure::kLost, "the runner lost the job"));
      }
      events.records(i, records);
    }
  };
}

}  // namespace

RunJobs runner_of(const TuneOptions& options) {
  if (options.runner) return through(*options.runner);
  return [local = std::make_shared<LocalRunner>(options.build, options.parallel)](
             std::vector<Job> jobs, const JobEvents& events) { local->run(std::move(jobs), events); };
}

}  // namespace graph_tune
