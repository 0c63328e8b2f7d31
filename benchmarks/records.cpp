// How tuning scales with its records: records_benchmark MODEL
// First it tunes MODEL for more and more trials on a runner that makes its timings up, and prints the
// process's peak memory. Then it repeats those records up to a million, and times a run that loads them.
#include <fmt/format.h>
#include <sys/resource.h>

#include <filesystem>

#include "graph_tune/tune.h"
#include "kernel_tuner/runner/job.h"
#include "kernel_tuner/space.h"
#include "support/files.h"
#include "support/stopwatch.h"

namespace graph_tune {
namespace {

constexpr int64_t kRecords = 1'000'000;

std::vector<std::string> make_up_timings(const std::vector<std::string>& texts) {
  std::vector<std::string> results;
  for (const std::string& text : texts) {
    const Job job = parse_job(text);
    std::vector<Record> records;
    for (const Schedule& schedule : job.schedules) {
      const double ns = estimate_ns(job.workload, schedule, {job.platform.target, job.platform.threads});
      records.push_back(timing_record(job.platform, job.workload, schedule, ns, true));
    }
    results.push_back(join_records(records));
  }
  return results;
}

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void tune_for_long(const Model& model, Records& records) {
  int64_t next = 250;
  const auto report = [&](const Progress& progress) {
    if (progress.trials < next) return;
    fmt::print("{:>9} trials   peak {:.0f} MB\n", progress.trials, peak_megabytes());
    next *= 2;
  };
  tune_kernels(model, records,
               {.trials = 16'000, .runner = Runner{describe_machine(), make_up_timings}, .progress = report});
}

void time_loading(const Model& model, const std::string& path) {
  const Stopwatch watch;
  Records records = Records::open(path);
  tune_kernels(model, records, {.budget_s = 0});
  fmt::print("{:9.1f} MB file  peak {:.0f} MB, {:.2f} s to load and solve\n",
             static_cast<double>(std::filesystem::file_size(path)) / 1e6, peak_megabytes(), watch.seconds());
}

void run(const Model& model) {
  const TemporaryFolder folder;
  Records tuned = Records::open(folder.path() / "tuned");
  tune_for_long(model, tuned);
  time_loading(model, tuned.path());
  Records repeated = Records::open(folder.path() / "repeated");
  for (int64_t count = 0; count < kRecords;) {
    tuned.for_each([&](const Record& record) {
      if (count++ < kRecords) repeated.append(record);
    });
  }
  fmt::print("{:>9} records\n", kRecords);
  time_loading(model, repeated.path());
}

}  // namespace
}  // namespace graph_tune

int main(int argc, char** argv) try {
  if (argc != 2) throw graph_tune::InputError("name one model");
  graph_tune::run(graph_tune::Model::load(argv[1]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "records_benchmark: %s\n", error.what());
  return 1;
}
