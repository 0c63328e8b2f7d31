#include "support/cores.h"

#include <hwloc.h>

#include <algorithm>

#include "runtime/cpus.h"

namespace graph_tune {
namespace {

// Null if the system does not tell.
hwloc_topology_t load_topology() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return nullptr;
  // Its plug-ins look for graphics cards, which takes longer than many a network does.
  for (const char* component : {"pci", "opencl", "gl", "cuda", "nvml", "rsmi", "levelzero"}) {
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(topology) == 0) return topology;
  hwloc_topology_destroy(topology);
  return nullptr;
}

// 0 if the system does not tell.
int physical_cores() {
  static hwloc_topology* const topology = load_topology();
  if (topology == nullptr) return 0;
  int cores = 0;
  hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
  if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0) {
    hwloc_obj_t core = nullptr;
    while ((core = hwloc_get_next_obj_covering_cpuset_by_type(topology, allowed, HWLOC_OBJ_CORE, core)))
      ++cores;
  }
  hwloc_bitmap_free(allowed);
  return cores;
}

}  // namespace

int usable_cores() {
  const int cpus = runtime::usable_cpus();
  const int cores = physical_cores();
  return cores > 0 ? std::min(cores, cpus) : cpus;
}

}  // namespace graph_tune
