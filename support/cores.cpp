#include "support/cores.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <vector>

#include "runtime/cpus.h"

namespace graph_tune {
namespace {

// For each CPU, the lowest-numbered CPU of its core. If the system does not tell, each CPU counts as a core.
std::vector<int> read_first_siblings() {
  std::vector<int> firsts;
  for (int cpu = 0, count = sysconf(_SC_NPROCESSORS_CONF); cpu < count; ++cpu) {
    std::ifstream siblings(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    int first = 0;
    firsts.push_back(siblings >> first ? first : cpu);
  }
  return firsts;
}

// 0 if the system does not tell.
int physical_cores() {
  constexpr int kMostCpus = 8192;  // that Linux can be built for
  static const std::vector<int> firsts = read_first_siblings();
  std::array<cpu_set_t, kMostCpus / CPU_SETSIZE> allowed{};
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return 0;
  std::set<int> cores;
  for (int cpu = 0; cpu < kMostCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof allowed, allowed.data()))
      cores.insert(cpu < std::ssize(firsts) ? firsts[cpu] : cpu);
  }
  return static_cast<int>(cores.size());
}

}  // namespace

int usable_cores() {
  const int cpus = runtime::usable_cpus();
  const int cores = physical_cores();
  return cores > 0 ? std::min(cores, cpus) : cpus;
}

}  // namespace graph_tune
