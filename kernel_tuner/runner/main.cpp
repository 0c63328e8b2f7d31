// The process that compiles, checks and times candidate schedules, so that a crash or a hang of theirs costs
// the tuner nothing. kernel_tuner/runner/channel.h has the protocol.
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>

#include "graph_tune/error.h"
#include "kernel_tuner/runner/measurement.h"

namespace graph_tune {
namespace {

// A kernel that hangs must not outlive the tuner.
void exit_with_tuner() {
  pollfd socket{.fd = kWorkerSocket, .events = POLLRDHUP};
  while (poll(&socket, 1, -1) <= 0) {
  }
  _exit(0);
}

std::vector<std::string> ask_to_link(const std::vector<std::string>& symbols) {
  Message request = {"build"};
  request.insert(request.end(), symbols.begin(), symbols.end());
  send_message(kWorkerSocket, request);
  const auto answer = receive_message(kWorkerSocket);
  if (!answer) _exit(0);
  return {answer->begin() + 1, answer->end()};
}

Activity* shared_activity = nullptr;

// Code that finds no memory often crashes or aborts, as LLVM does. The signal then takes its course.
void note_lack_of_memory(int signal) {
  if (errno == ENOMEM) shared_activity->set(Activity::kOutOfMemory);
  std::raise(signal);
}

[[noreturn]] void refuse(const std::string& why) {
  send_message(kWorkerSocket, {"refused", why});
  _exit(0);
}

// What throws outside a schedule's own code is no fault of the schedules.
std::vector<Record> records_of(const Job& job, CandidateBuilder& builder, WorkerState& state) {
  try {
    return measure_job(job, builder, state);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const MachineError& error) {
    refuse(error.what());
  } catch (const std::system_error& error) {
    refuse(std::string("this machine cannot measure: ") + error.what());
  } catch (const std::exception& error) {
    std::vector<Record> records;
    records.reserve(job.schedules.size());
    for (const Schedule& schedule : job.schedules) {
      records.push_back(failure_record(job, schedule, Record::Failure::kLost, error.what()));
    }
    return records;
  }
}

void serve(Activity& activity) {
  WorkerState state{activity};
  std::optional<CandidateBuilder> builder;
  while (const auto message = receive_message(kWorkerSocket)) {
    std::vector<Job> jobs;
    for (size_t i = 3; i < message->size(); ++i) jobs.push_back(parse_job((*message)[i]));
    if (!builder) builder.emplace(activity, message->at(2), ask_to_link);
    if (const int threads = std::stoi(message->at(1)); threads > 0) builder->build_ahead(jobs, threads);
    for (const Job& job : jobs) {
      const std::string records = join_records(records_of(job, *builder, state));
      activity.set(Activity::kPreparing);
      send_message(kWorkerSocket, {"done", records});
    }
  }
}

}  // namespace
}  // namespace graph_tune

int main(int argc, char** argv) {
  using namespace graph_tune;
  void* shared = argc == 2 && std::string_view(argv[1]) == "--serve"
                     ? mmap(nullptr, sizeof(Activity), PROT_READ | PROT_WRITE, MAP_SHARED, kWorkerActivity, 0)
                     : MAP_FAILED;
  if (shared == MAP_FAILED) {
    std::fputs("graph_tune_worker is started by graph_tune, not by hand\n", stderr);
    return 2;
  }
  std::signal(SIGINT, SIG_IGN);   // the tuner decides what Ctrl-C ends
  std::signal(SIGXFSZ, SIG_IGN);  // the object cache copes with a failed write
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  shared_activity = static_cast<Activity*>(shared);
  struct sigaction on_fault{};
  on_fault.sa_handler = note_lack_of_memory;
  on_fault.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int fault : {SIGSEGV, SIGBUS, SIGABRT}) sigaction(fault, &on_fault, nullptr);
  try {
    std::thread(exit_with_tuner).detach();
    serve(*shared_activity);
  } catch (const std::bad_alloc&) {
    shared_activity->set(Activity::kOutOfMemory);
  } catch (const std::system_error& error) {
    refuse(std::string("this machine cannot measure: ") + error.what());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "graph_tune_worker: %s\n", error.what());
    _exit(1);
  }
  _exit(0);
}
