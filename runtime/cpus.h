// How many CPUs the calling thread may use.
#pragma once

namespace graph_tune::runtime {

// The CPUs in the thread's affinity mask, or its container's CPU quota if that is less. At least 1.
int usable_cpus();

// The tightest CPU quota, in CPUs, of the process's control groups (version 1 or 2) and their parents; 0 if
// there is none. `root` holds proc/ and the mounts that it lists.
double cpu_quota(const char* root = "");

}  // namespace graph_tune::runtime
