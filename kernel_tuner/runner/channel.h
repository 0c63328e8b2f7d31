// How the tuner and its worker process talk. Messages are lists of strings over a socket. What the worker is
// doing stands in shared memory, because a message would wake the tuner in the middle of a timing.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace graph_tune {

// The descriptors that a worker is started with.
constexpr int kWorkerSocket = 3;
constexpr int kWorkerActivity = 4;

struct Activity {
  enum Kind : int32_t { kStarting, kPreparing, kCompiling, kRunning, kOutOfMemory };
  static constexpr int32_t kNoSchedule = -1;

  std::atomic<int32_t> kind;
  std::atomic<int32_t> schedule;  // a number into the present job's
  std::atomic<uint32_t> beats;    // stands still while the worker hangs

  void set(Kind new_kind, int32_t new_schedule = kNoSchedule) {
    kind.store(new_kind, std::memory_order_relaxed);
    schedule.store(new_schedule, std::memory_order_relaxed);
    beats.fetch_add(1, std::memory_order_relaxed);
  }
};

// To the worker:   "jobs", threads that compile ahead (0: none), folder for libraries or "", job...
//                  "built", an error message or "" for each symbol
// From the worker: "done", the records of the next job
//                  "refused", why this machine cannot measure
//                  "build", symbol...; the folder holds SYMBOL.o, and is to get SYMBOL.so
using Message = std::vector<std::string>;

// False, or nothing, once the other side is gone.
bool send_message(int socket, const Message& message);
std::optional<Message> receive_message(int socket);

}  // namespace graph_tune
