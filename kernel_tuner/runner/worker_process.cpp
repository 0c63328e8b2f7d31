#include "kernel_tuner/runner/worker_process.h"

#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstring>
#include <ctime>
#include <filesystem>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;

fs::path find_worker() {
  std::error_code error;
  std::vector<fs::path> binaries = {fs::read_symlink("/proc/self/exe", error)};
  // For the main program dladdr() gives argv[0], which may be relative to a folder that is no longer current.
  if (Dl_info info{};
      dladdr(reinterpret_cast<void*>(&find_worker), &info) != 0 && info.dli_fname[0] != '\0') {
    const fs::path binary = fs::canonical(info.dli_fname, error);
    if (!error && std::strchr(info.dli_fname, '/') != nullptr) binaries.insert(binaries.begin(), binary);
  }
  for (const fs::path& binary : binaries) {
    // A test program lies one folder below the worker, and a multiarch library two below the prefix.
    for (const char* folder : {".", "../libexec/graph_tune", "../../libexec/graph_tune", ".."}) {
      fs::path path = binary.parent_path() / folder / "graph_tune_worker";
      if (access(path.c_str(), X_OK) == 0) return path;
    }
  }
  throw std::runtime_error("cannot find graph_tune_worker beside " + binaries.front().string() +
                           "; install graph_tune again");
}

int checked(int result) {
  if (result < 0) throw MachineError(std::string("cannot start the worker process: ") + std::strerror(errno));
  return result;
}

}  // namespace

WorkerProcess::WorkerProcess() {
  const Descriptor memory(memfd_create("graph_tune_activity", MFD_CLOEXEC));
  checked(ftruncate(checked(memory.get()), sizeof(Activity)));
  void* shared = mmap(nullptr, sizeof(Activity), PROT_READ, MAP_SHARED, memory.get(), 0);
  checked(shared == MAP_FAILED ? -1 : 0);
  activity_.reset(static_cast<Activity*>(shared), [](Activity* at) { munmap(at, sizeof(Activity)); });

  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
  socket_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  // A worker that freezes in the middle of a message must not take the tuner with it.
  const timeval patience{.tv_sec = 30};
  for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
    checked(setsockopt(socket(), SOL_SOCKET, way, &patience, sizeof patience));
  process_.emplace(std::vector<std::string>{find_worker(), "--serve"},
                   std::vector<std::pair<int, int>>{{checked(far_end.get()), kWorkerSocket},
                                                    {memory.get(), kWorkerActivity}});
}

bool WorkerProcess::wait(double seconds) const {
  pollfd request{.fd = socket(), .events = POLLIN};
  return poll(&request, 1, static_cast<int>(std::ceil(seconds * 1e3))) > 0;
}

int64_t WorkerProcess::cpu_ns() const {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(process_->pid(), &clock) != 0 || clock_gettime(clock, &time) != 0) return -1;
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

}  // namespace graph_tune
