#include "kernel_tuner/runner/local_runner.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <mutex>
#include <utility>

#include "codegen/targets.h"
#include "graph_tune/runner.h"
#include "support/cores.h"
#include "support/parallel.h"
#include "support/stopwatch.h"

namespace graph_tune {
namespace {

constexpr double kPollSeconds = 0.05;
constexpr double kPatienceSeconds = 120;  // for all but a schedule's runs, unless the timeout is longer
constexpr double kLeastIdleSeconds = 2;   // a busy machine may keep a process waiting for a while
constexpr int kMostKills = 4;

// Tells a worker that hangs from one that is slow. A schedule's runs get the timeout. Compiling and the
// reference get far longer, as long as they use the CPU.
class Watchdog {
 public:
  Watchdog(const WorkerProcess& worker, double timeout_s) : worker_(worker), timeout_s_(timeout_s) {}

  // Called after each wait for the worker.
  bool sees_hang(double waited_s) {
    // Time that both processes spent suspended, as by Ctrl-Z, does not count.
    waited_s = std::min(waited_s, 2 * kPollSeconds);
    const uint32_t beats = worker_.activity().beats;
    const int64_t cpu_ns = worker_.cpu_ns();
    still_s_ = std::exchange(beats_, beats) == beats ? still_s_ + waited_s : 0;
    idle_s_ = std::exchange(cpu_ns_, cpu_ns) == cpu_ns && cpu_ns >= 0 ? idle_s_ + waited_s : 0;
    if (still_s_ <= timeout_s_) return false;
    return worker_.activity().kind == Activity::kRunning || still_s_ > kPatienceSeconds ||
           idle_s_ > std::max(timeout_s_, kLeastIdleSeconds);
  }

 private:
  const WorkerProcess& worker_;
  double timeout_s_;
  uint32_t beats_ = 0;
  int64_t cpu_ns_ = 0;
  double still_s_ = 0;  // since the last beat
  double idle_s_ = 0;   // since the worker last had the CPU
};

bool killed_from_outside(int status) {
  constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
  return WIFSIGNALED(status) && std::ranges::find(kFaults, WTERMSIG(status)) == kFaults.end();
}

std::string describe(int status) {
  if (WIFSIGNALED(status))
    return fmt::format("the worker ended on a signal: {}", strsignal(WTERMSIG(status)));
  return fmt::format("the worker ended with status {}", WEXITSTATUS(status));
}

}  // namespace

LocalRunner::LocalRunner(BuildFunction build, int parallel)
    : build_(std::move(build)), parallel_(parallel > 0 ? parallel : usable_cores()) {}

void LocalRunner::run(std::vector<Job> jobs, const JobEvents& events) {
  for (const Job& job : jobs) {
    if (job.platform.host.cpu != host_target().cpu || !host_can_run(job.platform.target)) {
      throw InputError(
          fmt::format("this machine, a {}, cannot measure for {}; tune on such a CPU, or pass --budget 0",
                      host_target().cpu, target_key(job.platform)));
    }
  }
  if (build_ && !folder_) folder_.emplace();
  try {
    run_batch(jobs, events);
  } catch (...) {
    worker_.reset();
    throw;
  }
}

void LocalRunner::run_batch(std::vector<Job>& jobs, const JobEvents& events) {
  bool build_ahead = true;
  for (size_t next = 0; next < jobs.size();) {
    if (worker_ && worker_->wait(0)) worker_.reset();  // it was killed while it had nothing to do
    if (!worker_) worker_.emplace();
    Message request = {"jobs", std::to_string(build_ahead ? parallel_ : 0),
                       folder_ ? folder_->path().string() : ""};
    for (size_t i = next; i < jobs.size(); ++i) request.push_back(serialise(jobs[i]));
    send_message(worker_->socket(), request);

    while (worker_ && next < jobs.size()) {
      std::vector<Record> records;
      const Outcome outcome = await_job(jobs[next], events, records);
      if (outcome == Outcome::kStopped) {
        worker_.reset();
        return;
      }
      if (outcome != Outcome::kDone) records = blame(jobs[next], outcome, build_ahead);
      events.records(next, records);
      if (outcome == Outcome::kDone || jobs[next].schedules.empty()) ++next;
    }
  }
}

LocalRunner::Outcome LocalRunner::await_job(const Job& job, const JobEvents& events,
                                            std::vector<Record>& records) {
  const double poll_seconds = std::min(kPollSeconds, job.timing.timeout_s / 2);
  Watchdog watchdog(*worker_, job.timing.timeout_s);
  for (;;) {
    const Stopwatch watch;
    if (!worker_->wait(poll_seconds)) {
      if (events.should_stop && events.should_stop()) return Outcome::kStopped;
      if (watchdog.sees_hang(watch.seconds())) return Outcome::kHung;
      continue;
    }
    const auto message = receive_message(worker_->socket());
    if (!message) return Outcome::kDied;
    if (message->front() == "refused") throw MachineError(message->back());
    if (message->front() == "done") {
      kills_in_a_row_ = 0;
      records = split_records(message->back());
      return Outcome::kDone;
    }
    if (!link(*message, events)) return Outcome::kStopped;
  }
}

bool LocalRunner::link(const Message& request, const JobEvents& events) {
  Message answer(request.size());
  answer.front() = "built";
  const std::filesystem::path folder = folder_ ? folder_->path() : "";
  const auto link_one = [&](size_t i) {
    try {
      build_(folder / (request[i] + ".o"), folder / (request[i] + ".so"));
    } catch (const Interrupted&) {
      throw;
    } catch (const std::exception& error) {
      answer[i] = fmt::format("the build failed: {}", error.what());
    }
  };
  for (size_t first = 1; first < request.size(); first += parallel_) {
    if (events.should_stop && events.should_stop()) return false;
    parallel_for(std::min<size_t>(parallel_, request.size() - first), parallel_,
                 [&](size_t i) { link_one(first + i); });
  }
  send_message(worker_->socket(), answer);
  return true;
}

// Each call takes something out of the job or of the way it is run, so the attempts come to an end.
std::vector<Record> LocalRunner::blame(Job& job, Outcome outcome, bool& build_ahead) {
  const int status = worker_->stop();
  const int kind = worker_->activity().kind;
  const int number = worker_->activity().schedule;
  worker_.reset();
  const bool hung = outcome == Outcome::kHung;
  const std::string message = hung ? "the worker did not finish in time" : describe(status);
  if (kind == Activity::kOutOfMemory) {
    throw MachineError(
        fmt::format("out of memory while measuring {}; raise the limit on memory, or pass --budget 0",
                    summary_of(computation_key(job.workload))));
  }
  if (kind == Activity::kStarting && !killed_from_outside(status))
    throw MachineError(message + " as it started; is the memory of a process limited?");
  if (!hung && killed_from_outside(status) && ++kills_in_a_row_ >= kMostKills)
    throw MachineError(
        fmt::format("{}, {} times in a row; the system may be out of memory", message, kMostKills));

  if (number >= 0 && number < std::ssize(job.schedules)) {
    auto failure = kind == Activity::kCompiling ? Record::Failure::kCompile : Record::Failure::kCrash;
    if (killed_from_outside(status)) failure = Record::Failure::kLost;
    if (hung) failure = Record::Failure::kTimeout;
    const Record record = failure_record(job, job.schedules[number], failure, message);
    job.schedules.erase(job.schedules.begin() + number);
    return {record};
  }
  if (kind == Activity::kCompiling && std::exchange(build_ahead, false)) return {};
  if (!std::exchange(job.anchors, {}).empty()) return {};
  std::vector<Record> records;
  for (const Schedule& schedule : std::exchange(job.schedules, {})) {
    records.push_back(failure_record(job, schedule, Record::Failure::kLost, message));
  }
  return records;
}

Runner local_runner(BuildFunction build, int parallel) {
  const auto runner = std::make_shared<LocalRunner>(std::move(build), parallel);
  const auto run = [runner, turn = std::make_shared<std::mutex>()](const std::vector<std::string>& texts) {
    std::vector<Job> jobs;
    jobs.reserve(texts.size());
    for (const std::string& text : texts) jobs.push_back(parse_job(text));
    std::vector<std::string> results(jobs.size());
    const std::scoped_lock lock(*turn);
    runner->run(std::move(jobs),
                {[&](size_t job, const auto& records) { results[job] += join_records(records); }});
    return results;
  };
  return {describe_machine(), run};
}

}  // namespace graph_tune
